"""Small file systems of our own, which can be filled without harm to the machine."""

import errno
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MEGABYTES = 400


class Disk:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._ballast = path / "ballast"

    def fill(self, *, but: int = 0) -> None:
        """Leave only this many bytes free."""
        if not self.path.is_mount():
            raise RuntimeError(f"{self.path} is not a file system of its own")
        with self._ballast.open("ab") as file:
            size = max(file.tell() + shutil.disk_usage(self.path).free - but, 1)
            file.truncate(size)
            try:
                os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:  # Another writer took some room first.
                if error.errno != errno.ENOSPC:
                    raise
                file.truncate(os.fstat(file.fileno()).st_blocks * 512)

    def free(self) -> None:
        self._ballast.unlink()


@contextmanager
def small_disk(path: Path) -> Iterator[Disk]:
    """Needs a mount namespace in which we are root."""
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_MEGABYTES}m", "tmpfs", path], check=True)
    try:
        yield Disk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
