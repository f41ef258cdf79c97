import base64
import io
import json
import re
import sys

import numpy as np
import pytest
from PIL import Image
from pytest import approx

import renal
from renal.reports.case import case_report
from renal.reports.pictures import PIXELS, View, cut
from renal_core.formats.volumes import write_volume
from renal_core.labels import PALETTE, Ct
from renal_core.measurements.ct import measure_ct
from renal_core.meshes import mesh_of
from tests.support.browser import browsing
from tests.support.command import run_renal
from tests.support.shapes import RADII, blank, ellipsoid_ml, paint, pair


@pytest.fixture
def label(tmp_path):
    write_volume(pair((Ct.tumor, (98, 0, 20), 15)), tmp_path / "case.nii.gz")
    return tmp_path / "case.nii.gz"


def decoded(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), float)


def column_of(image, value):
    """The mean column of the pixels that have a structure's hue, as a share of the width."""
    colour = np.array(PALETTE[value.name]) / np.linalg.norm(PALETTE[value.name])
    alike = image @ colour > 0.995 * np.linalg.norm(image, axis=2) + 0.1
    return np.nonzero(alike)[1].mean() / image.shape[1]


def test_the_page_shows_its_figures_asks_for_nothing_and_prints(tmp_path, abdomen, capsys):
    scan, label = tmp_path / "scan.nii.gz", tmp_path / "<b>x.nii.gz"
    write_volume(abdomen[0], scan)
    write_volume(abdomen[1], label)
    author = "<script>document.title='run'</script>"
    assert run_renal(capsys, "report", label, "--image", scan, "--author", author)[0] == 0
    figures = renal.measure(label, image=scan)
    score = figures["lesions"][0]["nephrometry"]
    with browsing() as browser:
        browser.page.goto((tmp_path / "<b>x.html").as_uri())
        text = browser.page.inner_text("body")
        assert browser.page.title() == "Kidney report: <b>x"
        assert browser.page.locator("svg image").count() == 12
        assert browser.page.locator("line.axis").count() == 13
        assert len(re.findall(rb"/Type /Page\b", browser.page.pdf(format="A4"))) <= 3
        assert (browser.outside, browser.errors) == ([], [])
    assert author in text and "estimated from the label" in text
    assert f"{figures['kidneys']['left']['volume_ml']:.1f}" in text
    assert f"{score['total']}{score['suffix']}, {score['complexity']}" in text


@pytest.mark.parametrize("flip", [1, -1])
def test_pictures_put_the_patients_right_on_the_left(flip):
    label = pair().crop((slice(None, None, flip), slice(None), slice(None)))
    page = case_report("case", label, None, measure_ct(label), facts={})
    front, behind, *_ = map(decoded, re.findall(r'href="(data:image/jpeg[^"]+)"', page))
    assert column_of(front, Ct.kidney_right) < 0.4 < 0.6 < column_of(behind, Ct.kidney_right)
    assert re.findall(r'y="51%">(\w+)<', page)[:4] == ["R", "L", "L", "R"]
    view = View(np.zeros(3), np.array([-1.0, 0, 0]), np.array([0, 1.0, 0]), 280)
    scan = label.with_array(np.where(label.array == Ct.kidney_right, 300, -1000))
    axial = decoded(cut(view, label, scan))
    assert column_of(axial, Ct.kidney_right) == approx(0.25, abs=0.05)
    assert axial[PIXELS // 2, PIXELS // 5].min() > 240


@pytest.mark.parametrize(
    ("label", "text"),
    [(blank(), "No kidney was found"), (paint(blank(), Ct.tumor, np.zeros(3), 1), "Tumour 1")],
)
def test_a_label_with_next_to_nothing_still_has_a_report(label, text):
    assert text in case_report("case", label, None, measure_ct(label), facts={})


def test_a_models_label_is_reported_as_such_until_it_is_changed(label, capsys):
    noted = '{"format_version": 1, "model": "m", "model_version": "abc"}'
    label.with_name("case.json").write_text(noted)
    run_renal(capsys, "report", label)
    assert "The model m, version abc" in label.with_name("case.html").read_text()
    label.touch()
    run_renal(capsys, "report", label)
    assert "Changed since" in label.with_name("case.html").read_text()


@pytest.mark.parametrize("spacing", [(0.8, 0.8, 5), (-1.5, 1.5, 1.5)])
def test_a_mesh_faces_outwards_and_holds_the_masks_volume(spacing):
    label = paint(blank((40, 40, 65), spacing), 1, np.zeros(3), RADII)
    mesh = mesh_of(label.with_array(label.array > 0))
    signed_ml = np.linalg.det(mesh.vertices_mm[mesh.triangles]).sum() / 6000
    assert signed_ml == approx(ellipsoid_ml(RADII), rel=0.02)
    assert ((mesh.normals * mesh.vertices_mm).sum(axis=1) > 0).all()


def test_meshes_and_markups_are_in_their_formats_own_coordinates(label, capsys):
    import open3d

    out = label.parent / "out"
    assert run_renal(capsys, "report", label, "-o", out, "--stl", "--glb", "--markups")[0] == 0
    tumor = open3d.io.read_triangle_mesh(str(out / "case_tumor.stl")).remove_duplicated_vertices()
    assert tumor.get_center() == approx((-98, 0, 20), abs=0.5)
    assert tumor.is_edge_manifold(allow_boundary_edges=False)

    scene = open3d.io.read_triangle_mesh(str(out / "case.glb"))
    assert scene.get_axis_aligned_bounding_box().get_extent() == approx(
        (0.213, 0.11, 0.05), abs=0.003
    )
    red = np.asarray(scene.vertex_colors)[:, 0] > 0.8
    assert np.asarray(scene.vertices)[red].mean(axis=0) == approx((-0.0915, 0.02, 0), abs=0.002)

    markups = json.loads((out / "case.mrk.json").read_text())["markups"]
    lines = {x["name"]: np.array([p["position"] for p in x["controlPoints"]]) for x in markups}
    ends = lines["Left kidney length"]
    assert len(lines) == 8 and {x["coordinateSystem"] for x in markups} == {"LPS"}
    assert ends.mean(axis=0) == approx((70, 0, 0), abs=2)
    length_mm = renal.measure(label)["kidneys"]["left"]["length_mm"]
    assert np.linalg.norm(ends[0] - ends[1]) == approx(length_mm, abs=0.01)


def test_without_open3d_only_the_meshes_fail(label, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    status, _, error = run_renal(capsys, "report", label, "--stl", "--markups")
    assert status == 1 and "libusb-1.0-0" in error
    assert label.with_name("case.html").exists() and label.with_name("case.mrk.json").exists()


def test_measure_prints_the_scores_at_the_margin_asked_for(label, capsys):
    status, text, _ = run_renal(capsys, "measure", label, "--margin-mm", 10)
    assert status == 0 and "R.E.N.A.L." in text and "10 mm margin" in text


def test_change_sorts_visits_by_date(label, capsys):
    later = label.with_name("later.nii.gz")
    write_volume(pair((Ct.tumor, (98, 0, 20), 18)), later)
    arguments = "change", later, label, "--date", "2024-01-01", "--date", "2022-01-01"
    (change,) = json.loads(run_renal(capsys, *arguments, "--json")[1])["changes"]
    assert change["lesions"][0]["percent_per_year"] == approx(100 * (1.2**1.5 - 1), abs=1.5)
    assert "Right tumour" in run_renal(capsys, *arguments)[1]
    assert "a --date for each" in run_renal(capsys, *arguments[:-2])[2]
