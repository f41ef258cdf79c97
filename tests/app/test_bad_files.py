"""Truncated, empty, oversized and mislabelled files of every format, under caps."""

import re
import shutil

import numpy as np
import psutil
import pytest

import renal
from renal.patients.table import read_patients
from renal_core.errors import RenalError
from renal_core.formats.annotations import read_annotations
from renal_core.formats.label_files import read_label
from renal_core.formats.slide import Slide
from renal_core.formats.volumes import only_source, write_volume
from renal_core.models import US_KIDNEY
from renal_core.weights import load_weights
from tests.support.bad_files import SUSPECT, Samples
from tests.support.capped import CPU_SECONDS, FEW_THREADS, CappedRenal, cap_memory
from tests.support.modalities import write_case
from tests.support.server import serving, wait_for
from tests.support.slides import write_slide


def slide_pixels(path):
    with Slide(only_source(path).files[0]) as slide:
        return slide.read(0, 0, *slide.grid_size())


#: What a file holds, by its role. A bad file may be accepted if this is as for the good one.
CONTENT = {
    "scan": lambda path: vars(only_source(path).read()),
    "slide": slide_pixels,
    "label": lambda path: vars(read_label(path)),
    "picture label": lambda path: vars(read_label(path, modality="US")),
    "mask": renal.measure,
    "annotations": lambda path: read_annotations(path.read_bytes()).shapes,
    "table": lambda path: read_patients(path).entries,
    # JSON that does not start as ours is another program's, and leaves age and height null.
    "measurements": lambda path: renal.measure(path.with_suffix(".nii.gz"))["kidneys"],
    "weights": lambda path: load_weights(US_KIDNEY, path).version,
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    samples = Samples(tmp_path_factory.mktemp("samples"))
    write_volume(samples.ct_label, samples.folder / "label.nii.gz")
    write_case(samples.folder / "frame.png", "frame")
    write_slide(samples.folder / "glass.svs", samples.tile, 1, shrinks=(1,))
    return samples


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    with CappedRenal(tmp_path_factory.mktemp("capped")) as command:
        yield command


def arguments(role, path, goods, output):
    segment = "segment", "-o", output
    return {
        "scan": [*segment, path],
        "slide": [*segment, path],
        "label": ["measure", path],
        "picture label": ["measure", path, "--model", "us_kidney"],
        "mask": ["measure", path],
        "annotations": [*segment, goods / "glass.svs", "--tissue-mask", path],
        "table": ["measure", goods / "label.nii.gz", "--patients", path],
        "measurements": ["measure", path.with_suffix(".nii.gz")],
        "weights": [*segment, goods / "frame.png", "--weights", path],
    }[role]


def try_all(samples, names, folder, refusal):
    """``refusal`` tries a file. It gives the message, or None if the file was accepted."""
    faults = []
    for name in names:
        kind = samples.formats[name]
        expected = CONTENT[kind.role](kind.write(folder, kind.good))
        shutil.rmtree(folder)
        for title, content, cause in samples.variants(name):
            try:
                message = refusal(kind, path := kind.write(folder, content))
                if message is None:
                    np.testing.assert_equal(CONTENT[kind.role](path), expected, "silently wrong")
                else:
                    assert SUSPECT in message and re.search(cause, message), message
            except (AssertionError, RenalError) as error:
                faults.append(f"{name}, {title}: {' '.join(str(error).split())[:400]}")
            shutil.rmtree(folder)
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


def test_the_command_line_refuses_each_by_name_and_cause(samples, command, tmp_path):
    def refusal(kind, path):
        output = path.parent / "out"
        status, errors = command(*arguments(kind.role, path, samples.folder, output))
        assert all(line.startswith("error: ") for line in errors.splitlines()), errors
        assert status == bool(errors), f"exit status {status}"
        assert not any(command.temporary.iterdir()), "a temporary file is left"
        assert not (errors and any(output.glob("*"))), f"a result was written: {errors}"
        return errors or None

    try_all(samples, samples.formats, tmp_path / "in", refusal)


def mixed_folder(samples, folder):
    """A good scan and a good picture, and half of a file of each format. Gives the latter."""
    write_case(folder / "good.nii.gz", "ct")
    write_case(folder / "good_too.png", "frame")
    kinds = [kind for kind in samples.formats.values() if kind.role in ("scan", "slide")]
    return [
        kind.write(folder, kind.good[: len(kind.good) // 2], f"{SUSPECT}{number:02}")
        for number, kind in enumerate(kinds)
    ]


def test_bad_files_in_a_batch_leave_the_good_ones_alone(samples, command, tmp_path):
    bad = mixed_folder(samples, tmp_path / "in")
    status, errors = command("segment", tmp_path / "in", "-o", tmp_path / "out")
    assert status == 1 and all(line.startswith("error: ") for line in errors.splitlines()), errors
    assert [path.name for path in bad if path.name not in errors] == []
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"good.nii.gz", "good.json", "good_too.png", "good_too.json"}


def test_the_python_api_names_the_file(samples, tmp_path):
    for name, call in (
        ("NIfTI", renal.segment),
        ("Aperio slide", renal.segment),
        ("NIfTI label", renal.measure),
    ):
        kind = samples.formats[name]
        with pytest.raises(RenalError, match=f"{SUSPECT}.*(cut short|ends before)"):
            call(kind.write(tmp_path, kind.good[:-9]))


@pytest.fixture(scope="module")
def server(samples, tmp_path_factory):
    studies = tmp_path_factory.mktemp("studies")
    mixed_folder(samples, studies)
    write_case(studies / "tile.png", "tile")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in FEW_THREADS.items():
            patch.setenv(name, value)
        with serving(studies, um_per_px=1) as server:
            cap_memory(server.process.pid)
            yield server, studies


def upload(http, kind, path):
    if kind.is_series:
        files = [("files", (file.name, file.read_bytes())) for file in path.iterdir()]
        session = http.put("/session/", files=files).raise_for_status().json()["session_id"]
        reply = http.post("/infer/auto", params={"session_id": session, "output": "json"})
        http.delete(f"/session/{session}")
        return reply
    file = path.name, path.read_bytes()
    if kind.role == "mask":
        return http.post("/infer/measure", files={"label": file})
    if kind.role in ("scan", "slide"):
        reply = http.put("/datastore/image", files={"file": file})
        if reply.is_success:
            http.delete("/datastore/image", params={"id": SUSPECT}).raise_for_status()
        return reply
    image = {"label": "good", "picture label": "good_too", "annotations": "tile"}[kind.role]
    reply = http.put("/datastore/label", params={"image": image}, files={"label": file})
    if reply.is_success:
        http.delete("/datastore/label", params={"id": image, "tag": "final"}).raise_for_status()
    return reply


def test_the_server_refuses_each_upload_and_keeps_nothing(samples, server, tmp_path):
    server, studies = server
    process, before = psutil.Process(server.process.pid), server.http.get("/datastore/").json()

    def refusal(kind, path):
        start = sum(process.cpu_times())
        reply = upload(server.http, kind, path)
        assert reply.status_code in (200, 400, 413), reply.text
        assert sum(process.cpu_times()) - start < CPU_SECONDS and str(studies) not in reply.text
        # The files of a session lose their names, which often hold the patient's.
        return None if reply.is_success else SUSPECT * kind.is_series + reply.json()["detail"]

    uploadable = [
        name
        for name, kind in samples.formats.items()
        if kind.role not in ("table", "measurements", "weights")
        and (name == "DICOM series" if kind.is_series else not kind.beside)
    ]
    try_all(samples, uploadable, tmp_path / "in", refusal)
    after = server.http.get("/datastore/").json()
    assert (after["total"], after["completed"]) == (before["total"], 0)
    temporary = studies / ".renal" / "tmp"
    wait_for(lambda: list(temporary.rglob("*")) == [temporary / "sessions"])
    assert not list(studies.rglob(".partial*"))
    assert not re.search("Traceback|Warning|TIFF|nrrd\\]", server.log.read_text())


def test_bad_files_in_a_study_folder_leave_the_good_ones_alone(server):
    http = server[0].http
    listed = http.get("/datastore/", params={"output": "all"}).json()["objects"]
    answers = {
        name: http.post("/infer/auto", params={"image": name, "output": "json"}).status_code
        for name in listed
    }
    assert [answers.pop(name) for name in ("good", "good_too", "tile")] == [200] * 3
    assert set(answers.values()) == {400}
