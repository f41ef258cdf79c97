"""A site's final labels as a raw dataset for nnU-Net v2."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from renal.learning.examples import example_of
from renal.learning.groups import patient_of
from renal.learning.retraining import Retraining
from renal.scans import BY_MODALITY
from renal.settings import Settings
from renal.slides.parts import catch_up
from renal.store.records import Label, Scan
from renal.store.synced import synced_datastore
from renal_core.errors import ConflictError, NotFoundError, RenalError, UnavailableError
from renal_core.files import replacing
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import BACKGROUND, FLAT, IGNORED, present_values
from renal_core.models import Model
from renal_core.pictures import frames_of
from renal_core.volume import Volume
from renal_trainers.cases import Example

_DATASET = re.compile(r"Dataset\d{3}_\w+")
_FOLDS = 5

#: nnU-Net normalises ``CT`` by the whole dataset, and any other name by each image.
_CHANNELS = {"CT": ["CT"], "MR": ["MR"], "US": ["ultrasound"], "SM": ["red", "green", "blue"]}

#: nnU-Net takes an image of one slice, far thicker than its pixels, for a 2D one.
_PICTURE_THICKNESS_MM = 999.0


@dataclass
class Exported:
    scans: dict[str, str] = field(default_factory=dict)
    """The id of each case's scan."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by the scan's id."""
    missing: list[str] = field(default_factory=list)
    """The structures that no label has."""
    sided: bool = False


@dataclass(frozen=True)
class _Case:
    name: str
    patient: str
    values: frozenset[int]
    labelled: frozenset[int] | None
    """What its annotator looked for; None for everything."""


def export(
    settings: Settings,
    folder: Path,
    *,
    modality: str | None = None,
    key: Path | None = None,
    track: Callable[[list[Any]], Iterable[Any]] = iter,
) -> Exported:
    """The folder appears only once it is whole. No name or header in it tells of a patient."""
    _check_destination(settings, folder, key)
    done = Exported()
    retraining = _retraining(settings, modality, done)
    finals, model = retraining.finals(), retraining.model
    split = retraining.split([patient_of(scan) for scan, _ in finals])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        partial = Path(scratch, folder.name)
        cases = list(_written(retraining, track(finals), list(split), partial, done))
        if not any(case.values - {IGNORED} for case in cases):
            causes = "".join(f"; {scan}: {why}" for scan, why in list(done.skipped.items())[:3])
            raise RenalError(f"no final label has anything to export{causes}")
        labels = _numbered(cases, model, partial)
        _write_json(partial / "dataset.json", _dataset(model, labels, len(cases)))
        _write_json(partial / "splits_final.json", _folds(cases, split))
        if key:
            _write_json(key, {"format_version": 1, "scans": done.scans})
        partial.replace(folder)
    done.missing = [name for name in model.labels if name not in labels]
    done.sided = model.modality not in FLAT
    return done


def _check_destination(settings: Settings, folder: Path, key: Path | None) -> None:
    if not _DATASET.fullmatch(folder.name):
        raise RenalError(f"nnU-Net needs a name such as Dataset501_Kidneys, not {folder.name!r}")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ConflictError(f"{folder} exists; delete it, or choose another number")
    if folder.resolve().is_relative_to(Path(settings.studies).resolve()):
        raise RenalError("the dataset must be outside the folder of scans")
    if key and key.resolve().is_relative_to(folder.resolve()):
        raise RenalError("the key names the scans, so it must be outside the dataset")
    if key and key.exists():
        raise ConflictError(f"{key} exists; choose another name for the key")


def _retraining(settings: Settings, modality: str | None, done: Exported) -> Retraining:
    """That of the modality, which knows its usable labels and its validation split."""
    store = synced_datastore(settings)
    while store.identify_next(labelled=True):
        pass
    unusable = catch_up(store) if modality in (None, "SM") else {}
    each = [Retraining(store, x, settings) for m, x in BY_MODALITY.items() if modality in (None, m)]
    labelled = [retraining for retraining in each if retraining.finals()]
    if not labelled:
        raise NotFoundError(f"no {modality + ' ' if modality else ''}scan has a final label")
    if len(labelled) > 1:
        names = ", ".join(retraining.model.name for retraining in labelled)
        raise RenalError(f"there are final labels for {names}; name one with --model")
    done.skipped |= unusable if labelled[0].model.modality == "SM" else {}
    return labelled[0]


def _written(
    retraining: Retraining,
    finals: Iterable[tuple[Scan, Label]],
    patients: list[str],
    folder: Path,
    done: Exported,
) -> Iterator[_Case]:
    numbers, counts = {x: n for n, x in enumerate(patients, start=1)}, Counter[str]()
    modality = retraining.model.modality
    for scan, final in finals:
        try:
            example = example_of(retraining.store, scan, final, retraining.model)
        except UnavailableError:
            raise
        except RenalError as error:
            done.skipped[scan.id] = str(error)
            continue
        patient = patient_of(scan)
        labelled = example.labelled if modality == "MR" or final.info.get("labelled") else None
        for channels, label in _images(example, modality):
            counts[patient] += 1
            name = f"patient{numbers[patient]:04}_{counts[patient]:02}"
            for number, channel in enumerate(channels):
                write_volume(channel, folder / "imagesTr" / f"{name}_{number:04}.nii.gz")
            write_volume(label, _label_path(folder, name))
            done.scans[name] = scan.id
            yield _Case(name, patient, frozenset(present_values(label.array)), labelled)


def _images(example: Example, modality: str) -> Iterator[tuple[list[Volume], Volume]]:
    """A volume as it is; of a picture or clip, each frame that was drawn."""
    scan = example.scan
    if modality not in FLAT:
        yield [scan], scan.with_array(example.label.array)
        return
    # Ultrasound often has no scale, so none of it gets one.
    pixel_mm = scan.spacing_mm[:2] if modality == "SM" else (1.0, 1.0)
    affine = np.diag([-pixel_mm[0], -pixel_mm[1], _PICTURE_THICKNESS_MM, 1.0])
    frames, labels = frames_of(scan), frames_of(example.label)
    for at in np.flatnonzero(labels.any(axis=(1, 2))).tolist() or [0]:
        colours = np.broadcast_to(np.atleast_3d(frames[at]), (*labels.shape[1:], 3)).T
        planes = colours if modality == "SM" else colours.mean(axis=0, keepdims=True, dtype="f4")
        yield (
            [Volume(x[..., None], affine) for x in planes],
            Volume(labels[at].T[..., None], affine),
        )


def _numbered(cases: list[_Case], model: Model, folder: Path) -> dict[str, int]:
    """Give the classes that occur the consecutive values that nnU-Net needs.

    Where a case was not labelled for them all, its background is unknown, and is ignored.
    """
    present = frozenset().union(*(case.values for case in cases)) - {IGNORED}
    names = [name for name, value in model.labels.items() if value in present]
    labels = {name: value for value, name in enumerate([BACKGROUND, *names])}
    ignore = len(labels)
    for case in cases:
        is_partial = case.labelled is not None and not present <= case.labelled
        new = {model.labels[name]: labels[name] for name in names}
        new |= {0: ignore * is_partial, IGNORED: ignore}
        if is_partial or IGNORED in case.values:
            labels["ignore"] = ignore
        if any(new[value] != value for value in {0, *case.values}):
            table = np.array([new.get(value, 0) for value in range(IGNORED + 1)], np.uint8)
            label = read_volume(path := _label_path(folder, case.name))
            write_volume(label.with_array(table[label.array]), path)
    return labels


def _dataset(model: Model, labels: dict[str, int], count: int) -> dict[str, Any]:
    return {
        "channel_names": dict(enumerate(_CHANNELS[model.modality])),
        "labels": labels,
        "numTraining": count,
        "file_ending": ".nii.gz",
        # Scans come in any voxel order, and nnU-Net's default reader would leave them so.
        "overwrite_image_reader_writer": "NibabelIO"
        + "WithReorient" * (model.modality not in FLAT),
    }


def _folds(cases: list[_Case], split: dict[str, bool]) -> list[dict[str, list[str]]]:
    """The first fold validates on our validation patients, and no fold trains on them."""
    patients = dict.fromkeys(case.patient for case in cases)
    training = [patient for patient in patients if not split[patient]]
    held = [patients.keys() - training, *({*training[n :: _FOLDS - 1]} for n in range(_FOLDS - 1))]
    folds = [
        {
            "train": [x.name for x in cases if not split[x.patient] and x.patient not in own],
            "val": [x.name for x in cases if x.patient in own],
        }
        for own in held
    ]
    return folds[:1] + [fold for fold in folds[1:] if all(fold.values())]


def _label_path(folder: Path, name: str) -> Path:
    return folder / "labelsTr" / f"{name}.nii.gz"


def _write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=1) + "\n")
