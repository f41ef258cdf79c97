"""From our export, through real nnU-Net's training, to a model that serves."""

import csv
import json
from io import BytesIO

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import renal
from renal import api, exporting, registering
from renal.settings import Settings
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.own_models import any_model
from renal_infers.own.folders import examine
from renal_infers.own.segmenter import oriented
from tests.support import own
from tests.support.command import run_renal
from tests.support.modalities import case
from tests.support.server import serving
from tests.support.volumes import reordered

DATASET = "Dataset501_Kidneys"
ORDERS = [((0, 1, 2), (1, 1, 1)), ((2, 0, 1), (-1, 1, -1)), ((1, 0, 2), (1, -1, 1))]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The results folder of a model that is registered under this name."""
    root = tmp_path_factory.mktemp("nnunet")
    cases = {
        f"Doe_{n}": tuple(reordered(x, *ORDERS[n % 3]) for x in own.small_phantom(n))
        for n in range(4)
    }
    studies = own.write_study(root / "studies", cases)
    exporting.export(Settings.given(studies=str(studies)), root / "raw" / DATASET)
    dataset = json.loads((root / "raw" / DATASET / "dataset.json").read_text())
    with own.own_home(root / "models"):
        with own.nnunet_at(root):
            plans = own.planned(501)
            folder = own.trained(501, plans, dataset, iterations=50)
        found = examine(folder.parent)
        registering.add(registering.described("tiny", found), found, device="cpu")
        yield folder
        own.process_of("tiny").close()


def test_nnunet_validates_on_our_validation_patient(tiny):
    log = next(tiny.glob("fold_0/training_log*")).read_text()
    assert "Using splits from existing split file" in log
    assert "3 training and 1 validation cases" in log
    assert any_model("tiny").not_drawn == ["cyst"]


@pytest.mark.parametrize("order", ORDERS[:2])
def test_the_label_is_nnunets_own_in_any_voxel_order(tiny, tmp_path, order):
    scan, truth = (reordered(x, *order) for x in own.small_phantom(9))
    write_volume(scan, path := tmp_path / "scan.nii.gz")
    theirs = read_volume(own.nnunets_own_label(tiny, path, tmp_path / "theirs", [0])).array
    assert np.mean(theirs[truth.array > 0] > 0) > 0.3

    drawn = api.load_own(any_model("tiny"), "cpu").draw(read_volume(path))
    assert np.array_equal(drawn.array, theirs)

    result = renal.segment(path, model="tiny", device="cpu")
    label, flags = result.label.array, [flag["code"] for flag in result.measurements["flags"]]
    assert np.array_equal(np.where(label == 2, 1, label), np.where(theirs == 2, 1, theirs))
    assert np.array_equal(label, theirs) != ("sides_corrected" in flags)
    both = np.isin(label, (1, 2)) & np.isin(truth.array, (1, 2))
    assert np.mean(label[both] == truth.array[both]) > 0.95


def _untrained(tiny, folder, configuration, folds, labels, reader, trainer):
    """A results folder with random weights, which draw our classes somewhere."""
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    dataset = json.loads((tiny / "dataset.json").read_text()) | labels
    plans = json.loads((tiny / "plans.json").read_text()) | {"image_reader_writer": reader}
    plans |= {"transpose_forward": [1, 2, 0], "transpose_backward": [2, 0, 1]}
    own_plan = plans["configurations"][configuration]
    own_plan["spacing"] = [7.0, 8.0, 9.0][-len(own_plan["spacing"]) :]
    manager = PlansManager(plans)
    for fold in folds:
        torch.manual_seed(len(str(fold)) + (fold == 1))
        network = nnUNetTrainer.build_network_architecture(
            manager, manager.get_configuration(configuration), 1,
            manager.get_label_manager(dataset).num_segmentation_heads, False,
        )  # fmt: skip
        if labels is MANY:
            network.decoder.seg_layers[-1].weight.data[[2, 3, 23]] *= 3
        (folder / f"fold_{fold}").mkdir(parents=True)
        checkpoint = {
            "network_weights": network.state_dict(),
            "trainer_name": trainer,
            "init_args": {"configuration": configuration},
            "inference_allowed_mirroring_axes": (1,),
        }
        torch.save(checkpoint, folder / f"fold_{fold}" / "checkpoint_final.pth")
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    return folder


KITS = {
    "labels": {"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumor": 2},
    "regions_class_order": [1, 3, 2],
}
MANY = {
    "labels": {f"organ_{n}": n for n in range(1, 118) if n not in (2, 3, 23)}
    | {"background": 0, "kidney_right": 2, "kidney_left": 3, "kidney_cyst_left": 23}
}


@pytest.mark.parametrize(
    ("configuration", "folds", "labels", "reader", "values"),
    [
        ("3d_fullres", [0, 1], KITS, "NibabelIOWithReorient", {1: 1, 2: 3, 3: 4}),
        ("3d_fullres", ["all"], MANY, "SimpleITKIO", {2: 1, 3: 2, 23: 4}),
        ("2d", [0], KITS, "SimpleITKIOWithReorient", {1: 1, 2: 3, 3: 4}),
    ],
)
def test_other_kinds_of_nnunet_give_their_own_label_too(
    tiny, tmp_path, configuration, folds, labels, reader, values
):
    from renal_infers.own.nnunet import NnUnet

    theirs, ours = (
        _untrained(tiny, tmp_path / trainer, configuration, folds, labels, reader, trainer)
        for trainer in ("nnUNetTrainer", "nnUNetTrainer_NotInstalled")
    )
    as_trained = reordered(own.small_phantom(9, shape=(40, 24, 14))[0], *ORDERS[1])
    write_volume(as_trained, path := tmp_path / "scan.nii.gz")
    expected = read_volume(own.nnunets_own_label(theirs, path, tmp_path / "label", folds))
    expected = expected.with_array(np.vectorize(lambda x: values.get(x, 0))(expected.array))
    assert expected.array.any()

    model = registering.described("other", examine(ours), orientation=str(path))
    table = [(model.labels | {"kidney": 1}).get(name, 0) for name in model.classes]
    scan = oriented(reordered(as_trained, *ORDERS[2]), model.orientation)
    label = NnUnet(ours, table, "cpu", mirroring=True)(scan)
    assert np.array_equal(label, oriented(expected, model.orientation).array)


@given(st.integers(0, 1000), st.tuples(*[st.integers(1, 9)] * 3))
def test_classes_that_are_passed_over_could_not_have_won(seed, shape):
    from renal_infers.own.nnunet import contenders

    rng, table = np.random.default_rng(seed), [0, 0, 1, 0, 2, *[0] * 15]
    places = np.stack(np.indices(shape), axis=-1)
    logits = [-np.linalg.norm(places - rng.uniform(0, 9, 3), axis=-1) for _ in table]
    logits = torch.tensor(np.array(logits) + rng.normal(0, 0.2, (len(table), *shape)))

    def winners(planes):
        fine = torch.nn.functional.interpolate(planes[None], scale_factor=2.5, mode="trilinear")
        return fine[0].argmax(0).numpy()

    values, planes = zip(*contenders(logits, table), strict=True)
    assert np.array_equal(
        np.array(values)[winners(torch.stack(planes))], np.array(table)[winners(logits)]
    )


def test_commands_segment_with_it_and_compare_it_with_ours(tiny, tmp_path, capsys):
    scans = own.write_study(
        tmp_path / "scans", {f"s{n}": (own.small_phantom(n)[0], None) for n in (0, 1)}
    )
    for model in ("tiny", "ct_kidney_tumor"):
        status, _, err = run_renal(
            capsys, "segment", scans, "-o", tmp_path / model, "--model", model
        )
        assert (status, err) == (0, "")
    figures = json.loads((tmp_path / "tiny" / "s0.json").read_text())
    assert (figures["model"], figures["model_version"]) == ("tiny", any_model("tiny").version)
    assert figures["uncertainty"] is None

    sides = tmp_path / "tiny", tmp_path / "ct_kidney_tumor"
    status, out, _ = run_renal(capsys, "evaluate", *sides, "--json")
    compared = json.loads(out)
    assert (status, len(compared["cases"])) == (0, 2)
    assert compared["regions"]["kidney_and_masses"]["dice"]["mean"] > 0.2
    assert "cyst" not in {row["kind"] for row in compared["detection"]}

    table = tmp_path / "cohort.csv"
    assert run_renal(capsys, "cohort", scans, "-o", table, "--model", "tiny")[0] == 0
    rows = list(csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines()))
    assert [(x["made_by"], x["cyst_count"], x["uncertainty"]) for x in rows] == [
        ("tiny", "", "")
    ] * 2
    assert float(rows[0]["total_kidney_volume_ml"]) == figures["total_kidney_volume_ml"]


def test_the_server_drafts_with_it_once_it_is_the_default(tiny, tmp_path, capsys):
    scan = own.small_phantom(9)[0]
    studies = own.write_study(tmp_path / "studies", {"new": (scan, None)})
    expected = renal.segment(studies / "new.nii.gz", model="tiny", device="cpu")
    with serving(studies) as server:
        http = server.http
        assert list(http.get("/info/").json()["models"]).index("tiny") > 0
        assert run_renal(capsys, "models", "default", "tiny")[0] == 0
        try:
            info = http.get("/info/").json()
            assert next(iter(info["models"])) == "tiny"
            assert info["models"]["tiny"]["labels"] == info["models"]["ct_kidney_tumor"]["labels"]
            assert "tiny" not in info["trainers"]

            assert http.post("/scoring/?run_sync=true").json() == {"scored": 1}
            assert http.get("/").status_code == 200
            thumbnail = Image.open(BytesIO(http.get("/worklist/thumbnail?image=new").content))
            assert np.asarray(thumbnail).std() > 10
            served = http.post("/activelearning/random").json()
            assert (served["id"], served["uncertainty"]) == ("new", None)
            reply = http.post("/infer/tiny?image=new&output=image")
            (tmp_path / "reply.nii.gz").write_bytes(reply.content)
            assert np.array_equal(
                read_volume(tmp_path / "reply.nii.gz").array, expected.label.array
            )
            assert http.post("/infer/auto?image=new&output=json").json()["model"] == "tiny"

            for figures in (
                http.get("/report/measurements?image=new").json(),
                http.post("/infer/measure?image=new").json(),
            ):
                assert figures["kidneys"] == expected.measurements["kidneys"]
                assert figures["kidneys"]["left"]["cyst_volume_ml"] is None
            report = http.get("/report?image=new").text
            assert "The model tiny" in report and "without a class for cysts" in report

            for route in ("infer/tiny_clicks", "infer/uncertainty", "train/tiny"):
                refusal = http.post(f"/{route}?image=new")
                assert (refusal.status_code, "registered" in refusal.text) == (400, True)
            corrected = http.post("/infer/auto_clicks?image=new&output=json")
            assert corrected.json()["model"] == "ct_kidney_tumor"
        finally:
            run_renal(capsys, "models", "default", "ct_kidney_tumor")
        assert http.post("/infer/auto?image=new&output=json").json()["model"] == "ct_kidney_tumor"


@pytest.mark.parametrize(("name", "channels"), [("frame", 1), ("tile", 3)])
def test_nnunet_accepts_exported_pictures_as_2d(tmp_path, name, channels):
    from renal.store.datastore import open_datastore
    from tests.support.modalities import write_case

    for number in (1, 2):
        write_case(tmp_path / "studies" / f"subject{number}.png", name)
    settings = Settings.given(studies=str(tmp_path / "studies"), um_per_px=2.0)
    store = open_datastore(settings)
    store.sync()
    for scan in store.scans():
        label = store.read_scan(scan).with_array(case(name)[1].array)
        store.save_label(scan, label, tag="final", author="reader1", info={})
    exporting.export(settings, tmp_path / "raw" / DATASET)
    assert len(list(tmp_path.glob("raw/*/imagesTr/*"))) == 2 * channels
    with own.nnunet_at(tmp_path):
        assert list(own.planned(501)["configurations"]) == ["2d"]
