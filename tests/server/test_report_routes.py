import html
import io
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal_core.formats.volumes import write_volume
from renal_core.labels import Ct
from renal_core.measurements.mr import measure_mr
from tests.support.server import serving
from tests.support.shapes import kidneys_and_liver, pair


def add_mr(store, folder, name, scale, **info):
    """Of 2024 a draft, and of other years a final label."""
    label = replace(kidneys_and_liver(scale), modality="MR")
    noise = np.random.default_rng(0).integers(0, 200, label.shape, "i2")
    write_volume(
        replace(label, array=50 * label.array.astype("i2") + noise), folder / f"{name}.nii.gz"
    )
    scan = store.add_scan(name, folder / f"{name}.nii.gz", info)
    noted = {"params": measure_mr(label) | {"volume_ranges_ml": {"liver": [1100, 1300]}}}
    if info["StudyDate"].startswith("2024"):
        store.save_label(scan, label, tag="original", author="m", info=noted, model_version="abc")
    else:
        store.save_label(scan, label, tag="final", author="reader1", info={})


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """A scan with a draft, one with a final label and a later draft, and one with neither."""
    studies, label = tmp_path_factory.mktemp("studies"), pair((Ct.tumor, (98, 0, 20), 15))
    for name in ("drafted", "done & dusted", "new"):
        write_volume(label.with_array(50 * label.array.astype("i2")), studies / f"{name}.nii.gz")
    store = open_datastore(Settings.given(studies=str(studies)))
    store.sync()
    done = store.scan("done & dusted")
    store.save_label(done, label, tag="final", author="<b>reader1</b>", info={})
    for scan in (done, store.scan("drafted")):
        store.save_label(scan, pair(), tag="original", author="m", info={}, model_version="abc")
    files = tmp_path_factory.mktemp("mr")
    add_mr(store, files, "mr2020", 1.2, PatientID="P", StudyDate="20200101", age=40, height=176)
    add_mr(store, files, "mr2024", 1.6, PatientID="P", StudyDate="20240101")
    add_mr(store, files, "stranger", 1.0, PatientID="Q", StudyDate="20220101")
    with serving(studies) as server:
        yield server.http


def test_the_final_label_is_reported_before_a_draft(http):
    page = http.get("/report", params={"image": "done & dusted"})
    assert "&lt;b&gt;reader1&lt;/b&gt;" in page.text and "Tumour 1" in page.text
    assert "default-src 'none'" in page.headers["content-security-policy"]


@pytest.mark.parametrize(
    "query", [{"image": "drafted"}, {"image": "done & dusted", "tag": "original"}]
)
def test_a_draft_says_that_it_is_one(http, query):
    page = http.get("/report", params=query).text
    assert "version abc" in page and "nobody has checked" in page and "Tumour 1" not in page


def test_the_pages_links_give_the_same_labels_exports(http):
    page = http.get("/report", params={"image": "done & dusted", "margin_mm": 8}).text
    links = map(html.unescape, re.findall(r'<a href="([^"]+)"', page))
    figures, stl, glb, markups = (http.get(f"/{link}").raise_for_status() for link in links)
    assert (figures.json()["margin_mm"], figures.json()["lesions"][0]["mean_hu"]) == (8, 150)
    assert "done & dusted_tumor.stl" in zipfile.ZipFile(io.BytesIO(stl.content)).namelist()
    assert glb.content.startswith(b"glTF")
    assert len(markups.json()["markups"]) == 8


@pytest.mark.parametrize(
    ("query", "status", "text"),
    [
        ("image=new", 404, "no label yet"),
        ("image=other", 404, "no scan"),
        ("image=drafted&version=99", 404, "no label"),
        ("image=drafted&margin_mm=500", 400, "from 0 to 30 mm"),
    ],
)
def test_what_cannot_be_reported_is_explained(http, query, status, text):
    answer = http.get(f"/report?{query}")
    assert answer.status_code == status and text in answer.json()["detail"]


def test_an_mr_report_has_the_class_the_ranges_and_the_patients_other_visits(http):
    page = http.get("/report", params={"image": "mr2024"}).text
    assert "Mayo class 1C" in page and "1100.0 to 1300.0" in page
    assert re.findall(r"<td[^>]*>(20\d\d-[^<]+)</td>", page) == [
        "2020-01-01, final", "2024-01-01, this scan",
    ]  # fmt: skip
    assert page.count("<circle") == 2
    figures = http.get("/report/measurements", params={"image": "mr2020"}).json()
    assert (figures["height_m"], figures["mayo_class"]) == (1.76, "1B")
    assert figures["liver"]["volume_ml"] > 1000 and "volume_ranges_ml" not in figures
