"""Tiny models of other people's kinds: an nnU-Net that nnU-Net trains, and a MONAI bundle."""

import json
import os
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

from renal.api import load_own
from renal_core.formats.volumes import write_volume
from renal_core.own_models import any_model
from renal_core.phantom import Phantom

TRAINER = "nnUNetTrainerNoMirroring"


def small_phantom(seed, **options):
    options = {"tumors": (("left", 40),), "shape": (60, 36, 24)} | options
    return Phantom(seed, spacing_mm=(4.5, 4.5, 6.0), **options).render()


def write_study(folder, cases):
    for name, (scan, label) in cases.items():
        write_volume(scan, folder / f"{name}.nii.gz")
        if label:
            write_volume(label, folder / "labels" / "final" / f"{name}.nii.gz")
    return folder


@contextmanager
def own_home(folder):
    """Registrations go to a folder of the test's. One thread gives one result everywhere."""
    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RENAL_OWN_MODELS", str(folder))
        patch.setenv("OMP_NUM_THREADS", "1")
        torch.set_num_threads(1)
        yield
    torch.set_num_threads(threads)


def process_of(name):
    return load_own(any_model(name), "cpu").process


@contextmanager
def nnunet_at(root):
    """nnU-Net's folders under one root, and threads in place of its worker processes."""
    threads = SimpleNamespace(Pool=lambda *_, **__: ThreadPool(1))
    with (
        pytest.MonkeyPatch.context() as patch,
        mock.patch("multiprocessing.get_context", lambda *_: threads),
        mock.patch("nnunetv2.utilities.utils.Pool", threads.Pool),
    ):
        for name in ("raw", "preprocessed", "results"):
            patch.setenv(f"nnUNet_{name}", str(root / name))
        patch.setenv("nnUNet_n_proc_DA", "1")
        yield


def planned(number):
    """nnU-Net checks an exported dataset, and plans networks of a few channels for it."""
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api

    class Fingerprint(api.DatasetFingerprintExtractor):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.num_foreground_voxels_for_intensitystats = 10_000

    class Planner(api.ExperimentPlanner):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.UNet_base_num_features = self.UNet_max_features_3d = self.UNet_max_features_2d = 8
            self.UNet_featuremap_min_edge_length = 12

    api.extract_fingerprint_dataset(number, Fingerprint, 1, check_dataset_integrity=True)
    return api.plan_experiment_dataset(number, Planner)[0]


def trained(number, plans, dataset, iterations):
    """The results folder of one short epoch."""
    from nnunetv2.experiment_planning.plan_and_preprocess_api import preprocess_dataset
    from nnunetv2.training.nnUNetTrainer.variants.data_augmentation import nnUNetTrainerNoMirroring

    preprocess_dataset(number, configurations=["3d_fullres"], num_processes=[1])
    plans = json.loads(json.dumps(plans)) | {"continue_training": False}
    plans["configurations"]["3d_fullres"] |= {"patch_size": [16, 16, 24], "batch_size": 2}
    torch.manual_seed(0)
    np.random.seed(0)
    trainer = getattr(nnUNetTrainerNoMirroring, TRAINER)(
        plans, "3d_fullres", 0, dataset, torch.device("cpu")
    )
    trainer.num_epochs, trainer.num_val_iterations_per_epoch = 1, 1
    trainer.num_iterations_per_epoch, trainer.initial_lr = iterations, 0.05
    trainer.enable_deep_supervision = False
    trainer.oversample_foreground_percent = 0.5
    with (
        mock.patch.object(trainer.logger, "plot_progress_png"),
        mock.patch.dict(os.environ, nnUNet_n_proc_DA="0"),
    ):
        trainer.run_training()
    return Path(trainer.output_folder_base)


def nnunets_own_label(folder, scan_path, output, folds):
    """By nnU-Net's own reader, predictor and writer."""
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), folds)
    image, properties = predictor.plans_manager.image_reader_writer_class().read_images([scan_path])
    predictor.predict_single_npy_array(image, properties, None, str(output))
    return output.with_suffix(".nii.gz")


#: Bright tissue is kidney, and is the right one in the half of higher indices. So it is in RAS.
_NETWORK = """
import torch

class Halves(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bright = torch.nn.Conv3d(1, 1, 3, padding=1)

    def forward(self, image):
        kidney = self.bright((image > 0.6) * (image < 0.8) * 1.0)
        along = torch.linspace(-1, 1, image.shape[2]).reshape(-1, 1, 1)
        nothing = torch.zeros_like(kidney)
        aside = torch.where(along.abs() > 0.25, kidney, -1.0)
        right, left = (torch.where(sign * along > 0, aside, -1.0) for sign in (1, -1))
        return torch.cat([nothing, nothing - 1, right, left], 1)
"""


def write_bundle(folder, *, axcodes="RAS", invert=True, one_hot=False, inputs=1):
    """Laid out like those of MONAI's model zoo, with code of its own under ``scripts``."""

    def step(name, keys="image", **options):
        return {"_target_": name, "keys": keys, **options}

    inversion = step("Invertd", "pred", transform="@preprocessing", orig_keys="image")
    config = {
        "imports": ["$import glob"],
        "bundle_root": "/models/elsewhere",
        "output_dir": "$@bundle_root + '/eval'",
        "datalist": [],
        "device": "$torch.device('cuda:0' if torch.cuda.is_available() else 'cpu')",
        "network_def": {"_target_": "scripts.halves.Halves"},
        "network": "$@network_def.to(@device)",
        "preprocessing": {
            "_target_": "Compose",
            "transforms": [
                step("LoadImaged"),
                step("EnsureChannelFirstd"),
                step("Orientationd", axcodes=axcodes),
                step("Spacingd", pixdim=[4.0, 4.0, 5.0], mode="bilinear"),
                step("ScaleIntensityRanged", a_min=-300, a_max=340, b_min=0, b_max=1, clip=True),
            ],
        },
        "dataloader": {
            "_target_": "DataLoader",
            "dataset": {
                "_target_": "Dataset",
                "data": "$[{'image': path} for path in @datalist]",
                "transform": "@preprocessing",
            },
        },
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [-1, -1, 16]},
        "postprocessing": {
            "_target_": "Compose",
            "transforms": [
                step("Activationsd", "pred", softmax=True),
                *[inversion | {"nearest_interp": False}] * invert,
                step("AsDiscreted", "pred", argmax=True, to_onehot=4 if one_hot else None),
                step("SaveImaged", "pred", output_dir="@output_dir", separate_folder=False),
            ],
        },
        "evaluator": {
            "_target_": "SupervisedEvaluator",
            "device": "@device",
            "val_data_loader": "@dataloader",
            "network": "@network",
            "inferer": "@inferer",
            "postprocessing": "@postprocessing",
            "val_handlers": [
                {
                    "_target_": "CheckpointLoader",
                    "load_path": "$@bundle_root + '/models/' + 'model_lowres.pt'",
                    "load_dict": {"model": "@network"},
                }
            ],
        },
    }
    classes = dict(enumerate(["background", "spleen", "Right Kidney", "Left Kidney"]))
    formats = {
        "inputs": {"image": {"modality": "CT", "num_channels": inputs}},
        "outputs": {"pred": {"channel_def": classes}},
    }
    for name in ("configs", "models", "scripts"):
        (folder / name).mkdir(parents=True)
    (folder / "configs/inference.json").write_text(json.dumps(config))
    (folder / "configs/metadata.json").write_text(json.dumps({"network_data_format": formats}))
    (folder / "scripts/__init__.py").touch()
    (folder / "scripts/halves.py").write_text(_NETWORK)
    state = {
        "bright.weight": torch.full((1, 1, 3, 3, 3), 1 / 27),
        "bright.bias": torch.tensor([-0.5]),
    }
    torch.save({"model": state}, folder / "models/model_lowres.pt")
    return folder
