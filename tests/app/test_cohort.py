import csv
import os
import shutil
import subprocess
import sys
from datetime import date

import pytest
from pytest import approx

import renal
from renal.cohort.jobs import Inputs, Job
from renal.cohort.journal import open_journal
from renal.cohort.rows import add_changes, row_of
from renal.cohort.run import Run
from renal.cohort.work import Outcome
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import write_volume
from renal_core.labels import Ct
from renal_core.measurements.ct import measure_ct
from renal_core.mr_phantom import mr_phantom
from tests.support import ray_cluster
from tests.support.cohort import finished, small_scan
from tests.support.command import run_renal
from tests.support.orthanc import running_orthanc, upload_scan
from tests.support.server import wait_for
from tests.support.shapes import kidney, pair


def rows_of(table):
    with table.open(newline="", encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "renal", "cohort", *map(str, arguments)],
        env=os.environ | ray_cluster.ENVIRONMENT,
    )


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Forty volume files, a DICOM series in a subfolder, and a damaged file."""
    folder = tmp_path_factory.mktemp("scans")
    for seed in range(40):
        write_volume(small_scan(seed), folder / f"{seed:03}.nii.gz")
    (folder / "P1" / "ct").mkdir(parents=True)
    for number, dataset in enumerate(ct_series(small_scan(40), "=1+1", SeriesInstanceUID="1.2.3")):
        dataset.save_as(folder / "P1" / "ct" / str(number), enforce_file_format=True)
    (folder / "broken.nii.gz").write_bytes(b"not a scan")
    return folder


@pytest.fixture(scope="module")
def table(scans, tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "cohort.csv"
    assert start(scans, "-o", path).wait() == 1
    return path


def test_each_scan_has_a_row_and_a_failure_does_not_stop_the_rest(scans, table):
    rows, alone = rows_of(table), renal.segment(scans / "007.nii.gz").measurements
    assert [name for name, row in rows.items() if row["status"] != "ok"] == ["broken"]
    assert len(rows) == 42 and rows["broken"]["error"]
    assert rows["007"]["total_kidney_volume_ml"] == str(alone["total_kidney_volume_ml"] or "")
    assert rows["007"]["model_version"] == alone["model_version"]
    assert [rows["1.2.3"][name] for name in ("source", "patient", "date")] == [
        "P1/ct", "'=1+1", "2025-01-01",
    ]  # fmt: skip


def test_a_killed_run_resumes_without_repeating_work(scans, table, tmp_path):
    path = tmp_path / "cohort.csv"
    process = start(scans, "-o", path)
    wait_for(lambda: len(finished(path)) >= 2, 240)
    process.kill()
    process.wait()
    before = finished(path)
    before.pop('"broken"', None)
    assert len(before) < 41
    start(scans, "-o", path).wait()
    assert before.items() <= finished(path).items()
    assert path.read_text() == table.read_text()


def test_a_ray_cluster_gives_the_same_table_although_a_worker_is_killed(scans, table, tmp_path):
    pytest.importorskip("ray")
    path = tmp_path / "cohort.csv"
    with ray_cluster.two_nodes() as cluster:
        process = start(scans, "-o", path, "--ray", cluster.address)
        try:
            wait_for(lambda: process.poll() is not None or finished(path), 240)
            assert process.poll() is None
            wait_for(cluster.busy_workers)[0].kill()
            assert process.wait(300) == 1
        finally:
            process.kill()
    assert rows_of(path) == rows_of(table)


def test_only_a_changed_scan_is_done_again_and_an_edited_label_is_kept(scans, tmp_path, capsys):
    folder, labels = tmp_path / "scans", tmp_path / "out"
    folder.mkdir()
    for name in ("000.nii.gz", "001.nii.gz"):
        shutil.copy(scans / name, folder)
    arguments = "cohort", folder, "-o", tmp_path / "cohort.csv", "--save-labels", labels
    assert "2 measured (0 by an earlier run)" in run_renal(capsys, *arguments)[1]
    shutil.copy(scans / "002.nii.gz", folder / "001.nii.gz")
    assert "2 measured (1 by an earlier run)" in run_renal(capsys, *arguments)[1]
    (labels / "000.nii.gz").write_bytes(b"edited")
    assert "was edited" in run_renal(capsys, *arguments, "--margin-mm", 3)[2]
    assert (labels / "000.nii.gz").read_bytes() == b"edited"


def test_a_scan_that_kills_every_run_is_at_last_listed_as_failed(tmp_path):
    jobs = [Job(name, name, "", lambda name=name: Inputs([name])) for name in ("fatal", "fine")]
    tried = []

    def worker(inputs):
        tried.append(inputs.scan[0])
        return [Outcome({})]

    with open_journal(tmp_path / "cohort.csv", "") as journal:
        for _ in range(3):
            journal.start(jobs[0])
        Run(journal, None).through(jobs, worker, 2, lambda: None)
        assert "three runs died" in journal.outcomes(jobs[0])[0].error
    assert tried == ["fine"]


def test_reviewed_labels_and_a_patient_table_give_classes_and_change(tmp_path, capsys):
    from pyarrow import parquet

    study, tumor = tmp_path / "study", (Ct.tumor, (98, 0, 20), 15)
    labels = {
        "007": pair(tumor),
        "008": pair(tumor, scale=1.1),
        "009": kidney(pair(), centre=(70, 0, 80)),
    }
    for name, label in labels.items():
        write_volume(label.with_array(50 * label.array.astype("i2")), study / f"{name}.nii.gz")
        write_volume(label, study / "labels" / "final" / f"{name}.nii.gz")
    (tmp_path / "patients.csv").write_text(
        "Trial\n\nID;Patient;Date;Age;Height;Note\n007;P;25.03.2020;20;1,50;=SUM(A1)\n"
        "008;P;25.03.2024;24;1,50;-2\n009;P;25.03.2025;25;1,50;\n010;Q;;;;\n"
    )
    arguments = "cohort", study, "--reviewed", "--patients", tmp_path / "patients.csv", "-o"
    status, text, _ = run_renal(capsys, *arguments, tmp_path / "cohort.parquet")
    first, second, cut = parquet.read_table(tmp_path / "cohort.parquet").to_pylist()
    before, after = (row["total_kidney_volume_ml"] for row in (first, second))
    assert status == 0 and "without a scan (1): 010" in text
    assert (first["id"], first["date"], first["Note"]) == ("007", date(2020, 3, 25), "=SUM(A1)")
    assert (first["right_mean_hu"], first["largest_tumor_size_category"]) == (50, "T1a")
    assert first["height_adjusted_tkv_ml_per_m"] == approx(before / 1.5, rel=1e-5)
    assert (first["mayo_class_if_typical"], second["previous_id"]) == ("1B", "007")
    assert second["tkv_percent_per_year"] == approx(100 * ((after / before) ** 0.25 - 1), rel=1e-4)
    assert (cut["truncated"], cut["tkv_change_ml"], cut["mayo_class_if_typical"]) == (
        True,
        None,
        None,
    )
    assert "3 by an earlier run" in run_renal(capsys, *arguments, tmp_path / "cohort.csv")[1]
    assert [row["Note"] for row in rows_of(tmp_path / "cohort.csv").values()] == [
        "'=SUM(A1)",
        "-2",
        "",
    ]


@pytest.mark.parametrize(("patient", "days"), [("P1", 366), ("Anonymous", None), ("000", None)])
def test_scans_with_an_anonymisers_id_are_not_one_patients_visits(patient, days):
    outcome = Outcome(measure_ct(pair()))
    jobs = [
        Job(day, day, "", list, {"PatientID": patient, "StudyDate": day})
        for day in ("20240101", "20250101")
    ]
    add_changes(rows := [row_of(job.id, job, outcome, None) for job in jobs])
    assert rows[1]["days_since_previous"] == days


def test_a_whole_archive_with_its_later_phases(tmp_path, capsys):
    with running_orthanc(tmp_path / "orthanc") as orthanc:
        first = upload_scan(orthanc, small_scan(1), "007", SeriesInstanceUID="1.2.3")[0]
        same = {name: first.get(name) for name in ("SeriesInstanceUID", "StudyInstanceUID")}
        upload_scan(orthanc, small_scan(2), "007", AcquisitionNumber=2, **same)
        upload_scan(orthanc, mr_phantom()[0], "008", SeriesInstanceUID="1.2.4", PatientAge="040Y")
        arguments = (
            orthanc.dicomweb_url,
            "-o",
            tmp_path / "cohort.csv",
            "--workspace",
            tmp_path / "w",
        )
        status, _, error = run_renal(capsys, "cohort", *arguments)
        assert status == 0, error
        mr = rows_of(tmp_path / "cohort.csv")["1.2.4"]
        assert (mr["made_by"], mr["age_years"]) == ("mr_kidney_liver", "40.0")
        assert run_renal(capsys, "cohort", *arguments, "--model", "ct_kidney_tumor")[0] == 0
    rows = rows_of(tmp_path / "cohort.csv")
    assert {name: (row["patient"], row["status"]) for name, row in rows.items()} == {
        "1.2.3": ("007", "ok"), "1.2.3_2": ("007", "ok"), "1.2.4": ("008", "skipped"),
    }  # fmt: skip


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("cohort.xlsx", (), "must end in .csv or .parquet"),
        ("patients.csv", (), "is not a cohort's table"),
        ("cohort.csv", ("--ray", "local"), "the address of a running cluster"),
    ],
)
def test_mistakes_are_refused_before_any_work(scans, tmp_path, capsys, name, more, message):
    (tmp_path / "patients.csv").write_text("id,age\n")
    status, _, error = run_renal(capsys, "cohort", scans, "-o", tmp_path / name, *more)
    assert status == 1 and message in error
