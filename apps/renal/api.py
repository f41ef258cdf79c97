"""The public Python API."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from renal_core.errors import RenalError
from renal_core.files import replacing
from renal_core.formats.label_files import read_label
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import coding_named
from renal_core.measurements.ct import DEFAULT_MARGIN_MM, measure_ct, rounded
from renal_core.models import DEFAULT_MODEL, model_named
from renal_core.volume import Volume
from renal_core.weights import load_weights, shipped_path
from renal_infers.segmenter import Segmentation, Segmenter
from renal_infers.segmenters import segmenter_for
from renal_scoring.uncertainty import doubtful_slices, uncertainty

__all__ = ["RenalError", "Result", "Volume", "measure", "segment"]

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Result:
    """A label on its scan's own grid, and its measurements."""

    label: Volume
    measurements: dict[str, Any]

    def save(self, folder: PathLike, name: str) -> Path:
        """Write ``NAME.nii.gz`` and ``NAME.json``, and return the label's path."""
        path = Path(folder, f"{name}.nii.gz")
        write_volume(self.label, path)
        with replacing(Path(folder, f"{name}.json")) as partial:
            partial.write_text(json.dumps(self.measurements, indent=2) + "\n")
        return path


def segment(
    image: PathLike | Volume,
    *,
    model: str = DEFAULT_MODEL,
    device: str = "auto",
    weights: PathLike | None = None,
) -> Result:
    """Segment and measure a NIfTI, NRRD or MetaImage file, or a DICOM folder with one scan.

    ``weights`` names a retrained model's file. Raises ``RenalError`` for input it cannot use.
    """
    segmenter = load_segmenter(model, device, weights)
    scan = _volume(image)
    return result_of(segmenter(scan), segmenter)


def measure(
    label: PathLike,
    *,
    labels: str | None = None,
    image: PathLike | Volume | None = None,
    margin_mm: float = DEFAULT_MARGIN_MM,
) -> dict[str, Any]:
    """Measure an existing label whose values follow the coding ``labels``, or else ours.

    A coding without sides gets them from the anatomy, with the help of ``image`` if given,
    which also adds mean HU. ``margin_mm`` is what surgery would remove around a tumour.
    """
    names = coding_named(labels) if labels else None
    scan = None if image is None else _volume(image)
    return measure_ct(read_label(Path(label), names, scan=scan), scan, margin_mm=margin_mm)


def result_of(segmentation: Segmentation, segmenter: Segmenter) -> Result:
    figures = segmenter.measure(segmentation)
    return Result(segmentation.label, figures | provenance(segmentation, segmenter))


def provenance(segmentation: Segmentation, segmenter: Segmenter) -> dict[str, Any]:
    """What made a label, and how sure it is."""
    return {
        "uncertainty": rounded(uncertainty(segmentation)),
        "doubtful_slices": doubtful_slices(segmentation),
        "model": segmenter.model.name,
        "model_version": segmenter.version,
    }


def load_segmenter(model: str, device: str = "auto", weights: PathLike | None = None) -> Segmenter:
    """A model ready to run. It stays loaded for later calls, until its file changes."""
    path = Path(weights) if weights else shipped_path(model_named(model))
    return _load(model, device, path, path.exists() and path.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _load(name: str, device: str, path: Path, _modified: int) -> Segmenter:
    return segmenter_for(load_weights(model_named(name), path), device=device)


def _volume(image: PathLike | Volume) -> Volume:
    return image if isinstance(image, Volume) else read_volume(Path(image))
