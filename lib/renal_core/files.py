"""Writing files so that a reader, or a crash, never meets half of one."""

from __future__ import annotations

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PARTIAL = ".partial-"


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write, which takes the place of ``path`` if the block succeeds.

    With ``durable``, the file survives a power cut once the block has ended.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:12]}{''.join(path.suffixes[-2:])}")
    try:
        yield partial
        if durable:
            _sync(partial)
        partial.replace(path)
        if durable:
            _sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def name_for(text: str) -> str:
    """A short, safe name that stands for any text. Stored files depend on it."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]


def remove_partials(folder: Path) -> None:
    """Remove what a killed process was writing there."""
    for partial in folder.glob(f"{_PARTIAL}*"):
        partial.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
