"""OHIF in Chromium on a folder's NIfTI file, which the server shows as a DICOM series."""

import json
import re

import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from renal.server.app import create_app
from renal.server.site import Site
from renal.settings import Settings
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import Ct
from renal_core.phantom import Phantom
from renal_core.volume import LPS_TO_RAS, Volume
from tests.ohif.test_viewer import MARK, MARK_HU, Series, Viewer
from tests.support.browser import browsing
from tests.support.server import serving


def test_strokes_clicks_and_doubts_keep_their_place_on_a_mirrored_grid(tmp_path):
    phantom = Phantom(1, tumors=(("left", 40),), shape=(127, 90, 21), spacing_mm=(2.7, 2.9, 6))
    scan = phantom.render()[0].crop(np.s_[:, :, ::-1])
    scan.array.clip(max=200, out=scan.array)
    scan.array[MARK] = MARK_HU
    assert np.linalg.det(scan.affine) < 0
    write_volume(scan, tmp_path / "a b.nii.gz")
    middle = np.argwhere(scan.array == MARK_HU).mean(axis=0).astype(int)
    mark = Series([], (LPS_TO_RAS[:3, :3] @ scan.to_mm(middle)).tolist())

    with serving(tmp_path) as server, browsing(1100, 720) as browser:
        viewer = Viewer(browser, server, None, tmp_path)

        def submitted():
            viewer.press("Submit")
            viewer.settle()
            expect(viewer.state).to_contain_text("In the folder")
            return read_volume(tmp_path / "labels" / "final" / "a b.nii.gz").array

        viewer.page.goto(server.url)
        viewer.page.get_by_role("link", name="Open in OHIF").click()
        viewer.page.wait_for_url("**/ohif/open?*")
        viewer.settle()
        draft = server.http.post("/infer/auto", params={"image": "a b", "output": "json"}).json()
        doubt = draft["doubtful_slices"][0]
        viewer.page.locator("#renal-doubtful button").first.click()
        height_mm = viewer.page.evaluate(
            "services.cornerstoneViewportService.getCornerstoneViewport('axial')"
            ".getCamera().focalPoint[2]"
        )
        assert height_mm == pytest.approx(scan.to_mm(np.full(3, doubt["index"]))[2], abs=1)

        place = viewer.find_mark(mark)
        viewer.choose("Cyst", "Brush")
        viewer.stroke(*place)
        assert submitted()[tuple(middle)] == Ct.cyst
        viewer.press("Undo")
        viewer.choose("Tumour", "Click to add")
        viewer.click_correction(*place)
        assert submitted()[tuple(middle)] == Ct.tumor
        assert (browser.outside, browser.errors) == ([], [])


def test_fractional_mr_fills_its_window_until_the_file_changes(tmp_path):
    values = np.random.default_rng(0).random((6, 5, 4), np.float32)
    write_volume(Volume(values, np.diag([1.0, 5, 1, 1]), "MR"), tmp_path / "mr.nii.gz")
    site = Site(Settings(studies=str(tmp_path), scoring=False))
    http = TestClient(create_app(site), "http://127.0.0.1", client=("127.0.0.1", 1))
    site.store.sync()
    page = http.get("/ohif/open?image=mr").raise_for_status().text
    scan = json.loads(re.search("data-scan='(.*?)'", page)[1])
    series = f"{scan['root']}/studies/{scan['study']}/series/{scan['series']}"
    frame = f"{series}/instances/{scan['instances'][2]}/frames/1"
    pixels = np.frombuffer(http.get(frame).content.split(b"\r\n\r\n", 1)[1], "<i2", 30)
    assert pytest.approx(values[:, :, 2] * 4000 / values.max(), abs=1) == pixels.reshape(5, 6).T
    assert (scan["plane"], scan["window"]["windowWidth"] > 1000) == ("coronal", True)

    write_volume(Volume(values[::2], np.eye(4), "MR"), tmp_path / "mr.nii.gz")
    site.store.sync()
    assert "has changed" in http.get(frame).text
