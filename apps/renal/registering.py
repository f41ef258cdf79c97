"""Adding an nnU-Net or a MONAI bundle. Only the command line does, since it runs their code."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nibabel.orientations import aff2axcodes

from renal import api
from renal_core import own_models
from renal_core.errors import ConflictError, RenalError, naming
from renal_core.files import replacing
from renal_core.formats.volumes import read_volume
from renal_core.label_mapping import mapping_of
from renal_core.models import MODELS
from renal_core.own_models import OwnModel
from renal_core.phantom import Phantom
from renal_infers.own.folders import Found
from renal_infers.own.process import check_installed
from renal_infers.own.segmenter import is_orientation
from renal_infers.runtime import resolve_device

_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")

#: The server has tasks of these names beside its models.
_RESERVED = re.compile(rf"auto|measure|uncertainty|.*_clicks|({'|'.join(MODELS)})(_.*um)?")

#: About one window of most networks.
_TRIAL = Phantom(shape=(44, 40, 28), spacing_mm=(2.0, 2.0, 3.0))


def described(
    name: str,
    found: Found,
    *,
    mapping: Sequence[str] = (),
    modality: str | None = None,
    orientation: str | None = None,
    mirroring: bool = True,
    memory_gb: float | None = None,
) -> OwnModel:
    """What would be registered. Whatever the model's files leave open must be given."""
    if not _NAME.fullmatch(name) or _RESERVED.fullmatch(name):
        raise RenalError(
            f"{name!r} cannot be its name: use up to 40 small letters, digits, _ and -, and none "
            "of the names that Renal uses"
        )
    modality = modality.upper() if modality else found.modality
    if modality not in ("CT", "MR"):
        raise RenalError("a registered model must take CT or MR; say which with --modality")
    model = OwnModel(
        name, modality, found.kind, "", str(found.folder.resolve()),
        tuple(mapping_of(found.names, modality, mapping)), _orientation(found, orientation),
        mirroring, memory_gb,
    )  # fmt: skip
    return replace(model, version=_version(model, found))


def add(model: OwnModel, found: Found, *, device: str = "auto", overwrite: bool = False) -> None:
    """Copy its files, and register it if it then runs on a generated scan."""
    before = own_models.registered().get(model.name)
    if before and not overwrite:
        raise ConflictError(f"there is a model called {model.name}; pass --overwrite to replace it")
    check_installed(model.kind)
    segmenter = api.load_own(model, resolve_device(device))
    in_use = before and before.folder == model.folder and model.folder.is_dir()
    try:
        if not in_use:
            _copy(found, model.folder)
        segmenter.draw(_TRIAL.render()[0])
        own_models.register(model)
    except BaseException:
        segmenter.process.close()
        if not in_use:
            shutil.rmtree(model.folder, ignore_errors=True)
        raise


def _copy(found: Found, folder: Path) -> None:
    """So that later changes to the original, perhaps by others, never run."""
    shutil.rmtree(folder, ignore_errors=True)
    for file in found.files:
        with replacing(folder / file, durable=True) as partial:
            shutil.copyfile(found.folder / file, partial)


def _orientation(found: Found, given: str | None) -> str:
    if given and Path(given).is_file():
        with naming(given):
            given = "".join(aff2axcodes(read_volume(Path(given)).affine))
    if given and not is_orientation(given.upper()):
        raise RenalError(f"{given!r} is neither a scan's file nor an orientation such as RAS")
    if found.orientation or given:
        return found.orientation or str(given).upper()
    raise RenalError(
        "the model takes voxels in the order that its training files had, and does not say which "
        "that was. Pass --orientation with one of those files, or with the directions that their "
        "indices grow in: RAS for TotalSegmentator, LPS for most DICOM converted by ITK"
    )


def _version(model: OwnModel, found: Found) -> str:
    digest = hashlib.sha256(
        repr(
            (model.name, model.modality, model.classes, model.orientation, model.mirroring)
        ).encode()
    )
    for file in found.files:
        with (found.folder / file).open("rb") as content:
            digest.update(bytes(file) + hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:12]
