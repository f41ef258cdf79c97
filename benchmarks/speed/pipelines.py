"""The CT peers, with untrained weights of the right size.

Each takes a device and a folder, and gives its network and a function from a scan's file to the
label's. Work that a tool could avoid, such as starting processes, is left out.
"""

import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np

#: More than any logit of an untrained network, and little enough for sums in half precision.
_BACKGROUND_LEAD = 100


def watch(network):
    """A list that gets the seconds of each call.

    Background is made to win: an untrained network's specks would slow what follows it, and an
    empty label is the quickest to clean up and to write.
    """
    import torch

    calls = []

    def now(tensor):
        if tensor.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter()

    def after(_network, _inputs, logits):
        calls[-1] += now(logits)
        logits[:, 0] += _BACKGROUND_LEAD

    network.register_forward_pre_hook(lambda _, inputs: calls.append(-now(inputs[0])))
    network.register_forward_hook(after)
    return calls


def koukoutegos(device, folder):
    """Eur Radiol Exp 8:110. Its model for contrast runs on the native grid, which costs more."""
    import torch
    from monai.inferers import sliding_window_inference
    from monai.networks.nets import UNet
    from monai.transforms import KeepLargestConnectedComponent
    from torch.nn.functional import interpolate

    network = UNet(3, 1, 3, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2).to(device).eval()

    @torch.inference_mode()
    def segment(path):
        scan = nibabel.load(path)
        image = torch.from_numpy(scan.get_fdata(dtype=np.float32).T).to(device)[None, None]
        size = _shape_at(scan, 1.5)[::-1]
        coarse = ((interpolate(image, size, mode="trilinear") + 20) / 170).clamp(0, 1)
        logits = sliding_window_inference(coarse, 96, 1, network, 0.5)
        label = KeepLargestConnectedComponent([1, 2], is_onehot=False)(logits.max(1).indices)
        fine = interpolate(label.to(torch.uint8)[None], image.shape[2:], mode="nearest")
        return _saved(fine[0, 0].cpu().numpy().T, scan, folder)

    return network, segment


def total_segmentator(device, folder):
    """As TotalSegmentator 2.18 with ``--fast --ml``, without its temporary files and workers.

    It zooms the scan to 3 mm itself, and the label back, so nnU-Net resamples no logits.
    """
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
    from scipy.ndimage import zoom

    labels = {"background": 0} | {f"structure{value}": value for value in range(1, 118)}
    plans = PlansManager(_plans_at_3_mm())
    configuration = plans.get_configuration("3d_fullres")
    network = get_network_from_plans(
        configuration.network_arch_class_name, configuration.network_arch_init_kwargs,
        configuration.network_arch_init_kwargs_req_import, 1, len(labels), deep_supervision=False,
    )  # fmt: skip
    predictor = nnUNetPredictor(
        tile_step_size=0.8, use_mirroring=False, device=torch.device(device), allow_tqdm=False
    )
    dataset = {"labels": labels, "channel_names": {"0": "CT"}, "file_ending": ".nii.gz"}
    predictor.manual_initialization(
        network, plans, configuration, [network.state_dict()], dataset, "nnUNetTrainer", None
    )

    def segment(path):
        scan = nibabel.load(path)
        factors = np.divide(_shape_at(scan, 3), scan.shape)
        coarse = zoom(scan.get_fdata(), factors, order=1, mode="nearest").astype(np.float32)
        label = predictor.predict_single_npy_array(coarse.T[None], {"spacing": [3.0] * 3})
        fine = zoom(label, np.divide(scan.shape[::-1], label.shape), order=0, mode="nearest")
        return _saved(fine.T, scan, folder)

    return network, segment


def radiology_app(device, folder):
    """The ``segmentation`` task of the sample app that MONAI Label installs, as it stands."""
    sys.path.insert(0, str(Path(sys.prefix, "monailabel", "sample-apps", "radiology")))
    tempfile.tempdir = str(folder)
    from lib.configs.segmentation import Segmentation

    config = Segmentation()
    config.init("segmentation", str(folder), {"use_pretrained_model": "false"}, None)
    task, request = config.infer(), {"device": device, "logging": "WARNING"}
    return config.network, lambda path: Path(task(request | {"image": str(path)})[0])


def _shape_at(scan, spacing_mm):
    return (
        np.rint(np.multiply(scan.shape, scan.header.get_zooms()) / spacing_mm).astype(int).tolist()
    )


def _saved(label, scan, folder):
    nibabel.save(nibabel.Nifti1Image(label, scan.affine), path := folder / "label.nii.gz")
    return path


def _plans_at_3_mm():
    architecture = {
        "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
        "arch_kwargs": {
            "n_stages": 5, "features_per_stage": [32, 64, 128, 256, 320],
            "kernel_sizes": [[3, 3, 3]] * 5, "strides": [[1, 1, 1]] + [[2, 2, 2]] * 4,
            "n_conv_per_stage": [2] * 5, "n_conv_per_stage_decoder": [2] * 4,
            "conv_op": "torch.nn.Conv3d", "conv_bias": True,
            "norm_op": "torch.nn.InstanceNorm3d", "norm_op_kwargs": {"eps": 1e-5, "affine": True},
            "nonlin": "torch.nn.LeakyReLU", "nonlin_kwargs": {"inplace": True},
        },
        "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
    }  # fmt: skip
    configuration = {
        "architecture": architecture, "patch_size": [112, 112, 128], "spacing": [3.0] * 3,
        "preprocessor_name": "DefaultPreprocessor", "normalization_schemes": ["CTNormalization"],
        "use_mask_for_norm": [False],
    }  # fmt: skip
    for kind in ("data", "seg", "probabilities"):
        configuration[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{kind}_kwargs"] = {"is_seg": kind == "seg", "order": 1}
    intensities = {"mean": 0, "std": 500, "percentile_00_5": -1000, "percentile_99_5": 1500}
    return {
        "configurations": {"3d_fullres": configuration},
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "foreground_intensity_properties_per_channel": {"0": intensities},
    }
