"""Retraining from the command line and in the server, on generated scans."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from renal.learning.groups import patient_of
from renal.learning.schedule import cron_trigger
from renal.store.records import Scan
from renal_core.errors import RenalError
from renal_core.formats.volumes import write_volume
from renal_core.labels import Ct
from renal_core.masks import dilate
from renal_core.phantom import Phantom
from tests.support.orthanc import running_orthanc, stored, upload_scan
from tests.support.server import serving, wait_for

MODEL = "ct_kidney_tumor"


def case(seed):
    """Labelled a voxel wider than the truth, as a site with its own convention might."""
    phantom = Phantom(seed, tumors=(("left", 30),), shape=(180, 130, 44), spacing_mm=(2, 2, 4))
    scan, label = phantom.render()
    wide = label.array.copy()
    for value in (Ct.kidney_right, Ct.kidney_left, Ct.tumor):
        grown = np.stack([dilate(plane) for plane in (label.array == value).T]).T
        wide[grown] = value
    return scan, label.with_array(wide)


def study_folder(folder, *, corrupt=False):
    """The second patient is for validation, and always has a sound label."""
    for seed in range(3):
        scan, label = case(seed)
        if corrupt and seed != 1:
            label = label.with_array(np.roll(label.array, 14, axis=1))
        write_volume(scan, folder / f"p{seed}.nii.gz")
        write_volume(label, folder / f"labels/final/p{seed}.nii.gz")
    return folder


def command(*arguments, studies):
    return [sys.executable, "-m", "renal", *map(str, arguments), "--studies", studies]


def run(*arguments, studies):
    return subprocess.run(command(*arguments, studies=studies), capture_output=True, text=True)


def history(studies):
    return json.loads((studies / f".renal/models/{MODEL}/registry.json").read_text())["history"]


def test_a_model_trained_on_corrupted_labels_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("RENAL_VALIDATION_PATIENTS", "1")
    done = run("train", "--steps", 40, studies=study_folder(tmp_path, corrupt=True))
    assert "is rejected: worse than the live model" in done.stdout, done.stderr
    assert "Live: shipped" in run("models", "history", studies=tmp_path).stdout
    assert "no new final label" in run("train", studies=tmp_path).stdout


def test_two_processes_train_under_torchrun_and_too_few_cases_wait(tmp_path):
    done = run(
        "train", "--steps", 3, "--processes", 2, "--device", "cpu", studies=study_folder(tmp_path)
    )
    assert "is waiting: validation has 1 of the 4 patients" in done.stdout, done.stderr
    (event,) = history(tmp_path)
    assert event["processes"] == 2
    assert (
        run("models", "use", event["version"], studies=tmp_path).stdout
        == f"Live: {event['version']}\n"
    )
    assert run("models", "rollback", studies=tmp_path).stdout == "Live: shipped\n"


def test_a_killed_run_resumes_and_never_runs_twice(tmp_path):
    checkpoint = study_folder(tmp_path) / f".renal/training/{MODEL}/finder.checkpoint"
    with subprocess.Popen(command("train", "--steps", 30, studies=tmp_path)) as first:
        wait_for(checkpoint.with_name("plan.json").exists, 200)
        assert "already running" in run("train", studies=tmp_path).stderr
        wait_for(checkpoint.with_name("curve.json").exists, 200)
        first.send_signal(signal.SIGKILL)
    before = json.loads(checkpoint.with_name("curve.json").read_text())["points"]
    assert run("train", studies=tmp_path).returncode == 0
    (event,) = history(tmp_path)
    assert event["curve"][: len(before)] == before
    done = [point["done"] for point in event["curve"]]
    assert done == sorted(set(done)) and done[-1] == 1


def test_the_whole_loop_on_orthanc(tmp_path):
    """Score, serve, submit, scheduled retraining, promotion, and a new ranking."""
    settings = {"scoring": 1, "train_after": 3, "train_steps": 40, "validation_patients": 1}
    with running_orthanc(tmp_path / "orthanc") as orthanc:
        labels = {}
        for seed in range(5):
            scan, label = case(seed)
            labels[upload_scan(orthanc, scan, f"p{seed}")[0].SeriesInstanceUID] = label
        with serving(orthanc.dicomweb_url, workspace=tmp_path / "workspace", **settings) as server:
            http = server.http

            def drafted_by(version):
                objects = http.get("/datastore/?output=all").json()["objects"].values()
                drafts = [
                    o["labels"].get("original") for o in objects if "final" not in o["labels"]
                ]
                scored = http.get("/scoring/").json().get("status") == "DONE"
                return scored and [d and d["info"]["model_version"] for d in drafts].count(version)

            shipped = http.get("/info/").json()["models"][MODEL]["version"]
            wait_for(lambda: drafted_by(shipped) == 5, 300)
            for _ in range(3):
                served = http.post("/activelearning/random").json()
                assert served["model_version"] == shipped and served["StudyInstanceUID"]
                voxels = labels[served["id"]].array.tobytes("F")
                saved = http.put(
                    f"/datastore/label?image={served['id']}", files={"label": ("label.bin", voxels)}
                )
                saved.raise_for_status()

            wait_for(lambda: http.get("/train/?check_if_running=true").is_success)
            assert http.post(f"/train/{MODEL}").status_code == 429
            wait_for(
                lambda: 0 < http.get("/info/").json()["train_stats"][MODEL]["epoch"] < 100, 300
            )
            outcome = wait_for(lambda: (job := http.get("/train/").json())["end_ts"] and job, 500)
            assert outcome["result"]["outcome"] == "promoted", outcome
            stats = http.get("/info/").json()["train_stats"][MODEL]
            assert stats["total_time"] and stats["best_metric"] > 0.7

            version = outcome["result"]["version"]
            wait_for(lambda: drafted_by(version) == 2, 300)
            assert http.post("/activelearning/random").json()["model_version"] == version != shipped
            assert "promoted" in http.get("/").text and "<polyline" in http.get("/").text
            wait_for(lambda: len(stored(orthanc, Modality="SEG")) == 3)
            assert http.post(f"/model/{MODEL}/rollback").json() == {"live": "shipped"}
            assert http.get("/info/").json()["models"][MODEL]["version"] == shipped


@pytest.mark.parametrize(
    ("expression", "day"),
    [
        ("0 2 * * *", 1),
        ("0 2 * * 0", 7),
        ("0 2 * * 7", 7),
        ("0 2 * * 2-5", 2),
        ("0 2 * * SAT", 6),
        ("0 2 3 * 5", 3),
        ("0 2 9 * *", 9),
    ],
)
def test_cron_expressions_mean_what_they_mean_to_cron(expression, day):
    monday = datetime(2024, 1, 1).astimezone()
    due = cron_trigger(expression).get_next_fire_time(None, monday.astimezone(UTC))
    assert (due.day, due.hour) == (day, 2)


@pytest.mark.parametrize("expression", ["daily", "0 25 * * *", "0 2 * * 9", "0 2 * * someday"])
def test_a_bad_cron_expression_is_refused(expression):
    with pytest.raises(RenalError, match="not a cron expression"):
        cron_trigger(expression)


def test_a_patients_scans_stay_on_one_side_of_the_split():
    scan = Scan("", "", None, "", {})
    ids = ["case_12_s0018", "case_12_visit2", "case_12_2021-03-04_venous", "case_12"]
    assert {patient_of(replace(scan, id=key)) for key in ids} == {"case_12"}
    assert len({patient_of(replace(scan, id=key)) for key in ("kidney_s1", "kidney_s2")}) == 2
    assert patient_of(replace(scan, id="1.2.3", info={"PatientID": "007"})) == "007"
    anonymous = {"PatientID": "Anonymous", "StudyInstanceUID": "1.2"}
    assert patient_of(replace(scan, id="1.2.3", info=anonymous)) == "1.2"
