"""Scans being worked on stay in memory, so that clicks and saves need not read them again."""

import threading

from cachetools import TTLCache

from renal.store.records import Scan
from renal_core.volume import Volume

_BYTES = 600 << 20
_SECONDS = 900

type _Key = tuple[str, str]


class OpenScans:
    def __init__(self) -> None:
        self._kept: TTLCache[_Key, Volume] = TTLCache(
            _BYTES, _SECONDS, getsizeof=lambda image: image.array.nbytes
        )
        self._lent: dict[_Key, Volume] = {}
        self._lock = threading.Lock()

    def get(self, scan: Scan) -> Volume | None:
        key = scan.id, scan.fingerprint
        with self._lock:
            return self._kept.get(key) or self._lent.pop(key, None)

    def keep(self, scan: Scan, image: Volume) -> None:
        if image.array.nbytes <= _BYTES:
            with self._lock:
                self._kept[scan.id, scan.fingerprint] = image

    def keep_once(self, scan: Scan, image: Volume) -> None:
        """For one more use, and without pushing out a scan that is being worked on."""
        with self._lock:
            self._lent = {(scan.id, scan.fingerprint): image}

    def expire(self) -> None:
        with self._lock:
            self._kept.expire()
            self._lent.clear()
