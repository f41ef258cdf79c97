"""A real Orthanc on loopback, and generated scans to put in it."""

from contextlib import contextmanager

import pytest

from renal.orthanc import is_installed, private_orthanc
from renal_core.formats.ct_series import ct_series


@contextmanager
def running_orthanc(folder, port=None, **settings):
    """Yields an object with ``url``, ``dicomweb_url``, ``port``, ``http`` and ``upload``."""
    if not is_installed():
        pytest.skip("the Debian packages orthanc and orthanc-dicomweb are not installed")
    with private_orthanc(folder, port, **settings) as orthanc:
        yield orthanc


def upload_scan(orthanc, volume, patient_id="phantom", **attributes):
    """Store a volume as a CT series, and return its datasets."""
    datasets = ct_series(volume, patient_id, **attributes)
    orthanc.upload(datasets)
    return datasets


def stored(orthanc, **query):
    """The bytes of each instance that matches, such as ``Modality="SEG"``."""
    found = orthanc.http.post("/tools/find", json={"Level": "Instance", "Query": query}).json()
    return [orthanc.http.get(f"/instances/{instance}/file").content for instance in found]
