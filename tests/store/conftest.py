import pytest

from renal.settings import Settings
from renal.store.datastore import open_datastore
from tests.support.orthanc import running_orthanc


@pytest.fixture(scope="package")
def _shared_orthanc(tmp_path_factory):
    with running_orthanc(tmp_path_factory.mktemp("orthanc")) as orthanc:
        yield orthanc


@pytest.fixture
def orthanc(_shared_orthanc):
    """Empty."""
    for patient in _shared_orthanc.http.get("/patients").json():
        _shared_orthanc.http.delete(f"/patients/{patient}")
    return _shared_orthanc


@pytest.fixture
def opened(tmp_path_factory, monkeypatch):
    """Opens and syncs a datastore, by default with a new workspace. Its pauses are taken out."""
    for pause in (
        "orthanc_feed.QUIET_SECONDS", "orthanc_feed.COUNT_SECONDS", "archive_index.SEARCH_SECONDS",
        "archive_index._PAUSE_RATIO", "outbox.FIRST_PAUSE_SECONDS", "scan_cache.IN_USE_SECONDS",
    ):  # fmt: skip
        monkeypatch.setattr(f"renal.store.{pause}", 0)

    def open_store(studies, workspace=None, **settings):
        workspace = workspace or tmp_path_factory.mktemp("workspace")
        studies = getattr(studies, "dicomweb_url", str(studies))
        store = open_datastore(Settings(studies=studies, workspace=workspace, **settings))
        store.sync()
        return store

    return open_store
