"""The labels that annotators are correcting by clicks. Slicer sends its clicks, but no label."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
from cachetools import TTLCache

from renal_core.volume import Volume, bounding_box
from renal_infers.clicks import Click

_LABELS_KEPT = 32
_KEPT_SECONDS = 3600
_KEPT_BYTES = 600 << 20


@dataclass
class WorkingLabel:
    start: Volume
    """The label before any click."""
    clicks: list[Click] = field(default_factory=list)
    """Of every structure, in the order in which they came."""
    current: Volume | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def with_clicks(self, value: int, clicks: Sequence[Click]) -> Volume:
        """Take one structure's clicks, and give the label to apply ``self.clicks`` to."""
        kept = [click for click in self.clicks if click.value != value or click in clicks]
        if self.current is None or kept != self.clicks:
            # Untouched pages of zeros take no memory.
            self.current = self.start.with_array(np.zeros(self.start.shape, np.uint8, order="F"))
            if box := bounding_box(self.start.array):
                self.current.array[box] = self.start.array[box]
        self.clicks = kept + [click for click in clicks if click not in kept]
        return self.current


class WorkingLabels:
    def __init__(self) -> None:
        self._labels: TTLCache[Hashable, WorkingLabel] = TTLCache(
            _KEPT_BYTES, _KEPT_SECONDS, getsizeof=_size
        )
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> WorkingLabel | None:
        with self._lock:
            return self._labels.get(key)

    def start(self, key: Hashable, label: Volume) -> WorkingLabel:
        working = WorkingLabel(label)
        with self._lock:
            self._labels[key] = working
        return working


def _size(working: WorkingLabel) -> int:
    return int(np.clip(working.start.array.nbytes, _KEPT_BYTES // _LABELS_KEPT, _KEPT_BYTES))
