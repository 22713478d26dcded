"""Replace several files, all or none.

This runs as a process of its own, which finishes even if the one that started it is killed. So it imports
nothing but the standard library.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path


def replace_all(texts: Mapping[Path, str]) -> None:
    command = [sys.executable, "-I", "-S", __file__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as run:
        _, error = run.communicate(json.dumps({str(path): text for path, text in texts.items()}).encode())
    if run.returncode:
        raise OSError(error.decode(errors="replace").strip() or "The files could not be written.")


def replace_here(texts: Mapping[Path, str]) -> None:
    """Each is replaced in one step, and keeps its mode."""
    with ExitStack() as drafts, ExitStack() as undo:
        # The old contents are drafted too, so that undoing needs no room on the disk.
        old = {path: _draft(path, path.read_bytes(), drafts) for path in texts if path.exists()}
        new = {path: _draft(path, text.encode(errors="replace"), drafts) for path, text in texts.items()}
        for path, draft in new.items():
            undo.callback(partial(old[path].replace, path) if path in old else partial(path.unlink, True))
            draft.replace(path)
        undo.pop_all()


def _draft(path: Path, content: bytes, cleanup: ExitStack) -> Path:
    for folder in reversed([parent for parent in path.parents if not parent.exists()]):
        folder.mkdir()
        cleanup.callback(_remove_if_empty, folder)
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}")
    cleanup.callback(draft.unlink, missing_ok=True)
    with draft.open("xb") as file:
        if path.exists():
            shutil.copymode(path, draft)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return draft


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


if __name__ == "__main__":
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    try:
        replace_here({Path(path): text for path, text in json.load(sys.stdin).items()})
    except OSError as error:
        sys.exit(str(error))
