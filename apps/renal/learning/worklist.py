"""Which case each annotator gets next, and who holds what."""

from __future__ import annotations

import json
import time
from typing import Any

import numpy as np

from renal.store.datastore import LABELLED, Datastore
from renal.store.records import Scan
from renal_core.models import MODELS
from renal_core.volume import Array
from renal_scoring.strategies import SHORTLIST, choose
from renal_scoring.variety import FEATURES

#: Whether the row of ``scans`` may be one for which there is a model.
HAS_MODEL = "(modality IS NULL OR modality IN ({}))".format(
    ", ".join(f"'{model.modality}'" for model in MODELS.values())
)

_FREE = f"""present AND {HAS_MODEL} AND NOT {LABELLED} AND scores.problem IS NULL
    AND id NOT IN (SELECT scan FROM skips) AND id NOT IN (SELECT scan FROM leases)"""


class Worklist:
    def __init__(self, store: Datastore, lease_minutes: float) -> None:
        self._store = store
        self._rows = store.workspace.rows
        self._lease_seconds = 60 * lease_minutes

    def ranked(self, strategy: str, count: int) -> list[str]:
        """The ids of the next cases that nobody holds."""
        self._rows("DELETE FROM leases WHERE expires < ?", time.time())
        order = "random()" if strategy == "shuffle" else "uncertainty DESC, id"
        free = self._rows(
            "SELECT id, uncertainty, features FROM scans LEFT JOIN scores ON scan = id"
            f" WHERE {_FREE} ORDER BY {order} LIMIT ?",
            max(count, SHORTLIST),
        )
        # In one row: fetching thousands would wait for the interpreter's lock at each.
        ((known,),) = self._rows(
            "SELECT group_concat(hex(features), '') FROM scores JOIN scans ON scan = id"
            f" WHERE ({LABELLED} OR id IN (SELECT scan FROM leases))"
        )
        picks = choose(
            strategy, count,
            uncertainty=np.array([row[1] for row in free], float),
            features=_features([row[2] for row in free]),
            known=_features([bytes.fromhex(known)] if known else []),
            rng=np.random.default_rng(),
        )  # fmt: skip
        return [free[pick][0] for pick in picks]

    def take(self, strategy: str, holder: str) -> Scan | None:
        """Lease the next case."""
        with self._store.workspace.transaction():
            for scan_id in self.ranked(strategy, 1):
                self._rows("INSERT INTO leases VALUES (?, ?, ?)", scan_id, holder, self._expiry())
                return self._store.scan(scan_id)
        return None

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
            return {k: row[k] for k in ("uncertainty", "model_version")} | json.loads(row["info"])  # type: ignore[no-any-return]
        return {}

    def _expiry(self) -> float:
        return time.time() + self._lease_seconds


def _features(blobs: list[bytes | None]) -> Array:
    nothing = bytes(4 * FEATURES)
    return np.frombuffer(b"".join(b or nothing for b in blobs), np.float32).reshape(-1, FEATURES)
