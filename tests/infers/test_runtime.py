import subprocess
import sys

import numpy as np
import pytest
import torch

from renal_core.errors import RenalError, UnreadableError
from renal_core.models import CT_KIDNEY_TUMOR as MODEL
from renal_core.torch_network import Network
from renal_core.weights import load_weights, shipped_path
from renal_infers import stage as stages
from renal_infers.runtime import load_network, resolve_device

WEIGHTS = load_weights(MODEL, shipped_path(MODEL))


@pytest.mark.parametrize("stage", WEIGHTS.model.stages, ids=lambda stage: stage.name)
def test_the_cpu_runtime_computes_what_was_trained(stage, abdomen):
    design, arrays = stage.architecture, WEIGHTS.stages[stage.name]
    trained = Network(design).eval()
    trained.load_arrays(arrays)
    image = abdomen[0].canonical().array[30:37, 120:184, 140:220].clip(*MODEL.window)

    def in_torch(slices):
        with torch.no_grad():
            return trained(torch.from_numpy(slices)[None])[0].sigmoid().numpy()

    ours, theirs = (
        stages.probabilities(network, stage, image.astype(np.float32), MODEL.window)
        for network in (load_network(design, arrays, "cpu"), in_torch)
    )
    assert np.abs(ours - theirs).mean() < 2e-3  # The processor may use bfloat16.


def test_running_a_long_stack_in_parts_leaves_no_seam(abdomen, monkeypatch):
    stage = MODEL.finder
    network = load_network(stage.architecture, WEIGHTS.stages[stage.name], "cpu")
    image = abdomen[0].canonical().array[:, 8::3, 8::3][:, :80, :80].clip(*MODEL.window)
    whole = stages.probabilities(network, stage, image.astype(np.float32), MODEL.window)
    monkeypatch.setattr(stages, "_FEATURES_AT_ONCE", 1)
    parts = stages.probabilities(network, stage, image.astype(np.float32), MODEL.window)
    assert np.allclose(parts, whole, atol=1e-3)


def test_an_unknown_device_is_refused():
    with pytest.raises(RenalError, match="auto, cpu, cuda"):
        resolve_device("tpu")


def test_weights_are_small_and_only_safetensors_is_loaded(tmp_path):
    assert shipped_path(MODEL).stat().st_size < 10_000_000
    torch.save({}, tmp_path / "model.pt")
    with pytest.raises(UnreadableError, match="cannot read the weights"):
        load_weights(MODEL, tmp_path / "model.pt")


def test_threads_that_first_use_their_networks_at_once_do_not_deadlock():
    """In a new process, since OpenVINO sets itself up only once."""
    program = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from renal_core.models import CT_KIDNEY_TUMOR as MODEL
from renal_core.weights import load_weights, shipped_path
from renal_infers.runtime import load_network

design = MODEL.finder.architecture
arrays = load_weights(MODEL, shipped_path(MODEL)).stages["finder"]
networks = [load_network(design, arrays, "cpu") for _ in range(4)]
together, slices = threading.Barrier(4), np.zeros((1, design.inputs, 8, 8), np.float32)

def first_use(network):
    together.wait()
    return network(slices).shape

sys.setswitchinterval(1e-6)
print(set(ThreadPoolExecutor(4).map(first_use, networks)))
"""
    shapes = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120)
    assert shapes == "{(1, 2, 8, 8)}\n"
