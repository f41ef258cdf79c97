"""The commands on MR labels, and age and height from wherever they come."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from shapely import Point, Polygon

from renal.patients.person import dicom_person, typed_person
from renal.reports.mayo_chart import MayoChart
from renal_core.errors import RenalError
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import write_volume
from renal_core.labels import IGNORED, Pas
from renal_core.measurements.mayo import Person, mayo_class
from renal_core.mr_phantom import mr_phantom
from renal_core.pictures import picture
from renal_core.volume import Volume
from tests.support.command import run_renal
from tests.support.dicom import write_files
from tests.support.shapes import kidneys_and_liver, paint

AS_CHAOS = np.array([0, 2, 3, 1], np.uint8)
TABLE = """id;patient;MRI date;age;height
a;P;2020-01-01;40;176
b;P;2022-01-01;;
c;P;2024-01-01;44;176
"""


def written(path, label, modality=None):
    write_volume(replace(label, modality=modality), path)
    return path


def as_json(capsys, *arguments):
    status, text, error = run_renal(capsys, *arguments, "--json")
    assert status == 0, error
    return json.loads(text)


def unclear():
    """Its value 3 is too small to be a liver for sure, and too far off to be a tumour."""
    return paint(kidneys_and_liver(liver=0), 3, np.array([45, 5, 105]), 48)


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("visits")
    (folder / "patients.csv").write_text(TABLE)
    sizes = {"a": (1.2, 1.0), "b": (1.3, 1.05), "c": (1.6, 1.1)}
    return [written(folder / f"{k}.nii.gz", kidneys_and_liver(*x), "MR") for k, x in sizes.items()]


@pytest.mark.parametrize("height", ["1.76", "176", "1,76", "176 cm", "1.76m", 176, "69.3in"])
def test_a_typed_height_in_any_unit(height):
    assert typed_person("40", height).height_m == approx(1.76, abs=0.001)


@pytest.mark.parametrize("height", ["176 m", "69", "5.9", "0", "-1.7", "nan", "1.76 cm"])
def test_an_unclear_height_is_refused(height):
    with pytest.raises(RenalError, match="the height"):
        typed_person(None, height)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"PatientAge": "049Y", "PatientSize": "1.76"}, Person(49, 1.76)),
        ({"PatientAge": "018M", "PatientSize": "176"}, Person(1.5, 1.76)),
        ({"PatientAge": "000Y", "PatientSize": "0"}, Person()),
        ({"PatientAge": "old", "PatientSize": "69"}, Person()),
        ({"PatientBirthDate": "19800701"}, Person(44.5)),
        ({"PatientBirthDate": "19800701", "PatientAge": "044Y"}, Person(44.5)),
        ({"PatientBirthDate": "19700101", "PatientAge": "044Y"}, Person(44)),
    ],
)
def test_age_and_height_in_dicom(attributes, expected):
    assert dicom_person(attributes | {"StudyDate": "20250101"}) == expected


def test_measure_gives_the_class_or_the_reason(visits, capsys):
    figures = as_json(capsys, "measure", visits[2], "--age", 40, "--height", 176)
    assert figures["height_adjusted_tkv_ml_per_m"] == approx(1415 / 1.76, rel=0.01)
    assert figures["mayo_class"] == "1C"
    text = run_renal(capsys, "measure", visits[2], "--age", 12)[1]
    assert "Liver" in text and "No Mayo class: the classes are for ages 15 to 80" in text


def test_an_unclear_third_value_is_refused_until_something_says(tmp_path, capsys):
    path = written(tmp_path / "study" / "labels" / "final" / "x.nii.gz", unclear())
    assert "could be a tumour or the liver" in run_renal(capsys, "measure", path)[2]
    assert as_json(capsys, "measure", path, "--model", "mr_kidney_liver")["liver"]
    assert as_json(capsys, "measure", path, "--model", "ct_kidney_tumor")["lesions"]
    noise = np.random.default_rng(0).exponential(200, unclear().shape).astype("i2")
    scan = written(tmp_path / "study" / "x.nii.gz", unclear().with_array(noise))
    assert as_json(capsys, "measure", path)["liver"]
    assert as_json(capsys, "measure", path, "--image", scan)["liver"]
    tumor = paint(kidneys_and_liver(liver=0), 3, np.array([110, 0, 0]), 25)
    error = run_renal(capsys, "measure", written(tmp_path / "t.nii", tumor), "--image", scan)[2]
    assert "the scan is like MR, but value 3 is like a tumour" in error
    scan.unlink()
    path.with_name("x.json").write_text('{"model": "mr_kidney_liver", "model_version": "1"}')
    assert as_json(capsys, "measure", path)["liver"]
    assert as_json(capsys, "measure", written(tmp_path / "y.nii", unclear(), "CT"))["lesions"]


def test_a_plain_liver_is_no_tumour_and_no_kidney(tmp_path, capsys):
    label = kidneys_and_liver()
    ours = as_json(capsys, "measure", written(tmp_path / "ours.nii", label))
    chaos = label.with_array(AS_CHAOS[label.array])
    path = written(tmp_path / "chaos.nii", paint(chaos, 4, np.array([-120, 0, 100]), 30))
    assert ours["liver"]["volume_ml"] == approx(1206, rel=0.01)
    assert as_json(capsys, "measure", path, "--labels", "chaos") == ours
    assert "--labels chaos" in run_renal(capsys, "measure", path)[2]


def test_change_carries_age_and_height_to_other_visits(visits, capsys):
    dates = "--date", "2024-01-01", "--date", "2020-01-01"
    typed = as_json(capsys, "change", visits[2], visits[0], *dates, "--age", 44, "--height", 176)
    table = "--patients", visits[0].with_name("patients.csv")
    listed = as_json(capsys, "change", *visits, *table)
    assert typed["visits"] == listed["visits"][::2] and typed["changes"] == listed["changes"][2:]
    assert listed["visits"][1]["measurements"]["age_years"] == 42
    assert [x["measurements"]["mayo_class"] for x in listed["visits"]] == ["1B", "1B", "1C"]
    assert typed["changes"][0]["liver"]["percent_per_year"] == approx(7.4, abs=0.3)
    assert re.search(r"Liver +12\d\d\.\d +16", run_renal(capsys, "change", *visits, *table)[1])


def test_the_report_draws_each_visit_in_its_class(visits, tmp_path, capsys):
    table = visits[0].with_name("patients.csv")
    assert run_renal(capsys, "report", *visits, "--patients", table, "-o", tmp_path)[0] == 0
    page = (tmp_path / "c.html").read_text()
    bands = {
        name: Polygon([point.split(",") for point in points.split()])
        for name, points in re.findall(r'data-class="(\w+)" points="([^"]+)"', page)
    }
    marks = [Point(*map(float, xy)) for xy in re.findall(r'cx="(.+?)" cy="(.+?)"', page)]
    assert [x for mark in marks for x in bands if bands[x].contains(mark)] == ["1B", "1B", "1C"]
    assert page.count('<circle class="current"') == 1 and "2020-01-01 to 2024-01-01" in page
    assert "<h2>Liver</h2>" in page and "Tumour" not in page


@pytest.mark.parametrize("age", [16, 47, 79])
@pytest.mark.parametrize("ml_per_m", [30, 200, 420, 1500, 9000, 30000])
def test_the_charts_bands_are_the_classes(age, ml_per_m):
    visit = {"age_years": age, "height_adjusted_tkv_ml_per_m": ml_per_m}
    chart = MayoChart([visit])
    found = [
        x for x, _, ends, _ in chart.bands() if Polygon(ends).covers(Point(chart.place(visit)))
    ]
    assert found == [mayo_class(ml_per_m, 1, age)]


def test_a_mouses_report_has_digits_and_surfaces(tmp_path, capsys):
    label = kidneys_and_liver()
    mouse = Volume(label.array, np.diag([0.1, 0.1, 0.1, 1]) @ label.affine)
    assert run_renal(capsys, "report", written(tmp_path / "m.nii", mouse, "MR"))[0] == 0
    page = (tmp_path / "m.html").read_text()
    assert re.search(r"<td>0\.17\d</td>", page) and "3D view" in page and ">2 mm<" in page


def test_evaluate_gives_volumes_growth_and_reclassification(visits, tmp_path, capsys):
    for name, sizes in {"a": (1.2, 1.0), "b": (1.6, 1.05), "c": (1.6, 1.15)}.items():
        label = kidneys_and_liver(*sizes)
        written(tmp_path / "truth" / f"{name}.nii.gz", label.with_array(AS_CHAOS[label.array]))
    arguments = (
        "evaluate", visits[0].parent, tmp_path / "truth", "--reference-labels", "chaos",
        "--patients", visits[0].with_name("patients.csv"), "-o", tmp_path,
    )  # fmt: skip
    result = as_json(capsys, *arguments)
    total, liver = (result["agreement"][f"{x}_volume_ml"] for x in ("total_kidney", "liver"))
    assert list(result["regions"]) == ["kidney_right", "kidney_left", "kidneys", "liver"]
    assert (total["within_5_percent"], liver["within_10_percent"]) == approx((2 / 3, 2 / 3))
    assert liver["bland_altman_percent"]["bias"] == approx(-4.2, abs=0.3) and liver["icc_2_1"]
    assert result["agreement"]["liver_growth_change_percent"]["pairs"][1][1:] == approx(
        (15, 31.4), abs=1
    )
    assert result["agreement"]["growth_percent_per_year"]["n"] == 2
    assert (result["mayo"]["n"], result["mayo"]["counts"]["1C"]["1C"]) == (2, 1)
    page = (tmp_path / "evaluation.html").read_text()
    assert "Liver volume" in page and "tumour." not in page.partition("Definitions")[2]
    assert "0 of 2 changed Mayo class" in run_renal(capsys, *arguments[:-2])[1]


def test_bare_kidneys_follow_the_other_cases_and_a_mixture_is_refused(tmp_path, capsys):
    written(tmp_path / "a.nii", kidneys_and_liver(liver=0))
    written(tmp_path / "b.nii", kidneys_and_liver())
    result = as_json(capsys, "evaluate", tmp_path, tmp_path)
    assert (result["modality"], result["regions"]["kidneys"]["dice"]["n"]) == ("MR", 2)
    written(tmp_path / "c.nii", unclear(), "CT")
    assert "of MR (b) and CT (c)" in run_renal(capsys, "evaluate", tmp_path, tmp_path)[2]


def test_ultrasound_labels_are_measured_and_compared(tmp_path, capsys):
    y, x = np.ogrid[-60:60, -120:120]
    for folder, half in (("a", 100), ("b", 90)):
        section = ((x / half) ** 2 + (y / 40) ** 2 < 1).astype("u1")
        written(tmp_path / folder / "x.png", picture(section[None]))
    figures = as_json(capsys, "measure", tmp_path / "a" / "x.png", "--mm-per-px", 0.5)
    assert figures["kidney"]["length_mm"] == approx(100, abs=1)
    assert "99." in run_renal(capsys, "measure", tmp_path / "a" / "x.png", "--mm-per-px", 0.5)[1]
    result = as_json(capsys, "evaluate", tmp_path / "a", tmp_path / "b", "--mm-per-px", 0.5)
    assert result["regions"]["kidney"]["dice"]["mean"] == approx(1.8 / 1.9, abs=0.005)
    assert result["agreement"]["long_axis_mm"]["bland_altman"]["bias"] == approx(10, abs=0.5)


def test_tiles_are_compared_outside_what_is_ignored(tmp_path, capsys):
    ours = np.zeros((1, 60, 90), "u1")
    ours[:, 5:25, 5:25] = ours[:, 5:25, 35:55] = ours[:, 5:25, 65:85] = Pas.glomerulus
    theirs = ours.copy()
    theirs[:, :, 30:60], theirs[:, :, 60:] = 0, IGNORED
    for folder, values in (("a", ours), ("b", theirs)):
        written(tmp_path / folder / "x.png", picture(values, (0.001, 0.001)), "SM")
    assert as_json(capsys, "measure", tmp_path / "a" / "x.png")["glomeruli"]["count"] == 3
    assert "Glomeruli" in run_renal(capsys, "measure", tmp_path / "a" / "x.png")[1]
    result = as_json(capsys, "evaluate", tmp_path / "a", tmp_path / "b", "-o", tmp_path)
    assert result["regions"]["glomerulus"]["dice"]["mean"] == approx(2 / 3)
    assert result["agreement"]["glomerulus_count"]["pairs"] == [["x", 2, 1]]


def test_a_cohort_gives_each_scan_its_model_and_takes_age_from_dicom(tmp_path, abdomen, capsys):
    scan = replace(mr_phantom()[0], modality="MR")
    for day, age in (("20230101", "040Y"), ("20250101", "042Y")):
        series = ct_series(scan, "P", StudyDate=day, PatientAge=age, PatientSize="176")
        write_files(series, tmp_path / "scans" / day)
    written(tmp_path / "scans" / "ct.nii", abdomen[0])
    out = "-o", tmp_path / "cohort.csv", "--save-labels", tmp_path / "labels"
    assert run_renal(capsys, "cohort", tmp_path / "scans", *out)[0] == 0
    with (tmp_path / "cohort.csv").open() as file:
        rows = {row["source"]: row for row in csv.DictReader(file)}
    late = rows["20250101"]
    assert (rows["ct.nii"]["made_by"], late["made_by"]) == ("ct_kidney_tumor", "mr_kidney_liver")
    assert (late["age_years"], late["height_m"], late["tumor_count"]) == ("42.0", "1.76", "")
    total_ml = float(late["total_kidney_volume_ml"])
    name = mayo_class(total_ml, 1.76, 42)
    assert (late["mayo_class_if_typical"], late["tkv_change_ml"]) == (name, "0.0")
    assert float(late["tkv_low_ml"]) <= total_ml <= float(late["tkv_high_ml"])
    text = run_renal(capsys, "measure", tmp_path / "labels" / f"{late['id']}.nii.gz")[1]
    assert f"{float(late['liver_low_ml']):.1f} to" in text and f"Mayo class {name}" in text
