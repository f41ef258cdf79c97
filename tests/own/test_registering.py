"""What is refused before any of a model's code runs, and what is stored."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.orientations import aff2axcodes

import renal
from renal import registering
from renal_core import own_models
from renal_core.errors import RenalError, UnavailableError, UnreadableError
from renal_infers.own import process
from renal_infers.own.folders import examine
from renal_infers.own.segmenter import OwnSegmenter, oriented
from tests.support import own
from tests.support.command import run_renal
from tests.support.modalities import case
from tests.support.volumes import reordered, voxel_orders


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RENAL_OWN_MODELS", str(tmp_path / "home"))
    return tmp_path / "home"


def results(
    root, configuration="3d_fullres", folds=(0,), reader="NibabelIOWithReorient", **dataset
):
    folder = root / "Dataset220" / f"nnUNetTrainer__nnUNetPlans__{configuration}"
    for fold in folds:
        (folder / f"fold_{fold}").mkdir(parents=True)
        (folder / f"fold_{fold}" / "checkpoint_final.pth").write_bytes(b"cut short")
    configurations = {
        "3d_fullres": {},
        "3d_cascade_fullres": {"inherits_from": "3d_fullres", "previous_stage": "3d_lowres"},
        "mine": {"inherits_from": "3d_cascade_fullres"},
    }
    plans = {"configurations": configurations, "image_reader_writer": reader}
    dataset = {"channel_names": {"0": "CT"}, "labels": {"background": 0, "kidney": 1}} | dataset
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    return folder


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({"configuration": "3d_cascade_fullres"}, [], "cascade"),
        ({"configuration": "mine"}, [], "cascade"),
        ({"channel_names": {"0": "CT", "1": "PET"}}, [], "2 input channels (CT, PET)"),
        ({"channel_names": {"0": "zscore"}}, [], "--modality"),
        ({}, ["--modality", "US"], "CT or MR"),
        ({"reader": "NaturalImage2DIO"}, [], "pictures"),
        ({"reader": "SimpleITKIO"}, [], "--orientation"),
        ({"reader": "NibabelIO"}, ["--orientation", "RLS"], "neither a scan's file nor"),
        ({}, ["--fold", "3"], "no fold 3"),
        ({}, ["--checkpoint", "../../x"], "there are: checkpoint_final.pth"),
        ({"labels": {"background": 0, "kidney": 1, "mass": 2}}, [], "--map"),
        ({"labels": {"background": 0, "kidney": 1, "tumor": 1}}, [], "a value of its own"),
        ({"labels": {"background": 0, "kidney": [1, 2], "tumor": 2}}, [], "regions_class_order"),
        ({"labels": []}, [], "not complete"),
    ],
)
def test_an_nnunet_that_cannot_be_used_safely_is_refused(
    tmp_path, home, capsys, options, arguments, cause
):
    status, _, err = run_renal(
        capsys, "models", "add", "x", results(tmp_path, **options), *arguments
    )
    assert (status, cause in err, home.exists()) == (1, True, False), err


@pytest.mark.parametrize("name", ["ct_kidney_tumor", "auto", "x_clicks", "../x", "pas_biopsy_0um"])
def test_a_name_that_is_taken_or_odd_is_refused(tmp_path, name):
    with pytest.raises(RenalError, match="cannot be its name"):
        registering.described(name, examine(results(tmp_path)))


def test_other_folders_are_refused(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "plans.pkl").touch()
    both = results(tmp_path).parent
    results(tmp_path, "2d")
    for folder, cause in {
        tmp_path / "old": "nnU-Net v1",
        tmp_path / "old" / "plans.pkl": "not a folder",
        both: "several models",
        both / "nnUNetTrainer__nnUNetPlans__2d" / "fold_0": "neither an nnU-Net",
        own.write_bundle(tmp_path / "phases", inputs=3): "3 input channels",
    }.items():
        with pytest.raises(RenalError, match=cause):
            examine(folder)


@pytest.mark.parametrize(
    ("folds", "asked", "used"),
    [((0, 1, "all"), [], ["0", "1"]), (("all",), [], ["all"]), ((0, "all"), ["all"], ["all"])],
)
def test_folds_are_chosen_as_nnunet_chooses(tmp_path, folds, asked, used):
    files = examine(results(tmp_path, folds=folds), folds=asked).files
    assert [path.parent.name for path in files[2:]] == [f"fold_{fold}" for fold in used]


def test_a_missing_extra_is_named(tmp_path, home, capsys, monkeypatch):
    monkeypatch.setattr(process, "find_spec", lambda _: None)
    status, _, err = run_renal(capsys, "models", "add", "x", results(tmp_path))
    assert (status, home.exists()) == (1, False)
    assert 'pip install ".[nnunet]"' in err


def test_a_model_that_fails_its_trial_leaves_nothing(tmp_path, home):
    found = examine(results(tmp_path))
    found.files.clear()
    with pytest.raises(UnavailableError, match=r"x: its files in .* are gone"):
        registering.add(registering.described("x", found), found)
    assert own_models.registered() == {} and not list(home.glob("x.*"))


def test_the_version_follows_the_files_and_the_mapping(tmp_path):
    found = examine(results(tmp_path, labels={"background": 0, "kidney": 1, "tumor": 2}))
    versions = [registering.described("x", found, mapping=x).version for x in ([], ["2=cyst"])]
    (found.folder / found.files[-1]).write_bytes(b"other weights")
    assert len({*versions, registering.described("x", found).version}) == 3


def test_a_later_or_damaged_registration_is_refused(home):
    home.mkdir()
    for text, cause in (('{"format_version": 2}', "later release"), ('{"form', "damaged")):
        (home / "models.json").write_text(text)
        with pytest.raises(UnreadableError, match=cause):
            own_models.registered()


def test_an_mr_model_gets_sides_and_no_invented_liver(tmp_path, monkeypatch):
    found = examine(results(tmp_path, channel_names={"0": "T2w MRI"}))
    own_models.register(registering.described("mine", found))
    scan, truth = case("mr")
    kidneys = np.isin(truth.array, (1, 2))
    monkeypatch.setattr(OwnSegmenter, "draw", lambda *_: truth.with_array(kidneys.astype(np.uint8)))
    result = renal.segment(scan, model="mine")
    assert np.array_equal(result.label.array, truth.array * kidneys)
    assert (result.measurements["liver"], result.measurements["not_drawn"]) == (None, ["liver"])
    with pytest.raises(RenalError, match="mine takes MR"):
        renal.segment(case("ct")[0], model="mine")


@given(voxel_orders, st.sampled_from(["RAS", "LPS", "IPL", "ASR"]))
def test_a_model_sees_one_voxel_order_whatever_the_files(order, code):
    scan = case("ct")[0].sparse(8)
    view = oriented(reordered(scan, *order), code)
    assert "".join(aff2axcodes(view.affine)) == code
    assert np.array_equal(view.array, oriented(scan, code).array)
