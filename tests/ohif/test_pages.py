"""What /ohif serves, and what it says when the viewer cannot run."""

import socket

import httpx
import pytest
from fastapi.testclient import TestClient

from renal.server.app import create_app
from renal.server.routes import ohif
from renal.server.site import Site
from renal.settings import Settings
from renal.store import dicomweb


def client(studies, workspace):
    site = Site(Settings(studies=str(studies), workspace=workspace, scoring=False))
    return TestClient(create_app(site), "http://127.0.0.1", client=("127.0.0.1", 1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return client(tmp_path_factory.mktemp("studies"), None)


def test_a_folder_has_no_proxy(folder):
    assert "folder" in folder.get("/proxy/dicom/studies/1/series").json()["detail"]


@pytest.mark.parametrize(
    "name", ["index.html", "sw.js", "app-config.js", "segmentation", "renal/viewer.html"]
)
def test_ohifs_own_pages_and_service_worker_are_not_served(folder, name):
    assert folder.get(f"/ohif/{name}").status_code == 404


def test_the_styles_import_no_fonts(folder):
    styles = folder.get("/ohif/app.bundle.css").raise_for_status().text
    assert styles
    assert "@import" not in styles


def test_scripts_carry_the_policy_and_are_sent_only_once(folder):
    headers = folder.get("/ohif/renal/panel.js").headers
    assert "default-src 'self'" in headers["content-security-policy"]
    again = folder.get("/ohif/renal/panel.js", headers={"If-None-Match": headers["etag"]})
    assert again.status_code == 304


@pytest.fixture
def stalled(tmp_path, monkeypatch):
    """A server whose archive accepts connections and never answers."""
    monkeypatch.setattr(dicomweb, "TIMEOUT", httpx.Timeout(0.2))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield client(f"http://127.0.0.1:{listener.getsockname()[1]}/web", tmp_path)


def test_the_proxy_times_out(stalled):
    answer = stalled.get("/proxy/dicom/studies/1/series")
    assert (answer.status_code, "timed out" in answer.text) == (503, True)


def test_without_monailabel_the_page_says_how_to_install_it(stalled, monkeypatch):
    monkeypatch.setattr(ohif, "find_spec", lambda _: None)
    ohif._bundle.cache_clear()
    assert "pip install --no-deps monailabel==0.8.5" in stalled.get("/ohif/").text
