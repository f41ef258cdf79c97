"""Reading a label file for a command, and finding out what its values mean."""

import glob
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from renal.patients.person import dicom_person
from renal.scans import NO_SCALE, Scale, scaled
from renal_core.errors import LabelError, ModalityError, RenalError, UnreadableError, naming
from renal_core.formats.label_files import read_label
from renal_core.formats.volumes import CASE_SUFFIXES, only_source, read_volume, split_name
from renal_core.labels import CODED_MODALITIES, Ct, coding_named, present_values
from renal_core.measurements import Figures
from renal_core.measurements.mayo import Person, person_in
from renal_core.measurements.third_value import first_value_is_liver, third_value_of
from renal_core.models import CT_KIDNEY_TUMOR, MODELS, MR_KIDNEY_LIVER
from renal_core.own_models import any_model, registered
from renal_core.volume import Volume
from renal_infers.modality import guess_modality

#: The volume suffixes of files that name their own values: a SEG and Slicer's segmentation.
_NAMED = ("", ".seg.nrrd")
_MAX_JSON_BYTES = 64 << 20
_SAME_RUN_SECONDS = 10
_SAY = f"pass --model {CT_KIDNEY_TUMOR.name} or --model {MR_KIDNEY_LIVER.name}"


@dataclass(frozen=True, eq=False)
class Case:
    path: Path
    label: Volume
    """Its modality says what its values mean."""
    scan: Volume | None
    person: Person
    noted: Figures
    """The JSON that ``renal segment`` wrote beside the label."""
    is_open: bool
    """It holds only kidneys, and nothing says whether they are of CT or of MR."""

    @property
    def json_path(self) -> Path:
        return _json_path(self.path)


def read_case(
    path: Path,
    *,
    model: str | None = None,
    coding: str | None = None,
    image: Path | Volume | None = None,
    scale: Scale = NO_SCALE,
    otherwise: str | None = None,
) -> Case:
    """The modality is that of ``model``, or else the first that anything else gives.

    In order: the JSON beside the label, its scan, ``otherwise``, its header or coding, and its
    anatomy. A header that disagrees with the others is an error, since names decide the values.
    """
    with naming(image if isinstance(image, Path) else "the scan"):
        scan, person = _scan_and_person(image)
    noted, possible = noted_beside(path), _modalities_of(coding)
    if noted and not coding and _written_together(path):
        coding = "renal"  # However odd a model's label looks, its values are ours.
    noted_name = noted.get("model", "")
    maker = any_model(model) if model else MODELS.get(noted_name) or registered().get(noted_name)
    said = maker.modality if maker and (model or maker.modality in possible) else None
    clues = scan and _looks_like(scan), otherwise, _by_scale(scale)
    modality = said or next((clue for clue in clues if clue in possible), None)
    with naming(path):
        label, is_open = read_label(path, coding, scan=scan, modality=modality), False
        if possible == CODED_MODALITIES["renal"] and split_name(path.name)[1] not in _NAMED:
            if modality is None and label.modality == "CT":
                label, is_open = _ct_or_mr(label, path, coding)
            elif scan and not said:
                _check_third_value(label, path)
        label = scaled(label, scale)
    scan = scan and replace(scan, modality=scan.modality or label.modality)
    person |= person_in(noted)
    return Case(path, label, scan, person, noted, is_open)


def name_of(path: Path) -> str:
    return split_name(path.name, CASE_SUFFIXES)[0]


def _modalities_of(coding: str | None) -> tuple[str, ...]:
    coding_named(coding or "renal")
    return CODED_MODALITIES[(coding or "renal").lower()]


def _scan_and_person(image: Path | Volume | None) -> tuple[Volume | None, Person]:
    if not isinstance(image, Path):
        return image, Person()
    source = only_source(image)
    return source.read(), dicom_person(source.header or {})


def _json_path(label: Path) -> Path:
    return label.with_name(f"{name_of(label).removesuffix('.seg.dcm')}.json")


def noted_beside(label: Path) -> Figures:
    """Another program's JSON of the same name is passed over."""
    path, text = _json_path(label), b""
    with suppress(OSError), path.open("rb") as file:
        text = file.read(_MAX_JSON_BYTES)
    if b'"format_version"' not in text and b'"model_version"' not in text:
        return {}
    try:
        noted: Figures = json.loads(text)
        if not (isinstance(noted.get("model"), str) and "model_version" in noted):
            return {}
        person_in(noted)
    except (ValueError, TypeError, AttributeError, RecursionError, RenalError) as error:
        raise UnreadableError(
            f"{path}: the measurements beside the label are cut short or damaged ({error}); "
            "restore the file, or remove it"
        ) from error
    return noted


def _written_together(label: Path) -> bool:
    """Whether a label is still the one that its JSON followed."""
    if not label.is_file():
        return False
    return 0 <= _json_path(label).stat().st_mtime - label.stat().st_mtime < _SAME_RUN_SECONDS


def _looks_like(scan: Volume) -> str | None:
    with suppress(ModalityError):
        return guess_modality(scan)
    return None


def _by_scale(scale: Scale) -> str | None:
    return "SM" if scale.um_per_px else "US" if scale.mm_per_px else None


def _ct_or_mr(label: Volume, path: Path, coding: str | None) -> tuple[Volume, bool]:
    """For a label that was read as CT for want of a word. The two share all values but 3 and 4."""
    values = present_values(label.array)
    if Ct.cyst in values:
        if not coding and first_value_is_liver(label):
            raise LabelError(
                "value 1 looks like a liver; name the coding, such as --labels chaos, "
                "or --labels renal if it is the right kidney"
            )
        return label, False
    if Ct.tumor not in values:
        return label, True
    third = third_value_of(label)
    if third == "tumor":
        return label, False
    modality = read_volume(path).modality or _scan_in_study_folder(path) or (third and "MR")
    if modality not in ("CT", "MR"):
        raise LabelError(
            f"its value 3 could be a tumour or the liver; give its scan with --image, or {_SAY}"
        )
    return replace(label, modality=modality), False


def _check_third_value(label: Volume, path: Path) -> None:
    """A rescaled CT can look like MR, and people draw livers on CT."""
    foreign = {"CT": "liver", "MR": "tumor"}.get(label.modality or "")
    is_foreign = (
        foreign and Ct.tumor in present_values(label.array) and third_value_of(label) == foreign
    )
    if is_foreign and not read_volume(path).modality:
        part = "the liver" if foreign == "liver" else "a tumour"
        raise LabelError(f"the scan is like {label.modality}, but value 3 is like {part}; {_SAY}")


def _scan_in_study_folder(path: Path) -> str | None:
    """The modality of ``ID.nii.gz``, for ``labels/TAG/ID.nii.gz``."""
    labels = path.absolute().parent.parent
    if labels.name == "labels":
        for scan in labels.parent.glob(f"{glob.escape(name_of(path))}.*"):
            if name_of(scan) == name_of(path):
                with suppress(RenalError):
                    return guess_modality(read_volume(scan))
    return None
