"""The work on one job, which is the same here and on a cluster."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from renal import api
from renal.cohort.jobs import Inputs
from renal.measuring import measure_label
from renal.patients.person import dicom_person
from renal.scans import default_model
from renal_core.errors import ModalityError, RenalError
from renal_core.formats.dicom_series import find_scans
from renal_core.formats.volumes import Source, read_volume, split_name
from renal_core.measurements.mayo import with_mayo
from renal_core.models import DEFAULT_MODEL
from renal_core.own_models import AnyModel, any_model
from renal_core.volume import Volume
from renal_infers.modality import guess_modality

_MODALITIES = ("CT", "MR")


@dataclass(frozen=True)
class Recipe:
    weights: dict[str, Path | None]
    """By the name of each model that may be used. None stands for the model's own."""
    device: str
    margin_mm: float
    keep_labels: bool

    @property
    def models(self) -> list[AnyModel]:
        return [any_model(name) for name in self.weights]


@dataclass(frozen=True, eq=False)
class Outcome:
    """Of one scan: its measurements, or why there are none."""

    figures: dict[str, Any] | None = None
    error: str | None = None
    label: Volume | None = None


def weights_for(model: str | None, weights: Path | None) -> dict[str, Path | None]:
    """Both the CT and the MR model, unless one is named. A file alone is the CT model's."""
    if not (model or weights):
        return {default_model(modality).name: None for modality in _MODALITIES}
    chosen = any_model(model or DEFAULT_MODEL)
    if chosen.modality not in _MODALITIES:
        raise ModalityError(f"a cohort is of CT and MR scans; use `renal segment` for {model}")
    return {chosen.name: weights}


def work(inputs: Inputs, recipe: Recipe) -> list[Outcome]:
    """An outcome for each scan: a DICOM series may hold several phases, or only a scout."""
    first = inputs.scan[0]
    if split_name(first.name)[1]:
        return [_outcome(Source("", first), inputs, recipe)]
    scans, damaged = find_scans(inputs.scan)
    if damaged:
        return [failure(damaged[0])]
    return [_outcome(Source("", first, scan), inputs, recipe) for scan in scans]


def failure(error: BaseException) -> Outcome:
    known = isinstance(error, RenalError | OSError)
    text = str(error) if known else f"{type(error).__name__}: {error}"
    return Outcome(error=" ".join(text.split()))


def _outcome(source: Source, inputs: Inputs, recipe: Recipe) -> Outcome:
    try:
        scan = source.read()
        if inputs.label:
            label = read_volume(inputs.label)
            figures = measure_label(label, scan, margin_mm=recipe.margin_mm)
        else:
            label, figures = _segmented(scan, recipe)
        person = inputs.person | dicom_person(source.header or {})
    except Exception as error:  # Whatever one scan does, the others must go on.
        return failure(error)
    return Outcome(with_mayo(figures, person), label=label if recipe.keep_labels else None)


def _segmented(scan: Volume, recipe: Recipe) -> tuple[Volume, dict[str, Any]]:
    """A scan that no model takes goes to the first, which says why not."""
    model, *others = recipe.models
    model = next((other for other in others if other.modality == guess_modality(scan)), model)
    segmenter = api.load_drafter(model, recipe.device, recipe.weights[model.name])
    segmentation = segmenter(scan)
    label = replace(segmentation.label, modality=segmenter.model.modality)
    if label.modality == "CT":
        figures = segmentation.qualified(measure_label(label, scan, margin_mm=recipe.margin_mm))
    else:
        figures = segmenter.measure(segmentation)
    return label, figures | api.provenance(segmentation, segmenter)
