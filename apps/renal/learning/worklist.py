"""Which case each annotator gets next, and who holds what."""

import heapq
import json
import random
import time
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np

from renal.scans import BY_MODALITY
from renal.slides.places import still_free
from renal.store.datastore import LABELLED, Datastore
from renal.store.records import WHOLE_SLIDE, Scan
from renal_core.errors import BusyError
from renal_core.volume import Array
from renal_scoring.strategies import SHORTLIST, choose
from renal_scoring.variety import FEATURES

#: How long one request reads files that state no modality, in search of a case.
_SEARCH_SECONDS = 30

_FREE = f"""present AND NOT {LABELLED} AND scores.problem IS NULL
    AND id NOT IN (SELECT scan FROM skips) AND id NOT IN (SELECT scan FROM leases)"""


class Worklist:
    def __init__(self, store: Datastore, lease_minutes: float) -> None:
        self._store = store
        self._rows = store.workspace.rows
        self._lease_seconds = 60 * lease_minutes

    def ranked(
        self,
        strategy: str,
        count: int,
        modalities: Collection[str | None] | None = None,
        *,
        slides: bool = True,
    ) -> list[str]:
        """The ids of the next cases that nobody holds. By default, of any model or not yet read."""
        self._rows("DELETE FROM leases WHERE expires < ?", time.time())
        wanted = [*BY_MODALITY, None] if modalities is None else modalities
        orders = [self._ranked(strategy, count, modality, slides) for modality in wanted]
        if strategy == "shuffle":
            picks = [pick for order in orders for pick in order]
            return [scan for _, scan in random.sample(picks, min(count, len(picks)))]
        # Features compare only within a modality, so each has its own order.
        return [scan for _, scan in islice(heapq.merge(*orders), count)]

    def take(
        self, strategy: str, holder: str, modalities: Collection[str] | None = None
    ) -> Scan | None:
        """Lease the next case. It is a whole slide only if that is asked for, or all there is."""
        deadline = time.monotonic() + _SEARCH_SECONDS
        while time.monotonic() < deadline:
            scan = self._lease(strategy, holder, modalities, modalities is not None)
            if scan and not scan.modality and self._store.is_slide(scan):
                self._store.modality(scan)
                self.release(scan)
            elif scan:
                return scan
            elif modalities is None:
                only_slides = self._store.modalities().keys() == {"SM"}
                return self._lease(strategy, holder, None, True) if only_slides else None
            elif not self._store.identify_next(labelled=False):
                return None
        raise BusyError("the files are still being sorted by modality; ask again")

    def hold(self, scan: Scan, holder: str) -> str:
        """Lease a chosen case, or renew its lease. Returns who holds it, who may be another."""
        self._rows(
            "INSERT INTO leases VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET holder = ?2,"
            " expires = ?3 WHERE holder = ?2 OR expires < ?4",
            scan.id, holder, self._expiry(), time.time(),
        )  # fmt: skip
        held = self._rows("SELECT holder FROM leases WHERE scan = ?", scan.id)
        return str(held[0][0]) if held else holder

    def renew(self, scan: Scan) -> None:
        """Someone is still at work on the case."""
        self._rows("UPDATE leases SET expires = ? WHERE scan = ?", self._expiry(), scan.id)

    def release(self, scan: Scan) -> None:
        """Put a held or skipped case back on the list."""
        with self._store.workspace.transaction():
            self._rows("DELETE FROM leases WHERE scan = ?", scan.id)
            self._rows("DELETE FROM skips WHERE scan = ?", scan.id)

    def skip(self, scan: Scan, author: str, reason: str) -> None:
        with self._store.workspace.transaction():
            self._rows("DELETE FROM leases WHERE scan = ?", scan.id)
            self._rows(
                "REPLACE INTO skips VALUES (?, ?, ?, ?)", scan.id, author, reason, time.time()
            )

    def leases(self) -> list[dict[str, Any]]:
        query = "SELECT leases.* FROM leases JOIN scans ON scan = id WHERE present AND expires >= ?"
        return [dict(row) for row in self._rows(query, time.time())]

    def skips(self) -> list[dict[str, Any]]:
        query = (
            f"SELECT skips.* FROM skips JOIN scans ON scan = id WHERE present AND NOT {LABELLED}"
        )
        return [dict(row) for row in self._rows(query + " ORDER BY time DESC")]

    def problems(self) -> list[dict[str, Any]]:
        """The scans that could not be scored, and why."""
        query = "SELECT scan, problem FROM scores JOIN scans ON scan = id WHERE present"
        return [dict(row) for row in self._rows(query + " AND problem IS NOT NULL ORDER BY scan")]

    def score(self, scan: Scan) -> dict[str, Any]:
        """What scoring found; empty if it has not reached the scan."""
        for row in self._rows("SELECT * FROM scores WHERE scan = ? AND problem IS NULL", scan.id):
            found = dict(json.loads(row["info"]))
            if "regions" in found:
                found |= still_free(self._store, scan, found["regions"])
            return {key: row[key] for key in ("uncertainty", "model_version")} | found
        return {}

    def _lease(
        self, strategy: str, holder: str, modalities: Collection[str] | None, slides: bool
    ) -> Scan | None:
        with self._store.workspace.transaction():
            for scan_id in self.ranked(strategy, 1, modalities, slides=slides):
                self._rows("INSERT INTO leases VALUES (?, ?, ?)", scan_id, holder, self._expiry())
                return self._store.scan(scan_id)
        return None

    def _ranked(
        self, strategy: str, count: int, modality: str | None, slides: bool
    ) -> list[tuple[float, str]]:
        """Each id after its uncertainty, negated. For a scan not yet scored, that is 1."""
        order = "random()" if strategy == "shuffle" else "uncertainty DESC, id"
        free = self._rows(
            "SELECT id, uncertainty, features FROM scans LEFT JOIN scores ON scan = id"
            f" WHERE modality IS ? AND {_FREE}"
            f" AND (? OR json_extract(scans.info, '$.{WHOLE_SLIDE}') IS NOT 1)"
            f" ORDER BY {order} LIMIT ?",
            modality, slides, max(count, SHORTLIST),
        )  # fmt: skip
        # In one row: fetching thousands would wait for the interpreter's lock at each.
        ((known,),) = self._rows(
            "SELECT group_concat(hex(features), '') FROM scores JOIN scans ON scan = id"
            f" WHERE ? AND modality IS ? AND ({LABELLED} OR id IN (SELECT scan FROM leases))",
            bool(free), modality,
        )  # fmt: skip
        picks = choose(
            strategy, count,
            uncertainty=np.array([row[1] for row in free], float),
            features=_features([row[2] for row in free]),
            known=_features([bytes.fromhex(known)] if known else []),
            rng=np.random.default_rng(),
        )  # fmt: skip
        return [(1 if free[at][1] is None else -free[at][1], free[at][0]) for at in picks]

    def _expiry(self) -> float:
        return time.time() + self._lease_seconds


def _features(blobs: list[bytes | None]) -> Array:
    nothing = bytes(4 * FEATURES)
    return np.frombuffer(b"".join(b or nothing for b in blobs), np.float32).reshape(-1, FEATURES)
