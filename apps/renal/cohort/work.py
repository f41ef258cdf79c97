"""The work on one job, which is the same here and on a cluster."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from renal import api
from renal.cohort.jobs import Inputs
from renal_core.errors import RenalError
from renal_core.formats.dicom_series import find_scans
from renal_core.formats.volumes import Source, read_volume, split_name
from renal_core.measurements.ct import measure_ct
from renal_core.volume import Volume


@dataclass(frozen=True)
class Recipe:
    model: str
    device: str
    weights: Path
    margin_mm: float
    keep_labels: bool


@dataclass(frozen=True, eq=False)
class Outcome:
    """Of one scan: its measurements, or why there are none."""

    figures: dict[str, Any] | None = None
    error: str | None = None
    label: Volume | None = None


def work(inputs: Inputs, recipe: Recipe) -> list[Outcome]:
    """An outcome for each scan: a DICOM series may hold several phases, or only a scout."""
    first = inputs.scan[0]
    if split_name(first.name)[1]:
        return [_outcome(Source("", first), inputs.label, recipe)]
    scans, damaged = find_scans(inputs.scan)
    if damaged:
        return [failure(damaged[0])]
    return [_outcome(Source("", first, scan), None, recipe) for scan in scans]


def failure(error: BaseException) -> Outcome:
    known = isinstance(error, RenalError | OSError)
    text = str(error) if known else f"{type(error).__name__}: {error}"
    return Outcome(error=" ".join(text.split()))


def _outcome(source: Source, label_path: Path | None, recipe: Recipe) -> Outcome:
    try:
        scan, provenance = source.read(), {}
        if label_path:
            label = read_volume(label_path)
        else:
            segmenter = api.load_segmenter(recipe.model, recipe.device, recipe.weights)
            segmentation = segmenter(scan)
            label, provenance = segmentation.label, api.provenance(segmentation, segmenter)
        figures = measure_ct(label, scan, margin_mm=recipe.margin_mm) | provenance
    except Exception as error:  # Whatever one scan does, the others must go on.
        return failure(error)
    return Outcome(figures, label=label if recipe.keep_labels else None)
