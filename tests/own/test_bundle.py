"""A MONAI bundle, and what holds for any registered model."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import renal
from renal import api, registering
from renal_core import own_models
from renal_core.errors import RenalError, TooLargeError
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.measurements.change import visit_change
from renal_infers.own.folders import examine
from renal_infers.own.segmenter import OwnSegmenter, oriented
from tests.support import own
from tests.support.command import run_renal
from tests.support.server import ROOT, wait_for
from tests.support.volumes import reordered

ORDERS = [((0, 1, 2), (1, 1, 1)), ((2, 0, 1), (-1, 1, -1))]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    root = tmp_path_factory.mktemp("bundle")
    with own.own_home(root / "models"):
        found = examine(own.write_bundle(root / "bundle"))
        registering.add(registering.described("halves", found), found, device="cpu")
        yield found.folder
        own.process_of("halves").close()


@pytest.fixture
def scripts(monkeypatch):
    """For a bundle that runs in the test's own process."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for name in ("scripts", "scripts.halves"):
        sys.modules.pop(name, None)


def _bundles_own_label(bundle, scan_path, output):
    """By the bundle's evaluator, which loads the weights and saves the label."""
    from monai.bundle import ConfigParser

    sys.path.insert(0, str(bundle))
    config = ConfigParser.load_config_file(bundle / "configs" / "inference.json")
    config |= {"bundle_root": str(bundle), "output_dir": str(output), "datalist": [str(scan_path)]}
    ConfigParser(config | {"device": "$torch.device('cpu')"}).get_parsed_content("evaluator").run()
    return np.array([0, 0, 1, 2])[read_volume(next(output.iterdir())).array.astype(int)]


@pytest.mark.parametrize("order", ORDERS)
def test_the_label_is_the_bundles_own_with_its_sides(bundle, scripts, tmp_path, order):
    scan, truth = (reordered(x, *order) for x in own.small_phantom(1))
    write_volume(scan, path := tmp_path / "scan.nii.gz")
    result = renal.segment(path, model="halves", device="cpu")
    assert np.array_equal(result.label.array, _bundles_own_label(bundle, path, tmp_path / "own"))
    for side in (1, 2):
        assert np.mean(result.label.array[truth.array == side] == side) > 0.3
    assert not (own_models.any_model("halves").folder / "eval").exists()


@pytest.mark.parametrize("options", [{"one_hot": True}, {"invert": False}])
def test_masks_and_labels_on_the_networks_grid_are_brought_back(bundle, scripts, tmp_path, options):
    from renal_infers.own.bundle import Bundle

    scan = oriented(own.small_phantom(1)[0], "RAS")
    expected = renal.segment(scan, model="halves", device="cpu").label.array
    label = Bundle(own.write_bundle(tmp_path, **options), [0, 0, 1, 2], "cpu")(scan)
    agreeing = np.mean((label == expected)[(label > 0) | (expected > 0)])
    assert agreeing == 1 if "one_hot" in options else agreeing > 0.7


@pytest.mark.parametrize(
    ("classes", "flagged"),
    [(("kidney_left", "kidney_right"), True), (("kidney", "kidney"), False)],
)
def test_the_anatomy_gives_sides_that_are_swapped_or_missing(
    bundle, monkeypatch, tmp_path, classes, flagged
):
    scan = own.small_phantom(1)[0]
    expected = renal.segment(scan, model="halves", device="cpu").label
    model = replace(own_models.any_model("halves"), classes=("background", "background", *classes))
    segmenter, values = OwnSegmenter(model), np.uint8([0, 2 if flagged else 1, 1])
    monkeypatch.setattr(segmenter, "draw", lambda _: expected.with_array(values[expected.array]))
    result = api.result_of(segmenter(scan), segmenter)
    assert np.array_equal(result.label.array, expected.array)
    for figures in (result.measurements, renal.measure(result.save(tmp_path, "label"))):
        assert ("sides_corrected" in [flag["code"] for flag in figures["flags"]]) == flagged


def test_what_it_cannot_draw_is_null_everywhere(bundle, tmp_path, capsys):
    studies = own.write_study(tmp_path / "studies", {f"s{n}": own.small_phantom(n) for n in (1, 2)})
    results = tmp_path / "results"
    status, out, _ = run_renal(
        capsys, "segment", *studies.glob("*.gz"), "-o", results, "--model", "halves"
    )
    assert status == 0 and "Right" in out and "Tumour" not in out
    written = json.loads((results / "s1.json").read_text())
    for figures in (written, renal.measure(results / "s1.nii.gz")):
        left = figures["kidneys"]["left"]
        assert left["volume_ml"] > 0
        assert [left[x] for x in ("tumor_volume_ml", "tumor_fraction", "cyst_volume_ml")] == [
            None
        ] * 3
        assert figures["not_drawn"] == ["tumor", "cyst"]

    truth = renal.measure(studies / "labels/final/s1.nii.gz")
    assert truth["lesions"] and visit_change(truth, written, 100)["lesions"] == []
    compared = json.loads(
        run_renal(capsys, "evaluate", results, studies, "--json", "--include-truncated")[1]
    )
    assert "tumor" not in compared["regions"] and compared["detection"] == []
    assert compared["agreement"].keys() & {"tumor_volume_ml", "kidney_volume_ml"} == {
        "kidney_volume_ml"
    }
    assert compared["cases"][0]["predicted"]["kidneys"]["left"]["tumor_volume_ml"] is None

    assert run_renal(capsys, "report", results / "s1.nii.gz")[0] == 0
    page = (results / "s1.html").read_text()
    assert "The model halves" in page and "without a class for tumours or cysts" in page
    assert "Tumour, mL" not in page


def test_it_is_listed_made_the_default_and_removed(bundle, tmp_path, capsys):
    scan, model = own.small_phantom(1)[0], own_models.any_model("halves")
    status, _, err = run_renal(capsys, "models", "add", "halves", bundle)
    assert status == 1 and "--overwrite" in err
    run_renal(capsys, "models", "default", "halves")
    assert renal.segment(scan).measurements["model_version"] == model.version
    assert "halves" in next(
        x for x in run_renal(capsys, "models", "list")[1].splitlines() if "CT" in x and "yes" in x
    )
    for command in ("train", "models history"):
        status, _, err = run_renal(
            capsys,
            *command.split(),
            "--studies",
            tmp_path,
            "--workspace",
            tmp_path,
            "--model",
            "halves",
        )
        assert status == 1 and "does not retrain" in err

    assert run_renal(capsys, "models", "remove", "halves")[0] == 0
    assert not model.folder.exists()
    assert renal.segment(scan).measurements["model"] == "ct_kidney_tumor"
    with pytest.raises(RenalError, match="unknown model 'halves'"):
        renal.segment(scan, model="halves")
    status, out, _ = run_renal(capsys, "models", "add", "halves", bundle)
    assert status == 0 and "Left out (1): spleen" in out
    assert own_models.any_model("halves") == model


def test_the_stock_apps_python_methods_work(bundle, tmp_path):
    from renal.main import RenalApp

    studies = own.write_study(tmp_path / "studies", {"one": (own.small_phantom(1)[0], None)})
    app = RenalApp(str(ROOT / "apps" / "renal"), str(studies), {"model": "halves"})
    try:
        assert next(iter(app.info()["models"])) == "halves"
        expected = renal.segment(studies / "one.nii.gz", model="halves").label.array
        for image in ("one", str(studies / "one.nii.gz")):
            reply = app.infer({"model": "halves", "image": image})
            assert np.array_equal(read_volume(Path(reply["file"])).array, expected)
        assert app.scoring({"method": "uncertainty"}) == {"scored": 1}
        drafts = app.batch_infer({"model": "ct_kidney_tumor", "label_tag": "ours"})
        assert drafts["one"]["params"]["model"] == "ct_kidney_tumor"
        assert app.next_sample({"strategy": "random"})["uncertainty"] is None
        assert app.train({"model": "ct_kidney_tumor"})["outcome"] == "unchanged"
    finally:
        app.site.stop()


def test_running_out_of_memory_is_a_refusal_and_leaves_no_files(bundle):
    scan = own.small_phantom(1)[0]
    renal.segment(scan, model="halves", device="cpu")
    worker = psutil.Process(own.process_of("halves")._child._process.pid)
    scratch = Path(worker.cwd())
    assert scratch.parent == Path(tempfile.gettempdir()).resolve()

    soft, hard = worker.rlimit(psutil.RLIMIT_DATA)
    assert 0 < soft < psutil.virtual_memory().total
    worker.rlimit(psutil.RLIMIT_DATA, (worker.memory_info().data + (100 << 20), hard))
    vast = replace(scan, affine=scan.affine @ np.diag([4.6, 7.6, 16, 1]))
    with pytest.raises(TooLargeError, match=r"halves: it needs more than .* GB"):
        renal.segment(vast, model="halves", device="cpu")
    assert renal.segment(scan, model="halves").label.array.any()
    assert not list(scratch.rglob("*.nii"))

    own.process_of("halves").close()
    assert not scratch.exists() and not worker.is_running()


def test_a_worker_whose_parent_is_killed_clears_up(tmp_path):
    code = (
        "from renal_infers.own.process import _Child; import time;"
        "child = _Child('any', 'cpu'); print(flush=True); time.sleep(300)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE
    ) as parent:
        parent.stdout.readline()
        assert list(tmp_path.iterdir())
        parent.send_signal(signal.SIGKILL)
    wait_for(lambda: not list(tmp_path.iterdir()))


def test_a_model_cannot_use_the_network():
    code = (
        "import socket, sys; from renal_infers.own.worker import refuse_network;"
        "ours = socket.create_server(('127.0.0.1', 0)); sys.addaudithook(refuse_network);"
        "socket.socket().connect(ours.getsockname())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "may not use the network" in done.stderr
