"""Replace, make and delete several files, all or none.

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


def replace_all(texts: Mapping[Path, str | None], renames: Mapping[Path, Path]) -> None:
    """A text of `None` deletes its file. `renames` has the old path of each file that gets a new one."""
    command = [sys.executable, "-I", "-S", __file__]
    job = [[str(path), text, str(renames.get(path, path))] for path, text in texts.items()]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as run:
        _, error = run.communicate(json.dumps(job).encode())
    if run.returncode:
        raise OSError(error.decode(errors="replace").strip() or "The files could not be written.")


def replace_here(texts: Mapping[Path, str | None], renames: Mapping[Path, Path] | None = None) -> None:
    """Each is replaced in one step, and keeps its mode. Deleting comes last, so a power cut loses no text."""
    with ExitStack() as drafts, ExitStack() as undo:
        # The old contents are drafted too, so that undoing needs no room on the disk.
        old = {path: _draft(path, path.read_bytes(), path, drafts) for path in texts if path.exists()}
        new = {
            path: _draft(path, text.encode(errors="replace"), (renames or {}).get(path, path), drafts)
            for path, text in texts.items()
            if text is not None
        }
        for path, draft in new.items():
            undo.callback(partial(old[path].replace, path) if path in old else partial(path.unlink, True))
            draft.replace(path)
        for path in (path for path in old if path not in new):
            undo.callback(old[path].replace, path)
            path.unlink()
        undo.pop_all()


def _draft(path: Path, content: bytes, mode_from: Path, cleanup: ExitStack) -> Path:
    for folder in reversed([parent for parent in path.parents if not parent.exists()]):
        folder.mkdir()
        cleanup.callback(_remove_if_empty, folder)
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}")
    cleanup.callback(draft.unlink, missing_ok=True)
    with draft.open("xb") as file:
        if mode_from.exists():
            shutil.copymode(mode_from, draft)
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
    job = json.load(sys.stdin)
    try:
        replace_here(
            {Path(path): text for path, text, _ in job}, {Path(new): Path(old) for new, _, old in job}
        )
    except OSError as error:
        sys.exit(str(error))
