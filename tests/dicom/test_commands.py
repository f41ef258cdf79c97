"""``renal segment --dicom``, ``renal measure`` on a SEG, and ``renal demo``."""

import json
import os
import subprocess
import sys

import httpx
import numpy as np
import pydicom
import pytest

from renal import orthanc
from renal_core.formats.ct_series import ct_series
from renal_core.formats.label_files import read_label
from renal_core.formats.volumes import read_volume, write_volume
from tests.support.command import run_renal
from tests.support.dicom import violations, write_files
from tests.support.server import free_port, wait_for


def test_segment_writes_a_seg_and_a_report_marked_as_a_models(abdomen, tmp_path, capsys):
    write_files(ct_series(abdomen[0]), tmp_path / "case")
    assert run_renal(capsys, "segment", tmp_path / "case", "-o", tmp_path, "--dicom")[0] == 0
    seg, label = tmp_path / "case.seg.dcm", read_volume(tmp_path / "case.nii.gz")
    assert violations(seg) == violations(tmp_path / "case.sr.dcm") == []
    assert np.array_equal(read_label(seg, scan=label).array, label.array)
    assert {x.SegmentAlgorithmType for x in pydicom.dcmread(seg).SegmentSequence} == {"AUTOMATIC"}
    measured = json.loads(run_renal(capsys, "measure", seg, "--json")[1])
    written = json.loads((tmp_path / "case.json").read_text())
    assert measured["total_kidney_volume_ml"] == pytest.approx(written["total_kidney_volume_ml"])


def test_a_seg_needs_dicom_input(abdomen, tmp_path, capsys):
    write_volume(abdomen[0], tmp_path / "case.nii")
    status, _, said = run_renal(capsys, "segment", tmp_path, "-o", tmp_path / "out", "--dicom")
    assert status == 1
    assert "--dicom needs a DICOM series" in " ".join(said.split())


@pytest.mark.skipif(not orthanc.is_installed(), reason="Orthanc is not installed")
def test_the_demo_serves_from_a_private_orthanc_and_cleans_up(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "renal", "demo", "--port", str(port)]
    environment = os.environ | {"TMPDIR": str(tmp_path), "RENAL_SCORING": "0"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert any(f"Open http://127.0.0.1:{port}" in line for line in demo.stdout)
            info = f"http://127.0.0.1:{port}/datastore/"
            wait_for(lambda: httpx.get(info, trust_env=False, timeout=60).json()["total"] == 9)
            (settings,) = (json.loads(x.read_text()) for x in tmp_path.rglob("orthanc.json"))
        finally:
            demo.terminate()
            demo.communicate()
    assert not list(tmp_path.glob("renal-demo-*"))
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"http://127.0.0.1:{settings['HttpPort']}", trust_env=False)
