"""The file that the chosen code goes to."""

import difflib
import os
import secrets
import shutil
from pathlib import Path

from margin_agents.errors import InputError
from margin_agents.verify.python.suite import read_source


class Target:
    """Remembers the file as it was before the models were asked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._real = path.resolve()  # a symbolic link stays one
        self.existed = self._real.exists()
        self._text = read_source(path) if self.existed else ""
        self._bytes = self._now()

    def diff(self, code: str) -> str:
        old, new = self._text.splitlines(), code.splitlines()
        return "\n".join(difflib.unified_diff(old, new, str(self.path), f"{self.path} (new)", lineterm=""))

    def write(self, code: str) -> None:
        """Replace the file in one step, keeping its mode and its line endings."""
        if self._now() != self._bytes:
            raise InputError(f"{self.path} changed while the models worked, so it was left alone. Run again.")
        self._real.parent.mkdir(parents=True, exist_ok=True)
        draft = self._real.with_name(f".{self._real.name}.{secrets.token_hex(4)}")
        newline = "\r\n" if b"\r\n" in (self._bytes or b"") else "\n"
        try:
            with draft.open("x", encoding="utf-8", errors="replace", newline=newline) as file:
                if self.existed:
                    shutil.copymode(self._real, draft)
                file.write(code + "\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._real)
        finally:
            draft.unlink(missing_ok=True)

    def _now(self) -> bytes | None:
        return self._real.read_bytes() if self._real.exists() else None
