"""How much of the disk a run has taken."""

import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path


class DiskUse:
    """This counts what is written into a scratch folder from now on."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._free = scratch, shutil.disk_usage(scratch).free
        self._since = time.time() - 0.1  # A file's times come from a coarser clock.
        self._next_count = time.monotonic() + 1

    def is_over(self, limit: float, processes: Collection[int] = ()) -> bool:
        """Counting a large project is slow, so it is done seldom unless the disk is filling."""
        filled, started = self._free - shutil.disk_usage(self._scratch).free, time.monotonic()
        if filled < limit / 2 and started < self._next_count:
            return False
        unreadable: list[str] = []
        files = [*self._files(unreadable), *_deleted_but_open(processes)]
        used = sum(
            {file.st_ino: file.st_blocks * 512 for file in files if file.st_ctime > self._since}.values()
        )
        self._next_count = started + max(1, 20 * (time.monotonic() - started))
        return max(used, filled if unreadable else 0) > limit

    def _files(self, unreadable: list[str]) -> Iterator[os.stat_result]:
        folders = [str(self._scratch)]
        for folder in folders:
            try:
                for entry in list(os.scandir(folder)):
                    with suppress(FileNotFoundError):
                        yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
            except FileNotFoundError:
                continue
            except OSError:
                unreadable.append(folder)


def _deleted_but_open(processes: Collection[int]) -> Iterator[os.stat_result]:
    for process in processes:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{process}/fd").iterdir():
                with suppress(OSError):
                    if (status := descriptor.stat()).st_nlink == 0:
                        yield status
