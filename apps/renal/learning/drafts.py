"""The live model's drafts of stored scans, with the scores that come with them."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from renal import api
from renal.learning.summaries import summary_of
from renal.learning.thumbnail import save_thumbnail
from renal.scans import model_for
from renal.store.datastore import LABELLED, Datastore
from renal.store.records import DRAFT, Scan
from renal_core.errors import RenalError, UnavailableError
from renal_core.files import name_for
from renal_core.measurements.mayo import Person
from renal_infers.segmenter import Drafter, Segmenter
from renal_scoring.variety import features


class Drafts:
    def __init__(self, store: Datastore, person: Callable[[Scan], Person]) -> None:
        self._store, self._person = store, person
        self._rows = store.workspace.rows

    def stored(self, scan: Scan, segmenter: Drafter) -> api.Result | None:
        """The draft that this model made of these voxels, if there is one."""
        for label in self._store.labels(scan, tag=DRAFT):
            if (label.model_version, label.info.get("of")) == (
                segmenter.version,
                self._state(scan),
            ):
                result = api.Result(self._store.read_label(label), label.info["params"])
                return result.of(self._person(scan))
        return None

    def make(self, scan: Scan, segmenter: Drafter, tag: str = DRAFT) -> api.Result:
        """Segment a scan, and keep the label. Under the usual tag it also gives the score."""
        segmentation = segmenter(self._store.read_scan(scan, keep=False))
        result = api.result_of(segmentation, segmenter).of(self._person(scan))
        figures, model = result.measurements, segmenter.model
        params = figures | {"label_names": model.labels}
        self._store.save_label(
            scan, result.label, tag=tag, author=model.name, model_version=segmenter.version,
            info={"model": model.name, "of": self._state(scan), "params": params},
        )  # fmt: skip
        if tag == DRAFT:
            save_thumbnail(segmentation, model_for(model.modality), self.thumbnail(scan))
            summary = summary_of(figures, model.modality)
            found = {"doubtful_slices": figures["doubtful_slices"], "summary": summary}
            kind = features(segmentation).tobytes()
            self._record(scan, segmenter, figures["uncertainty"], None, kind, found)
        return result

    def unscored(self, versions: Mapping[str, str]) -> tuple[str | None, int]:
        """The next unlabelled scan that its model has not scored, and how many there are.

        ``versions`` has the live one of each modality. New scans come first, and then the most
        uncertain. Whole slides, which take longest, and their tiles come after the others.
        """
        rows = self._rows(
            "SELECT scans.id, count(*) OVER () FROM scans JOIN json_each(?) ON key = modality"
            " LEFT JOIN scores ON scan = scans.id WHERE present"
            " AND (scores.fingerprint IS NOT scans.fingerprint OR model_version IS NOT value)"
            f" AND NOT {LABELLED} ORDER BY scan IS NOT NULL, modality = 'SM', uncertainty DESC,"
            " added DESC, scans.id LIMIT 1",
            json.dumps(versions),
        )
        return (rows[0][0], rows[0][1]) if rows else (None, 0)

    def score(self, scan: Scan, segmenter: Drafter) -> None:
        """Like ``make``, but a scan that cannot be used is noted, and not tried again."""
        try:
            if self._store.is_slide(scan):
                self._score_slide(scan, segmenter)
            else:
                self.make(scan, segmenter)
        except UnavailableError, OSError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, RenalError) else f"failed with {error!r}"
            self._record(scan, segmenter, None, cause, None, {})

    def thumbnail(self, scan: Scan) -> Path:
        return self._store.workspace.path / "thumbnails" / f"{name_for(scan.id)}.jpg"

    def _state(self, scan: Scan) -> str:
        """Changes when the voxels, or the size that they are given, may have."""
        mm = self._store.scale_of(scan).mm(self._store.modality(scan))
        return f"{scan.fingerprint} at {mm}" if mm else scan.fingerprint

    def _score_slide(self, scan: Scan, segmenter: Drafter) -> None:
        from renal.slides.stored import score_slide

        assert isinstance(segmenter, Segmenter)
        found = dict(score_slide(self._store, scan, segmenter, self.thumbnail(scan)))
        uncertainty = found.pop("uncertainty")
        problem = "the slide holds no tissue" if uncertainty is None else None
        self._record(scan, segmenter, uncertainty, problem, None, found)

    def _record(
        self,
        scan: Scan,
        segmenter: Drafter,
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
