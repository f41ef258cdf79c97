"""The real server, killed and crowded. What it has acknowledged must still be there."""

import json
import random
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import httpx
import numpy as np
import pytest

from renal_core.formats.volumes import read_volume, write_volume
from tests.support.dicom import small_case
from tests.support.gateway import gateway_to
from tests.support.orthanc import upload_scan
from tests.support.server import serving, wait_for

SCAN, LABEL = small_case()


def marked(number):
    """A label that no other save has: one more voxel of cyst, at a place of its own."""
    array = LABEL.array.copy()
    array[number % 50, number // 50 % 40, 0] = 4
    return array


def submit(http, scan, number):
    response = http.put(
        "/datastore/label",
        params={"image": scan},
        files={"label": ("label.bin", marked(number).tobytes("F"))},
        data={"params": json.dumps({"client_id": f"reader{number % 8}"})},
    )
    assert response.status_code == 200, response.text
    return response.json()["version"], (scan, number)


def scan_ids(http, total):
    wait_for(lambda: http.get("/datastore/").json()["total"] == total)
    return list(http.get("/datastore/", params={"output": "all"}).json()["objects"])


def assert_kept(store, acknowledged):
    assert len(dict(acknowledged)) == len(acknowledged)
    for version, (scan, number) in acknowledged:
        label = store.label(store.scan(scan), "final", version)
        assert label.author == f"reader{number % 8}"
        assert np.array_equal(store.read_label(label).array, marked(number))


def assert_same_finals(store, other):
    assert store.status()["pending"] == 0
    finals = store.labels(tag="final"), other.labels(tag="final")
    for ours, theirs in zip(*finals, strict=True):
        assert np.array_equal(store.read_label(ours).array, other.read_label(theirs).array)


@pytest.fixture(params=["folder", "archive"])
def studies_with(request, tmp_path):
    def fill(total):
        if request.param == "folder":
            for number in range(total):
                write_volume(SCAN, tmp_path / "studies" / f"case{number}.nii.gz")
            return tmp_path / "studies"
        orthanc = request.getfixturevalue("orthanc")
        for number in range(total):
            upload_scan(orthanc, SCAN, f"case{number}")
        return orthanc.dicomweb_url

    return fill


def test_kill_9_during_saves(studies_with, opened, tmp_path):
    """Ten times on a folder and ten on an archive."""
    studies, workspace = studies_with(2), tmp_path / "workspace"
    acknowledged, numbers, rng = [], count(), random.Random(0)

    def keep_saving(http, scan):
        with pytest.raises(httpx.TransportError):
            while True:
                acknowledged.append(submit(http, scan, next(numbers)))

    for _ in range(10):
        with serving(studies, workspace=workspace) as server, ThreadPoolExecutor() as pool:
            before = len(acknowledged)
            savers = [pool.submit(keep_saving, server.http, x) for x in scan_ids(server.http, 2)]
            try:
                wait_for(lambda: len(acknowledged) > before)  # noqa: B023
                time.sleep(rng.uniform(0, 0.2))
            finally:
                server.process.send_signal(signal.SIGKILL)
            for saver in savers:
                saver.result()
    store, rebuilt = opened(studies, workspace), opened(studies)
    assert_kept(store, acknowledged)
    assert_same_finals(store, rebuilt)
    history = [label for scan in store.scans() for label in store.history(scan)]
    assert not any(label.found for label in history)
    if store.backend.remote:
        assert sum(len(rebuilt.history(scan)) for scan in rebuilt.scans()) == len(history)


def test_eight_annotators_at_once_while_scans_are_scored(studies_with, opened, tmp_path):
    studies, workspace = studies_with(4), tmp_path / "workspace"
    together = threading.Barrier(8)

    def scores():
        with closing(sqlite3.connect(workspace / "renal.sqlite", timeout=30)) as database:
            return set(database.execute("SELECT scan, uncertainty FROM scores"))

    with serving(studies, workspace=workspace, scoring=1) as server:
        scans, early = scan_ids(server.http, 4), wait_for(scores, 300)
        first = next(iter(early))[0]
        shared = [first, next(scan for scan in scans if scan != first)]

        def annotate(reader):
            together.wait()
            return [submit(server.http, shared[n % 2], 8 * n + reader) for n in range(3)]

        with ThreadPoolExecutor(8) as pool:
            acknowledged = [save for saves in pool.map(annotate, range(8)) for save in saves]
        wait_for(lambda: {scan for scan, _ in scores()} >= set(scans) - set(shared), 300)
    assert scores() >= early
    store = opened(studies, workspace)
    assert_kept(store, acknowledged)
    assert sum(x.tag == "final" for s in store.scans() for x in store.history(s)) == 24
    assert_same_finals(store, opened(studies))


def test_the_server_works_through_an_outage_of_the_archive(orthanc, opened, tmp_path):
    (scan,) = {x.SeriesInstanceUID for x in upload_scan(orthanc, SCAN)}

    def status():
        return server.http.get("/info/").json()["datastore"]

    with gateway_to(orthanc) as gateway:
        gateway.fault = "stall"
        with serving(gateway.dicomweb_url, workspace=tmp_path / "workspace") as server:
            assert "timed out" in wait_for(lambda: status()["problem"])
            gateway.fault = None
            scan_ids(server.http, 1)
            image = server.http.get("/datastore/image", params={"image": scan})
            (tmp_path / "scan.nii.gz").write_bytes(image.content)
            assert np.array_equal(read_volume(tmp_path / "scan.nii.gz").array, SCAN.array)
            gateway.fault = "stall"
            submit(server.http, scan, 1)
            assert (status()["completed"], status()["pending"]) == (1, 1)
            assert server.http.post("/activelearning/random", json={}).json().get("id") is None
            gateway.fault = None
            wait_for(lambda: not status()["pending"], 90)
    fresh = opened(orthanc)
    assert np.array_equal(fresh.read_label(fresh.labels()[0]).array, marked(1))
