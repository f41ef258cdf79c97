"""Weights files: one safetensors file holds all of a model's networks."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from renal_core.errors import UnreadableError
from renal_core.files import replacing
from renal_core.models import Model, Stage
from renal_core.network import Architecture
from renal_core.volume import Array

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Weights:
    """The arrays of each stage of a model, and notes on how they were made."""

    model: Model
    """With the grids and network sizes that the file states, which a later release may not use."""
    stages: dict[str, dict[str, Array]]
    notes: dict[str, Any]
    version: str
    """Derived from the arrays, so equal versions mean equal weights."""


def shipped_path(model: Model) -> Path:
    return Path(__file__).parent / "shipped" / f"{model.name}.safetensors"


def load_weights(model: Model, path: Path) -> Weights:
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            _check_kind(header, model, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise UnreadableError(f"cannot read the weights {path}: {error}") from error
    stages: dict[str, dict[str, Array]] = {}
    for name, array in arrays.items():
        stage, _, layer = name.partition("/")
        stages.setdefault(stage, {})[layer] = array
    sizes = json.loads(header["stages"])
    sized: dict[str, Any] = {s.name: _sized(s, **sizes[s.name]) for s in model.stages}
    return Weights(replace(model, **sized), stages, json.loads(header["notes"]), header["version"])


def save_weights(
    model: Model, stages: dict[str, dict[str, Array]], notes: dict[str, Any], path: Path
) -> None:
    """Store kernels at half precision, which halves the file."""
    arrays = {
        f"{stage}/{layer}": array.astype(np.float16 if array.ndim > 1 else np.float32)
        for stage, layers in stages.items()
        for layer, array in layers.items()
    }
    header = {
        "format_version": str(FORMAT_VERSION),
        "model": model.name,
        "version": hashlib.sha256(save(arrays)).hexdigest()[:12],
        "stages": json.dumps(
            {s.name: {"spacing_mm": s.spacing_mm} | asdict(s.architecture) for s in model.stages}
        ),
        "notes": json.dumps(notes),
    }
    with replacing(path, durable=True) as partial:
        partial.write_bytes(save(arrays, header))


def _check_kind(header: dict[str, str], model: Model, path: Path) -> None:
    found = header.get("model"), header.get("format_version")
    if found != (model.name, str(FORMAT_VERSION)):
        raise UnreadableError(
            f"{path} holds weights of model {found[0]} in format {found[1]}; "
            f"expected {model.name} in format {FORMAT_VERSION}"
        )


def _sized(
    stage: Stage, *, spacing_mm: list[float], channels: list[int], blocks: list[int], **sizes: Any
) -> Stage:
    z, y, x = spacing_mm
    architecture = Architecture(tuple(channels), tuple(blocks), **sizes)
    return replace(stage, spacing_mm=(z, y, x), architecture=architecture)
