"""Our datastore beside MONAI Label's, on a real Orthanc with many tiny generated series.

The training list is, for both, a local image file and label file for each labelled series.
"""

import argparse
import logging
import tempfile
import threading
import time
import zipfile
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np

from renal.orthanc import private_orthanc
from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.models import DEFAULT_MODEL
from renal_core.phantom import Phantom
from tests.support.dicom import foreign_seg
from tests.support.server import serving, wait_for

SCAN, LABEL = Phantom(
    1, tumors=(("left", 60),), shape=(32, 32, 8), spacing_mm=(11, 11, 22)
).render()


def instances(series, segs, slices):
    """The SEGs are another tool's, so that ours has no short cut."""
    masks = {"kidney_right": 1, "kidney_left": 2, "tumor": 3}
    masks = {name: LABEL.array == value for name, value in masks.items()}
    for number in range(series):
        datasets = ct_series(SCAN.crop((slice(None), slice(None), slice(slices))), f"case{number}")
        yield from datasets
        if number < segs:
            yield foreign_seg(datasets, masks)


@contextmanager
def seeded(folder, series, segs, slices):
    folder = folder / f"orthanc-{series}-{segs}"
    with private_orthanc(folder) as orthanc:
        if not (folder / "seeded").exists():
            assert not orthanc.http.get("/series").json(), f"remove the half-filled {folder}"
            coming = instances(series, segs, slices)
            while batch := list(islice(coming, 500)):
                orthanc.http.post(
                    "/instances", content=zipped(batch), timeout=600
                ).raise_for_status()
            (folder / "seeded").touch()
        yield orthanc.dicomweb_url


def zipped(datasets):
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for dataset in datasets:
            file = BytesIO()
            dataset.save_as(file, write_like_original=False)
            archive.writestr(dataset.SOPInstanceUID, file.getvalue())
    return packed.getvalue()


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def our_list(store):
    store.sync()
    assert store.problem is None, store.problem
    return [
        {"image": store.backend.scan_path(store.scan(x.scan)), "label": store.label_path(x)}
        for x in store.labels(tag="final")
    ]


def exact(cases):
    return sum(np.array_equal(read_volume(Path(x["label"])).array, LABEL.array) for x in cases)


def training_list(url, folder, segs):
    """Ours goes first: the stock datastore's file watcher stays busy after it has answered."""
    from monailabel.datastore.dicom import DICOMwebClientX, DICOMWebDatastore

    ours = open_datastore(Settings(studies=url, workspace=folder / "ours"))
    our_runs = [timed(lambda: our_list(ours)) for _ in range(2)]
    stock = DICOMWebDatastore(DICOMwebClientX(url=url), {"Modality": "CT"}, str(folder / "stock"))
    stock_runs = [timed(stock.datalist) for _ in range(2)]
    stock._observer.stop()
    stock._observer.join()
    print(f"{'training list':<16}{'stock s':>10}{'ours s':>10}{'ratio':>8}   labels exact")
    for state, (stock_s, theirs), (our_s, mine) in zip(
        ("cold", "warm"), stock_runs, our_runs, strict=True
    ):
        assert len(theirs) == len(mine) == segs
        print(
            f"{state:<16}{stock_s:>10.2f}{our_s:>10.3f}{stock_s / our_s:>8.1f}"
            f"   stock {exact(theirs)}, ours {exact(mine)} of {segs}"
        )


@contextmanager
def inferring(http, scan):
    """Segments an uploaded scan again and again."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            files = {"file": (scan.name, scan.read_bytes())}
            http.post(f"/infer/{DEFAULT_MODEL}?output=json", files=files).raise_for_status()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        time.sleep(0.5)
        yield
        assert thread.is_alive(), "the inference failed"
    finally:
        done.set()
        thread.join()


def latencies(http, state, calls):
    for method, path in (("GET", "/info/"), ("POST", "/activelearning/random")):
        times_ms = []
        for _ in range(calls):
            seconds, response = timed(lambda: http.request(method, path))  # noqa: B023
            assert response.raise_for_status().json()
            times_ms.append(1000 * seconds)
            time.sleep(0.05)
        figures = "".join(f"{ms:>9.0f}" for ms in np.percentile(times_ms, (50, 95, 100)))
        print(f"{path:<24}{state:<20}{figures}")


def many_series(url, folder, series, calls):
    scan, workspace = folder / "scan.nii.gz", folder / "many"
    write_volume(Phantom(1).render()[0], scan)
    with serving(url, workspace=workspace) as server:
        http = server.http
        seconds, _ = timed(
            lambda: wait_for(lambda: http.get("/datastore/").json()["total"] == series, 900)
        )
        print(f"\n{series} series, first listed after {seconds:.1f} s")
        print(f"{'':<44}{'median':>9}{'95 %':>9}{'max ms':>9}")
        latencies(http, "idle", calls)
        with inferring(http, scan):
            latencies(http, "during inference", calls)
    with serving(url, workspace=workspace, scoring=1) as server:
        latencies(server.http, "during scoring", calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keep", nargs="?", type=Path, help="keeps the filled archives for a rerun")
    parser.add_argument("--series", type=int, default=500, help="0 skips the training list")
    parser.add_argument("--segs", type=int, default=200)
    parser.add_argument("--many", type=int, default=5000, help="0 skips the latencies")
    parser.add_argument("--calls", type=int, default=40)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        # The stock datastore leaves its temporary files behind.
        folder, tempfile.tempdir = Path(name), name
        if given.series:
            with seeded(given.keep or folder, given.series, given.segs, slices=8) as url:
                training_list(url, folder, given.segs)
        if given.many:
            with seeded(given.keep or folder, given.many, 0, slices=2) as url:
                many_series(url, folder, given.many, given.calls)


if __name__ == "__main__":
    main()
