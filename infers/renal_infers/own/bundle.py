"""A MONAI bundle, through its own preprocessing, network, inferer and postprocessing."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.bundle.config_parser import ConfigParser
from monai.data.meta_tensor import MetaTensor
from monai.data.utils import decollate_batch, list_data_collate
from monai.transforms.spatial.array import SpatialResample

from renal_core.errors import RenalError
from renal_core.formats.volumes import write_volume
from renal_core.labels import Ct
from renal_core.volume import Array, Volume
from renal_infers.own.folders import bundle_config

_PARTS = ("preprocessing", "network", "inferer", "postprocessing")


class Bundle:
    def __init__(self, folder: Path, table: list[int], device: str) -> None:
        self._table, self._device = np.array(table, np.uint8), torch.device(device)
        sys.path.insert(0, str(folder))
        config = ConfigParser.load_config_file(bundle_config(folder))
        config.setdefault("network", "@network_def")
        if missing := [part for part in _PARTS if part not in config]:
            raise RenalError(f"its inference config has no {' and no '.join(missing)}")
        weights = str(folder / "models" / "model.pt")
        for component in _components(config):
            if "SaveImage" in component["_target_"]:
                component["_disabled_"] = True
            elif component["_target_"].endswith("CheckpointLoader"):
                weights = component["load_path"]
        ours = {"bundle_root": str(folder), "device": f"$torch.device('{device}')"}
        parser = ConfigParser(config | ours | {"renal_weights": weights})
        parser.read_meta(folder / "configs" / "metadata.json")
        self._before, self._network, self._inferer, self._after = (
            parser.get_parsed_content(part) for part in _PARTS
        )
        state = torch.load(parser.get_parsed_content("renal_weights"), "cpu", weights_only=True)
        self._network.load_state_dict(state.get("model", state))
        self._network.to(self._device).eval()

    @torch.no_grad()
    def __call__(self, scan: Volume) -> Array:
        with tempfile.TemporaryDirectory() as folder:
            write_volume(scan, Path(folder, "scan.nii"))
            batch = list_data_collate([self._before({"image": str(Path(folder, "scan.nii"))})])
        batch["pred"] = self._inferer(batch["image"].to(self._device), self._network)
        drawn = self._after(decollate_batch(batch)[0])["pred"]
        if not isinstance(drawn, MetaTensor) or drawn.ndim not in (3, 4):
            raise RenalError("its postprocessing does not give a volume with its geometry")
        values = drawn.as_tensor().cpu().numpy().reshape(-1, *drawn.shape[-3:])
        return _onto(Volume(self._ours(values), drawn.affine.cpu().numpy()), scan)

    def _ours(self, channels: Array) -> Array:
        """From one channel of the model's values, or from a mask for each of its classes."""
        table = self._table
        are_masks = len(channels) == len(table)
        if not are_masks and (len(channels) > 1 or table[0]):
            raise RenalError(
                f"its postprocessing gives {len(channels)} channels, which do not fit the "
                f"{len(table)} classes of its metadata"
            )
        for channel in channels:
            if not np.isin(np.unique(channel), range(2 if are_masks else len(table))).all():
                raise RenalError("its postprocessing gives scores or unnamed values, not a label")
        if not are_masks:
            return np.asarray(table[channels[0].astype(np.uint16)])
        label = np.zeros(channels.shape[1:], np.uint8)
        # Masks may nest: a kidney holds its masses, and those their tumours.
        for value in sorted(set(table) - {0}, key=lambda value: (value == Ct.tumor, value)):
            label[channels[table == value].any(axis=0)] = value
        return label


def _onto(label: Volume, scan: Volume) -> Array:
    """Some bundles leave it to their writer to return to the scan's grid."""
    if label.same_grid(scan):
        return label.array
    source = MetaTensor(torch.as_tensor(label.array[None]), affine=torch.as_tensor(label.affine))
    resample = SpatialResample(mode="nearest", padding_mode="zeros", dtype=np.float32)
    moved = resample(source, torch.as_tensor(scan.affine), scan.shape)
    return np.asarray(moved[0].numpy(), np.uint8)


def _components(config: Any) -> Iterator[dict[str, Any]]:
    if isinstance(config, dict) and isinstance(config.get("_target_"), str):
        yield config
    if isinstance(config, dict | list):
        for part in config.values() if isinstance(config, dict) else config:
            yield from _components(part)
