"""The folders that code may write to, and removing whatever it leaves there."""

import contextlib
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path


def new_scratch_folder() -> Path:
    scratch = Path(tempfile.mkdtemp(prefix="margin-agents-")).resolve()
    (scratch / "tmp").mkdir()
    return scratch


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    scratch = new_scratch_folder()
    # A finalizer also runs at exit, when Ctrl-C has left this thread unfinished.
    removal = weakref.finalize(threading.current_thread(), remove, scratch)
    try:
        yield scratch
    finally:
        removal()


def remove(path: Path) -> None:
    """It follows no symbolic link. TemporaryDirectory's clean-up does, before Python 3.11.8."""
    try:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    except (OSError, RecursionError):  # locked, or nested deeper than Python can go
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, path], capture_output=True, check=False)
