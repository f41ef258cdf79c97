"""The nnU-Nets and MONAI bundles that an admin has registered, beside our own models.

Their files can hold code. So they are kept with the operating system's account, never in a study
folder or workspace, and only the command line changes them.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_data_path

from renal_core.errors import NotFoundError, RenalError, UnreadableError
from renal_core.files import replacing
from renal_core.labels import EITHER_KIDNEY, scheme_of
from renal_core.models import MODELS, Model

FORMAT_VERSION = 1

type Kind = Literal["nnunet", "bundle"]
KINDS = {"nnunet": "nnU-Net", "bundle": "MONAI bundle"}


@dataclass(frozen=True)
class OwnModel:
    name: str
    modality: str
    kind: Kind
    version: str
    """Derived from its files and from all that changes its labels."""
    source: str
    """Where its files were copied from."""
    classes: tuple[str, ...]
    """What each of its values is to us: a name of our scheme, ``kidney`` or ``background``."""
    orientation: str
    """The directions that its voxel indices grow in, such as ``RAS``."""
    mirroring: bool
    memory_gb: float | None
    """The most that its process may take. None leaves it to the size of the machine."""

    @property
    def labels(self) -> dict[str, int]:
        return scheme_of(self.modality)

    @property
    def sided(self) -> bool:
        return EITHER_KIDNEY not in self.classes

    @property
    def not_drawn(self) -> list[str]:
        """The structures of our scheme that it has no class for."""
        return [x for x in self.labels if x not in self.classes and not x.startswith(EITHER_KIDNEY)]

    @property
    def description(self) -> str:
        drawn = ", ".join(name for name in self.labels if name not in self.not_drawn)
        return f"A registered {KINDS[self.kind]} for {self.modality}: {drawn}"

    @property
    def folder(self) -> Path:
        return home() / f"{self.name}.{self.version}"


type AnyModel = Model | OwnModel


def home() -> Path:
    return Path(os.environ.get("RENAL_OWN_MODELS") or user_data_path("renal") / "models").absolute()


def registered() -> dict[str, OwnModel]:
    return {name: _model(fields) for name, fields in _read()["models"].items()}


def default_for(modality: str | None) -> OwnModel | None:
    """The registered model that drafts in place of ours, if there is one."""
    index = _read()
    name = index["defaults"].get(modality)
    return _model(index["models"][name]) if name else None


def any_model(name: str) -> AnyModel:
    """One of ours, or a registered one."""
    if name in MODELS:
        return MODELS[name]
    own = registered()
    if name not in own:
        raise NotFoundError(f"unknown model {name!r}; the models are {', '.join([*MODELS, *own])}")
    return own[name]


def trainable_model(name: str) -> Model:
    model = any_model(name)
    if isinstance(model, OwnModel):
        raise RenalError(
            f"{name} is a registered {KINDS[model.kind]}, which Renal does not retrain and keeps "
            "no versions of; `renal export` writes the labelled cases for nnU-Net to train on"
        )
    return model


def register(model: OwnModel) -> None:
    """Record a model whose files are in its folder. It replaces any other of its name."""
    with _changing() as index:
        before = index["models"].get(model.name)
        index["models"][model.name] = asdict(model)
        index["defaults"] = {
            x: name for x, name in index["defaults"].items()
            if name != model.name or x == model.modality
        }  # fmt: skip
    if before and _model(before).folder != model.folder:
        shutil.rmtree(_model(before).folder, ignore_errors=True)


def remove(name: str) -> None:
    model = any_model(name)
    if not isinstance(model, OwnModel):
        raise RenalError(f"{name} comes with Renal, and cannot be removed")
    with _changing() as index:
        index["models"].pop(name, None)
        index["defaults"] = {x: other for x, other in index["defaults"].items() if other != name}
    shutil.rmtree(model.folder, ignore_errors=True)


def make_default(name: str) -> AnyModel:
    """Let a model, ours or a registered one, draft the scans of its modality."""
    with _changing() as index:
        model = any_model(name)
        index["defaults"].pop(model.modality, None)
        if isinstance(model, OwnModel):
            index["defaults"][model.modality] = name
    return model


def _model(fields: dict[str, Any]) -> OwnModel:
    return replace(OwnModel(**fields), classes=tuple(fields["classes"]))


def _read() -> dict[str, Any]:
    path = home() / "models.json"
    if not os.path.exists(path):  # noqa: PTH110  An account may have no home that it can read.
        return {"format_version": FORMAT_VERSION, "models": {}, "defaults": {}}
    try:
        index: dict[str, Any] = json.loads(path.read_bytes())
        is_later = index["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise UnreadableError(f"{path} is damaged; delete it, and add the models again") from error
    if is_later:
        raise UnreadableError(f"{path} is from a later release; upgrade Renal")
    return index


@contextmanager
def _changing() -> Iterator[dict[str, Any]]:
    from filelock import FileLock

    home().mkdir(parents=True, exist_ok=True)
    with FileLock(home() / "models.lock"):
        index = _read()
        yield index
        with replacing(home() / "models.json", durable=True) as partial:
            partial.write_text(json.dumps(index, indent=1))
