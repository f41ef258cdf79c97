"""The command line and the Python API on all four modalities."""

import json

import numpy as np
import pytest
from PIL import Image

import renal
from renal.scans import BY_MODALITY
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import write_volume
from renal_core.pictures import frames_of
from tests.support.command import run_renal
from tests.support.dicom import write_files
from tests.support.modalities import MODALITY_OF, case, mixed_folder, write_case
from tests.support.slides import write_slide


def figures(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def test_each_file_of_a_folder_reaches_its_own_model(tmp_path, capsys):
    folder, out = mixed_folder(tmp_path / "in"), tmp_path / "out"
    write_slide(folder / "slide.svs", frames_of(case("tile")[0])[0], shrinks=(1, 4))
    status, _, errors = run_renal(capsys, "segment", folder, "-o", out, "--um-per-px", 1)
    assert (status, errors) == (0, "")
    for name, modality in (MODALITY_OF | {"slide": "SM"}).items():
        assert figures(out, name)["model"] == BY_MODALITY[modality].name
    labels = {"ct.nii.gz", "mr.nii.gz", "frame.png", "tile.png", "slide.tif"}
    assert labels <= {path.name for path in out.iterdir()}
    assert np.shape(Image.open(out / "frame.png")) == (240, 320)
    assert figures(out, "frame")["mm_per_px"] is None
    assert renal.measure(out / "mr.nii.gz")["liver"]["volume_ml"] == pytest.approx(
        figures(out, "mr")["liver"]["volume_ml"]
    )


def test_a_picture_is_not_written_over_by_its_label(tmp_path, capsys):
    before = (path := write_case(tmp_path / "frame.png", "frame")).read_bytes()
    status, _, errors = run_renal(capsys, "segment", path, "-o", tmp_path, "--overwrite")
    assert status == 1 and "would replace the scan" in errors and path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("mr", "ct_kidney_tumor"),
        ("ct", "mr_kidney_liver"),
        ("ct", "us_kidney"),
        ("mr", "pas_biopsy"),
        ("frame", "mr_kidney_liver"),
        ("frame", "pas_biopsy"),
        ("tile", "us_kidney"),
    ],
)
def test_a_model_refuses_another_modality(name, model):
    with pytest.raises(renal.RenalError, match=f"{model} takes"):
        renal.segment(case(name)[0], model=model, um_per_px=1)


def test_a_picture_saved_as_a_volume_with_unit_pixels_has_no_millimetres():
    saved = renal.Volume(case("frame")[0].array, np.eye(4))
    assert renal.segment(saved).measurements["mm_per_px"] is None
    assert renal.segment(saved, mm_per_px=1).measurements["mm_per_px"] == [1, 1]


def test_a_tile_of_unknown_scale_is_refused():
    with pytest.raises(renal.RenalError, match=r"um.per.px"):
        renal.segment(case("tile")[0], mm_per_px=0.3)


def test_age_and_height_come_from_options_then_the_table_then_dicom(tmp_path, capsys):
    scan = renal.Volume(case("mr")[0].array, case("mr")[0].affine, "MR")
    write_files(ct_series(scan, "p7", PatientAge="061Y", PatientSize="1.8"), tmp_path / "visit")
    (tmp_path / "table.csv").write_text("id,height\np7,160\n")
    found = renal.segment(tmp_path / "visit", age=30).measurements
    assert (found["age_years"], found["height_m"]) == (30, 1.8)
    options = "--patients", tmp_path / "table.csv", "--dicom"
    assert run_renal(capsys, "segment", tmp_path / "visit", "-o", tmp_path, *options)[0] == 0
    found = figures(tmp_path, "visit")
    assert (found["age_years"], found["height_m"]) == (61, 1.6) and found["mayo_class"]
    assert renal.measure(tmp_path / "visit.seg.dcm")["liver"]


def test_train_finds_its_model_by_the_labels_and_leaves_the_liver_alone(tmp_path, capsys):
    truth = case("mr")[1]
    for name in ("a", "b"):
        write_case(tmp_path / f"{name}.nii.gz", "mr")
        kidneys = truth.with_array((truth.array % 3 > 0).astype(np.uint8))
        write_volume(kidneys, tmp_path / f"labels/final/{name}.nii.gz")
    status, said, errors = run_renal(capsys, "train", "--studies", tmp_path, "--steps", 2)
    assert status == 0 and "mr_kidney_liver" in said
    assert errors == (
        "Retraining mr_kidney_liver on 2 labels of 2 patients. "
        "Every fourth patient is kept for validation, which needs 4.\n"
    )
    (event,) = figures(tmp_path / ".renal/models/mr_kidney_liver", "registry")["history"]
    assert list(event["dice"]) == ["kidneys"] and event["outcome"] == "waiting"
    assert event["version"] in run_renal(capsys, "models", "history", "--studies", tmp_path)[1]
