"""The public Python API."""

import json
import os
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal.patients.person import dicom_person, typed_person
from renal.scans import NO_SCALE, Scale, default_model, identified, model_for
from renal_core.errors import ModalityError, RenalError, naming
from renal_core.files import replacing
from renal_core.formats.volumes import Source, label_suffix, only_source, write_volume
from renal_core.measurements import DEFAULT_MARGIN_MM, rounded
from renal_core.measurements.mayo import Person, with_mayo
from renal_core.models import model_named
from renal_core.own_models import AnyModel, OwnModel, any_model, default_for
from renal_core.volume import Volume
from renal_core.weights import load_weights, shipped_path
from renal_infers.runtime import resolve_device
from renal_infers.segmenter import Drafter, Segmentation, Segmenter
from renal_infers.segmenters import segmenter_for
from renal_scoring.uncertainty import doubtful_slices, uncertainty

if TYPE_CHECKING:
    from renal.slides.result import SlideResult
    from renal_infers.own.segmenter import OwnSegmenter

__all__ = ["RenalError", "Result", "Volume", "measure", "segment"]

type PathLike = str | os.PathLike[str]

#: By model and device: a file with the time of its last change, and what was loaded from it.
_loaded: dict[tuple[str, str], tuple[tuple[Path, int], Segmenter]] = {}


@dataclass(frozen=True, eq=False)
class Result:
    """A label on its scan's own grid, and its measurements."""

    label: Volume
    measurements: dict[str, Any]

    def save(self, folder: PathLike, name: str) -> Path:
        """Write ``NAME.nii.gz`` or a picture's ``NAME.png``, and ``NAME.json``. Gives the first."""
        path = Path(folder, name + label_suffix(self.label))
        write_volume(self.label, path)
        with replacing(Path(folder, f"{name}.json")) as partial:
            partial.write_text(json.dumps(self.measurements, indent=2) + "\n")
        return path

    def of(self, person: Person) -> Result:
        """With the figures that need an age and a height."""
        return replace(self, measurements=with_mayo(self.measurements, person))


@dataclass(frozen=True)
class Job:
    """How scans are to be segmented. Without a model, each gets that of its modality."""

    model: AnyModel | None = None
    device: str = "auto"
    weights: PathLike | None = None
    scale: Scale = NO_SCALE
    tissue_mask: Path | None = None

    def segmenter(self, modality: str | None) -> Drafter:
        usual = model_for if self.weights else default_model
        return load_drafter(self.model or usual(modality), self.device, self.weights)

    def warm_up(self, source: Source) -> None:
        """Load the model that a scan is likely to need, which is best done while it is read."""
        resolve_device(self.device)
        if self.model or not (self.weights or source.is_picture or default_for("CT")):
            self.segmenter("CT")

    def read(self, source: Source) -> Volume | None:
        """None for a whole slide."""
        return None if source.is_slide else identified(source.read(), self.model, self.scale)

    def on_scan(self, scan: Volume, person: Person) -> Result:
        if self.tissue_mask:
            raise RenalError("a tissue mask is for a whole slide, and this is not one")
        segmenter = self.segmenter(scan.modality)
        return result_of(segmenter(scan), segmenter).of(person)

    def on_slide(self, source: Source) -> SlideResult:
        from renal.slides.result import segment_slide

        if self.model and self.model.modality != "SM":
            raise ModalityError(
                f"this is a whole slide, but {self.model.name} takes {self.model.modality}"
            )
        return segment_slide(
            source.files[0], load_segmenter(model_for("SM").name, self.device, self.weights),
            um_per_px=self.scale.um_per_px, tissue=self.tissue_mask,
        )  # fmt: skip


def segment(
    image: PathLike | Volume,
    *,
    model: str | None = None,
    device: str = "auto",
    weights: PathLike | None = None,
    um_per_px: float | None = None,
    mm_per_px: float | None = None,
    tissue_mask: PathLike | None = None,
    age: float | str | None = None,
    height: float | str | None = None,
) -> Result | SlideResult:
    """Segment and measure a volume, picture, clip or slide, or a DICOM folder with one scan.

    The model follows the modality unless one is named, ours or a registered one. ``weights``
    names a retrained model's file. ``um_per_px`` is the scale of a tile or slide, and
    ``mm_per_px`` that of ultrasound. ``age`` and ``height`` come before DICOM's. Raises
    ``RenalError`` for input it cannot use.
    """
    job = Job(
        any_model(model) if model else None, device, weights, Scale(um_per_px, mm_per_px),
        Path(tissue_mask) if tissue_mask else None,
    )  # fmt: skip
    person = typed_person(age, height)
    if isinstance(image, Volume):
        return job.on_scan(identified(image, job.model, job.scale), person)
    with naming(image):
        source = only_source(Path(image))
        if scan := job.read(source):
            return job.on_scan(scan, person | dicom_person(source.header or {}))
        return job.on_slide(source)


def measure(
    label: PathLike,
    *,
    labels: str | None = None,
    image: PathLike | Volume | None = None,
    margin_mm: float = DEFAULT_MARGIN_MM,
    model: str | None = None,
    um_per_px: float | None = None,
    mm_per_px: float | None = None,
    age: float | str | None = None,
    height: float | str | None = None,
) -> dict[str, Any]:
    """Measure an existing label whose values follow the coding ``labels``, or else ours.

    A coding without sides gets them from the anatomy, with the help of ``image`` if given,
    which also adds mean HU. ``margin_mm`` is what surgery would remove around a tumour.
    ``model`` says whose label it is, where neither the file nor the image does.
    """
    from renal.measuring import measure_file

    return measure_file(
        Path(label), model=model, coding=labels,
        image=image if image is None or isinstance(image, Volume) else Path(image),
        margin_mm=margin_mm, person=typed_person(age, height), scale=Scale(um_per_px, mm_per_px),
    )  # fmt: skip


def result_of(segmentation: Segmentation, segmenter: Drafter) -> Result:
    figures = segmenter.measure(segmentation) | provenance(segmentation, segmenter)
    return Result(replace(segmentation.label, modality=segmenter.model.modality), figures)


def provenance(segmentation: Segmentation, segmenter: Drafter) -> dict[str, Any]:
    """What made a label, and how sure it is if the model says."""
    known = segmentation.has_probabilities
    return {
        "uncertainty": rounded(uncertainty(segmentation)) if known else None,
        "doubtful_slices": doubtful_slices(segmentation) if known else None,
        "model": segmenter.model.name,
        "model_version": segmenter.version,
    }


def load_drafter(model: AnyModel, device: str = "auto", weights: PathLike | None = None) -> Drafter:
    """Like ``load_segmenter``, for a registered model too."""
    if not isinstance(model, OwnModel):
        return load_segmenter(model.name, device, weights)
    _check_no_weights(model, weights)
    return load_own(model, resolve_device(device))


@lru_cache(maxsize=8)
def load_own(model: OwnModel, device: str) -> OwnSegmenter:
    from renal_infers.own.segmenter import OwnSegmenter

    return OwnSegmenter(model, device=device)


def load_segmenter(model: str, device: str = "auto", weights: PathLike | None = None) -> Segmenter:
    """One of our models, ready to run. It stays loaded until other weights are asked for."""
    path = Path(weights) if weights else shipped_path(model_named(model))
    file = path, _modified(path)
    loaded_from, segmenter = _loaded.get((model, device), (None, None))
    if segmenter is None or loaded_from != file:
        segmenter = segmenter_for(load_weights(model_named(model), path), device=device)
        _loaded[model, device] = file, segmenter
    return segmenter


def weights_version(model: AnyModel, path: Path | None = None) -> str:
    """Without loading the networks."""
    if isinstance(model, OwnModel):
        _check_no_weights(model, path)
        return model.version
    path = path or shipped_path(model)
    return _version(model.name, path, _modified(path))


@lru_cache(maxsize=32)
def _version(name: str, path: Path, _modified: int) -> str:
    return load_weights(model_named(name), path).version


def _check_no_weights(model: OwnModel, weights: PathLike | None) -> None:
    if weights:
        raise RenalError(f"a file of weights is for our models, and {model.name} has its own")


def _modified(path: Path) -> int:
    return path.exists() and path.stat().st_mtime_ns
