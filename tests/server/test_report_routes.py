import html
import io
import re
import zipfile

import pytest

from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal_core.formats.volumes import write_volume
from renal_core.labels import Ct
from tests.support.server import serving
from tests.support.shapes import pair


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
