"""An nnU-Net v2 results folder, through ``nnUNetPredictor``.

Its export holds every class at the scan's size, which for TotalSegmentator's 117 takes tens of
gigabytes. Here the same functions resample one class at a time, and only those that matter.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.inference import predict_from_raw_data as predicting
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name

from renal_core.errors import RenalError
from renal_core.volume import Array, Volume


class NnUnet:
    def __init__(self, folder: Path, table: list[int], device: str, *, mirroring: bool) -> None:
        self._table = table
        predicting.recursive_find_trainer_class_by_name = _trainer_named
        self._predictor = predicting.nnUNetPredictor(
            use_mirroring=mirroring, device=torch.device(device), allow_tqdm=False
        )
        checkpoints = sorted(folder.glob("fold_*/*"))
        folds = [path.parent.name.removeprefix("fold_") for path in checkpoints]
        self._predictor.initialize_from_trained_model_folder(
            str(folder), folds, checkpoints[0].name
        )

    def __call__(self, scan: Volume) -> Array:
        plans, configuration = self._predictor.plans_manager, self._predictor.configuration_manager
        # As nnU-Net's readers give them: the axes reversed, and a header's single precision.
        spacing = np.linalg.norm(scan.affine[:3, :3], axis=0).astype(np.float32).tolist()[::-1]
        data, _, found = configuration.preprocessor_class(verbose=False).run_case_npy(
            np.nan_to_num(scan.array.T[None]), None, {"spacing": spacing}, plans, configuration,
            self._predictor.dataset_json,
        )  # fmt: skip
        logits = self._predictor.predict_logits_from_preprocessed_data(torch.from_numpy(data))
        del data
        if logits[0].isnan().any():
            raise RenalError("its network gives no numbers, as after a training that diverged")
        own = [spacing[axis] for axis in plans.transpose_forward]
        coarse = [own[0], *configuration.spacing][-3:]  # A 2D configuration keeps the slices.
        shape = found["shape_after_cropping_and_before_resampling"]

        def resampled(plane: torch.Tensor) -> torch.Tensor:
            resample = configuration.resampling_fn_probabilities
            return torch.as_tensor(resample(plane[None], shape, coarse, own))

        label = np.zeros(found["shape_before_cropping"], np.uint8)
        inside = label[tuple(slice(*ends) for ends in found["bbox_used_for_cropping"])]
        paint = self._regions if self._predictor.label_manager.has_regions else self._classes
        paint(inside, logits.cpu(), resampled)
        return label.transpose(plans.transpose_backward).T

    def _regions(
        self, label: Array, logits: torch.Tensor, resampled: Callable[[torch.Tensor], torch.Tensor]
    ) -> None:
        manager = self._predictor.label_manager
        for value, plane in zip(manager.regions_class_order, logits, strict=True):
            label[manager.apply_inference_nonlin(resampled(plane))[0].numpy() > 0.5] = self._table[
                value
            ]

    def _classes(
        self, label: Array, logits: torch.Tensor, resampled: Callable[[torch.Tensor], torch.Tensor]
    ) -> None:
        best = torch.full(label.shape, -torch.inf, dtype=logits.dtype)
        for value, plane in contenders(logits, self._table):
            fine = resampled(plane)[0]
            label[(fine > best).numpy()] = value
            torch.maximum(best, fine, out=best)


def contenders(logits: torch.Tensor, table: list[int]) -> Iterator[tuple[int, torch.Tensor]]:
    """Planes with our value for each, whose interpolated maximum is where that of all would be.

    A class can win between eight voxels only if its highest logit there reaches every other's
    lowest. The classes that never can where one of ours can are merged into one plane.
    """
    floor = _of_cells(torch.minimum, logits[0])
    for plane in logits[1:]:
        torch.maximum(floor, _of_cells(torch.minimum, plane), out=floor)
    near = _of_cells(torch.maximum, logits[np.flatnonzero(table)].amax(0)) >= floor
    rest = None
    for value, plane in zip(table, logits, strict=True):
        if (near & (_of_cells(torch.maximum, plane) >= floor)).any():
            yield value, plane
        else:
            rest = plane if rest is None else torch.maximum(rest, plane)
    if rest is not None:
        yield 0, rest


def _of_cells(extreme: Callable[..., torch.Tensor], plane: torch.Tensor) -> torch.Tensor:
    for axis, size in enumerate(plane.shape):
        count = max(size - 1, 1)
        plane = extreme(plane.narrow(axis, 0, count), plane.narrow(axis, size - count, count))
    return plane


def _trainer_named(name: str) -> Any:
    """A trainer that is not installed, as some of TotalSegmentator's, gets the plans' network.

    Its weights must then fit that network exactly, or they do not load.
    """
    try:
        return recursive_find_trainer_class_by_name(name)
    except RuntimeError:
        return nnUNetTrainer
