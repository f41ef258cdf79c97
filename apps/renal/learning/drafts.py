"""The live model's drafts of stored scans, with the scores that come with them."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from renal import api
from renal.learning.thumbnail import save_thumbnail
from renal.learning.worklist import HAS_MODEL
from renal.store.datastore import LABELLED, Datastore
from renal.store.records import DRAFT, Scan
from renal_core.errors import RenalError, UnavailableError
from renal_infers.segmenter import Segmenter
from renal_scoring.variety import features


class Drafts:
    def __init__(self, store: Datastore) -> None:
        self._store = store
        self._rows = store.workspace.rows

    def stored(self, scan: Scan, segmenter: Segmenter) -> api.Result | None:
        """The draft that this model made of these voxels, if there is one."""
        for label in self._store.labels(scan, tag=DRAFT):
            if (label.model_version, label.info.get("of")) == (segmenter.version, scan.fingerprint):
                return api.Result(self._store.read_label(label), label.info["params"])
        return None

    def make(self, scan: Scan, segmenter: Segmenter, tag: str = DRAFT) -> api.Result:
        """Segment a scan, and keep the label and the score."""
        segmentation = segmenter(self._store.read_scan(scan, keep=False))
        result = api.result_of(segmentation, segmenter)
        figures, model = result.measurements, segmenter.model
        params = figures | {"label_names": model.labels}
        self._store.save_label(
            scan, result.label, tag=tag, author=model.name, model_version=segmenter.version,
            info={"model": model.name, "of": scan.fingerprint, "params": params},
        )  # fmt: skip
        save_thumbnail(segmentation, model.window, self.thumbnail(scan))
        found = {"doubtful_slices": figures["doubtful_slices"], "summary": _summary(figures)}
        self._record(
            scan, segmenter, figures["uncertainty"], None, features(segmentation).tobytes(), found
        )
        return result

    def unscored(self, segmenter: Segmenter) -> tuple[str | None, int]:
        """The next unlabelled scan that this model has not scored, and how many there are.

        New ones come first, and then the most uncertain.
        """
        rows = self._rows(
            "SELECT id, count(*) OVER () FROM scans LEFT JOIN scores ON scan = id WHERE present"
            f" AND {HAS_MODEL}"
            " AND (scores.fingerprint IS NOT scans.fingerprint OR model_version IS NOT ?)"
            f" AND NOT {LABELLED} ORDER BY scan IS NOT NULL, uncertainty DESC, added DESC, id"
            " LIMIT 1",
            segmenter.version,
        )
        return (rows[0][0], rows[0][1]) if rows else (None, 0)

    def score(self, scan: Scan, segmenter: Segmenter) -> None:
        """Like ``make``, but a scan that cannot be used is noted, and not tried again."""
        try:
            self.make(scan, segmenter)
        except (UnavailableError, OSError):
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, RenalError) else f"failed with {error!r}"
            self._record(scan, segmenter, None, cause, None, {})

    def thumbnail(self, scan: Scan) -> Path:
        name = hashlib.sha256(scan.id.encode()).hexdigest()[:24]
        return self._store.workspace.path / "thumbnails" / f"{name}.jpg"

    def _record(
        self,
        scan: Scan,
        segmenter: Segmenter,
        uncertainty: float | None,
        problem: str | None,
        kind: bytes | None,
        info: dict[str, Any],
    ) -> None:
        self._rows(
            "REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)",
            scan.id, scan.fingerprint, segmenter.version, uncertainty, problem, kind,
            json.dumps(info),
        )  # fmt: skip


def _summary(figures: dict[str, Any]) -> dict[str, Any]:
    tumors = [lesion for lesion in figures["lesions"] if lesion["kind"] == "tumor"]
    kidneys = {side: kidney and kidney["volume_ml"] for side, kidney in figures["kidneys"].items()}
    return kidneys | {"tumors": len(tumors), "tumor_ml": sum(t["volume_ml"] for t in tumors)}
