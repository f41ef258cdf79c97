import json

import numpy as np
import pytest
from pytest import approx

from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal_core.formats.volumes import write_volume
from renal_core.labels import Ct
from tests.support import shapes
from tests.support.browser import browsing
from tests.support.command import run_renal
from tests.support.shapes import blank, kidney

TUMOR = (Ct.tumor, (98, 0, 20), 15)
AS_KITS, AS_BTCV = np.array([[0, 1, 1, 2, 3], [0, 2, 3, 2, 2]], np.uint8)
COARSE = {"spacing": (2, 2, 3)}


def pair(*lesions, **options):
    return shapes.pair(*lesions, **options, **COARSE)


def write(folder, coding=None, **labels):
    for name, label in labels.items():
        voxels = label.array if coding is None else coding[label.array]
        write_volume(label.with_array(voxels), folder / f"{name}.nii.gz")
    return folder


def evaluated(capsys, *arguments, status=0):
    code, text, error = run_renal(capsys, "evaluate", *arguments, "--json")
    assert code == status, error
    return json.loads(text)


def test_a_models_folder_against_a_study_folder_in_another_coding(tmp_path, capsys):
    scales = {"a": 0.9, "b": 1.0, "c": 1.1}
    small, false = (Ct.tumor, (-98, 0, -20), 7), (Ct.tumor, (-95, 0, 35), 4)
    ours = write(
        tmp_path / "out", **{k: pair(TUMOR, false, scale=1.02 * s) for k, s in scales.items()}
    )
    (ours / "a.json").write_text("{}")
    truth = {name: pair(TUMOR, small, scale=scale) for name, scale in scales.items()}
    truth["b"] = truth["b"].crop((slice(None, None, -1), slice(2, None), slice(None)))
    write(tmp_path / "study" / "labels" / "final", AS_KITS, **truth)

    result = evaluated(
        capsys, ours, tmp_path / "study", "--reference-labels", "kits", "-o", tmp_path
    )
    volumes = result["agreement"]["kidney_volume_ml"]
    assert result["regions"]["kidney_left"]["dice"]["mean"] == approx(2 / (1 + 1.02**3), abs=0.01)
    assert (volumes["n"], volumes["bland_altman_percent"]["bias"]) == approx((6, 6.7), abs=0.7)
    assert volumes["icc_3_1"]["value"] > volumes["icc_2_1"]["value"] > 0.9
    fields = "diameter_mm", "found", "missed", "false"
    assert [[row[name] for name in fields] for row in result["detection"]] == [
        ["under 10", 0, 0, 3], ["10–20", 0, 3, 0], ["20–40", 3, 0, 0], ["all", 3, 3, 3],
    ]  # fmt: skip
    assert json.loads((tmp_path / "evaluation.json").read_text()) == result
    with browsing() as browser:
        browser.page.goto((tmp_path / "evaluation.html").as_uri())
        widths = browser.page.eval_on_selector_all("img", "all => all.map(x => x.naturalWidth)")
        assert len(widths) >= 8 and all(widths)
        assert f"{volumes['icc_2_1']['value']:.3f}" in browser.page.inner_text("body")
        assert (browser.outside, browser.errors) == ([], [])


def test_every_odd_case_is_listed(tmp_path, capsys):
    cut, empty = kidney(kidney(blank(**COARSE), centre=(70, 0, 60)), "left"), blank(**COARSE)
    ours = write(tmp_path / "a", extra=pair(), empty=empty, cut=cut, grid=shapes.pair(), bad=pair())
    theirs = write(tmp_path / "b", lost=pair(), empty=pair(), cut=cut, grid=pair())
    (theirs / "bad.nii.gz").write_bytes(b"not a label")
    result = evaluated(capsys, ours, theirs, "-o", tmp_path, status=1)
    failed = {each["id"]: each["error"] for each in result["listed"].pop("failed")}
    assert failed["bad"].startswith("reference: ") and "not on one grid" in failed["grid"]
    assert {reason: names for reason, names in result["listed"].items() if names} == {
        "only_predicted": ["extra"],
        "only_reference": ["lost"],
        "empty_predicted": ["empty"],
        "kidney_only_reference": ["empty right", "empty left"],
        "truncated": ["cut right"],
    }
    assert result["regions"]["kidney_and_masses"]["dice"]["mean"] == 0.5
    assert result["regions"]["tumor"]["dice"]["mean"] == 1
    assert result["regions"]["tumor"]["dice_where_present"]["n"] == 0
    assert [pair[0] for pair in result["agreement"]["kidney_volume_ml"]["pairs"]] == ["cut left"]
    assert "lost" in (tmp_path / "evaluation.html").read_text()
    everything = evaluated(capsys, ours, theirs, "--include-truncated", status=1)
    assert everything["agreement"]["kidney_volume_ml"]["n"] == 2
    assert (
        "Without a prediction, so left out (1): lost"
        in run_renal(capsys, "evaluate", ours, theirs)[1]
    )


def test_against_a_coding_without_lesions_they_count_as_kidney(tmp_path, capsys):
    ours, theirs = (
        write(tmp_path / "a", x=pair(TUMOR)),
        write(tmp_path / "b", AS_BTCV, x=pair(TUMOR)),
    )
    result = evaluated(capsys, ours, theirs, "--reference-labels", "btcv")
    assert {name: x["dice"]["mean"] for name, x in result["regions"].items()} == {
        "kidney_right": 1, "kidney_left": 1, "kidney_and_masses": 1,
    }  # fmt: skip


def test_a_patient_table_adds_growth_and_the_mayo_class(tmp_path, capsys):
    ours = write(tmp_path / "a", early=pair(), late=pair(scale=1.2), other=pair())
    theirs = write(tmp_path / "b", early=pair(), late=pair(scale=1.1), other=pair())
    table = tmp_path / "patients.csv"
    table.write_text(
        "id,patient,date,age,height\nearly,P,2020-01-01,46,1.7\nlate,P,2024-01-01,50,1.7"
    )
    result = evaluated(capsys, ours, theirs, "--patients", table, "-o", tmp_path)
    ((name, *percent),) = result["agreement"]["growth_change_percent"]["pairs"]
    assert name == "early to late" and percent == approx([79, 36], abs=1.5)
    assert (result["mayo"]["changed"], result["mayo"]["counts"]["1A"]["1B"]) == (1, 1)
    assert result["listed"]["not_in_patient_table"] == ["other"]
    assert "1 of 2 changed class" in (tmp_path / "evaluation.html").read_text()


def test_two_readers_in_the_datastore(tmp_path, capsys):
    write(tmp_path, a=pair(), b=pair())
    store = open_datastore(Settings.given(studies=str(tmp_path)))
    store.sync()
    for scan, author, label in [
        ("a", "reader1", pair()), ("a", "reader1", pair(TUMOR)), ("b", "reader1", pair()),
        ("a", "reader2", pair(TUMOR, scale=0.9)),
    ]:  # fmt: skip
        store.save_label(store.scan(scan), label, tag="final", author=author, info={})
    result = evaluated(capsys, ":reader1", "final:reader2", "--studies", tmp_path)
    assert result["regions"]["tumor"]["dice_where_present"]["mean"] == 1
    assert result["regions"]["kidney_left"]["precision"]["mean"] < 0.8
    assert result["listed"]["only_predicted"] == ["b"]


@pytest.mark.parametrize(
    ("other", "message"), [("b", "no case is on both sides"), ("none", "is not a folder")]
)
def test_nothing_to_compare_is_an_error(tmp_path, capsys, other, message):
    write(tmp_path / "a", x=pair())
    write(tmp_path / "b", y=pair())
    status, _, error = run_renal(capsys, "evaluate", tmp_path / "a", tmp_path / other)
    assert status == 1 and message in error
