"""What an nnU-Net results folder or a MONAI bundle says of itself. None of its code runs here."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from renal_core.errors import NotFoundError, RenalError, UnreadableError
from renal_core.label_mapping import classes_of_regions
from renal_core.own_models import Kind

_MR_CHANNEL = re.compile(r"mri?|t[12]w?|flair|dwi|adc|dixon")
_MOST_CLASSES = 4096

#: Parts of a bundle that its inference does not need.
_NOT_COPIED = re.compile(r"^(docs|eval)/|(^|/)(\.|__pycache__/)")


@dataclass(frozen=True)
class Found:
    kind: Kind
    folder: Path
    files: list[Path]
    """Those that it needs to run, relative to the folder."""
    names: dict[int, str]
    """Of each value that it draws."""
    modality: str | None
    orientation: str | None
    """None if it takes voxels in whatever order its training files had."""


def examine(path: Path, *, folds: Sequence[str] = (), checkpoint: str | None = None) -> Found:
    """``path`` may be the folder above an nnU-Net's, if that holds only one."""
    if not path.is_dir():
        raise NotFoundError(f"{path} is not a folder; unpack the model first")
    try:
        if (path / "configs").is_dir():
            if folds or checkpoint:
                raise RenalError("--fold and --checkpoint are for an nnU-Net, and this is a bundle")
            return _bundle(path)
        return _nnunet(_results_folder(path), folds, checkpoint or "checkpoint_final.pth")
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise UnreadableError(f"the description of {path} is not complete: {error!r}") from error


def bundle_config(folder: Path) -> Path:
    for suffix in ("json", "yaml", "yml"):
        if (path := folder / "configs" / f"inference.{suffix}").is_file():
            return path
    raise NotFoundError(f"{folder} has no configs/inference.json or .yaml")


def _results_folder(path: Path) -> Path:
    if (path / "plans.json").is_file():
        return path
    within = sorted(plans.parent for plans in path.glob("*/plans.json"))
    if len(within) > 1:
        raise RenalError(f"{path} holds several models; name one of {_listed(within)}")
    if within:
        return within[0]
    if any(path.glob("plans.pkl")) or any(path.glob("*/plans.pkl")):
        raise RenalError(f"{path} is of nnU-Net v1, whose models v2 cannot run")
    raise NotFoundError(
        f"{path} is neither an nnU-Net results folder (plans.json, dataset.json and fold_0) nor "
        "a MONAI bundle (configs/inference.json)"
    )


def _nnunet(folder: Path, folds: Sequence[str], checkpoint: str) -> Found:
    dataset, plans = _json(folder / "dataset.json"), _json(folder / "plans.json")
    channels = list((dataset.get("channel_names") or dataset["modality"]).values())
    _check_one_channel(len(channels), channels)
    _check_no_cascade(plans["configurations"], folder.resolve().name.rpartition("__")[2])
    reader = plans["image_reader_writer"]
    if reader in ("NaturalImage2DIO", "Tiff3DIO"):
        raise RenalError("it was trained on pictures, and a registered model must take CT or MR")
    files = [Path("dataset.json"), Path("plans.json"), *_checkpoints(folder, folds, checkpoint)]
    orientation = "RAS" if reader.endswith("WithReorient") else None
    return Found("nnunet", folder, files, _names(dataset), _modality(channels[0]), orientation)


def _check_no_cascade(configurations: dict[str, Any], name: str) -> None:
    """A folder that was renamed does not tell; its weights then fail to load."""
    for _ in configurations:
        own = configurations.get(name, {})
        if own.get("previous_stage"):
            raise RenalError(
                "it is the second stage of a cascade, which is not supported; add the "
                f"{own['previous_stage']} or 3d_fullres model"
            )
        name = own.get("inherits_from")


def _checkpoints(folder: Path, folds: Sequence[str], name: str) -> list[Path]:
    """As nnU-Net chooses: every numbered fold, or else the one of all the data."""
    found = {
        path.parent.name.removeprefix("fold_"): path.relative_to(folder)
        for path in sorted(folder.glob("fold_*/*"))
        if path.name == name and re.fullmatch(r"fold_(\d+|all)", path.parent.name)
    }
    if not found:
        others = _listed(list(folder.glob("fold_*/*.pth"))) or "none"
        raise NotFoundError(f"no fold of {folder} has {name}; for --checkpoint there are: {others}")
    if missing := [fold for fold in folds if fold not in found]:
        raise NotFoundError(f"there is no fold {missing[0]}; the folds are {', '.join(found)}")
    chosen = folds or [fold for fold in found if fold != "all"] or ["all"]
    return [found[fold] for fold in sorted(set(chosen))]


def _names(dataset: dict[str, Any]) -> dict[int, str]:
    labels = {
        name: [int(x) for x in (values if isinstance(values, list) else [values])]
        for name, values in dataset["labels"].items()
        if name != "ignore"
    }
    if all(len(values) == 1 for values in labels.values()):
        return _numbered([(value, name) for name, (value,) in labels.items()])
    regions = {name: set(values) for name, values in labels.items() if set(values) != {0}}
    return _numbered(
        list(zip(dataset["regions_class_order"], classes_of_regions(regions), strict=True))
    )


def _bundle(folder: Path) -> Found:
    config = bundle_config(folder).read_text()
    formats = _json(folder / "configs" / "metadata.json")["network_data_format"]
    inputs, outputs = list(formats["inputs"].values()), formats["outputs"]
    _check_one_channel(sum(int(each.get("num_channels", 1)) for each in inputs), [])
    channels = (outputs.get("pred") or next(iter(outputs.values())))["channel_def"]
    names = _numbered([(int(value), name) for value, name in channels.items()])
    files = [
        path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not _NOT_COPIED.search(path.relative_to(folder).as_posix())
    ]
    orientation = "RAS" if re.search(r"\bOrientation(d|D|Dict)\b", config) else None
    return Found("bundle", folder, files, names, _modality(inputs[0].get("modality")), orientation)


def _check_one_channel(count: int, names: list[str]) -> None:
    if count != 1:
        listed = f" ({', '.join(names)})" if names else ""
        raise RenalError(f"it takes {count} input channels{listed}, and Renal gives one scan")


def _numbered(pairs: list[tuple[int, str]]) -> dict[int, str]:
    names = {int(value): str(name) for value, name in pairs}
    if len(names) < len(pairs) or not 0 <= min(names) <= max(names) < _MOST_CLASSES:
        raise RenalError(f"each of its classes needs a value of its own, below {_MOST_CLASSES}")
    return names


def _modality(text: str | None) -> str | None:
    words = re.findall(r"[a-z0-9]+", (text or "").lower())
    is_ct, is_mr = "ct" in words, any(map(_MR_CHANNEL.fullmatch, words))
    return None if is_ct == is_mr else "CT" if is_ct else "MR"


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UnreadableError(f"cannot read {path}: {error}") from error


def _listed(paths: list[Path]) -> str:
    return ", ".join(sorted({path.name for path in paths}))
