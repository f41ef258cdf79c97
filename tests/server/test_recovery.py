"""Jobs that fail, and what starts by itself afterwards."""

import errno
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from renal.learning.retraining import Retraining
from renal.server import jobs as job_module
from renal.server.due_training import DueTraining
from renal.server.jobs import Jobs
from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal_core.errors import RenalError, UnavailableError
from renal_core.formats.volumes import write_volume
from renal_core.models import model_named
from renal_trainers.run_folder import RunFolder
from tests.support.guarded import guarded, small_case, visitor
from tests.support.server import serving, wait_for


def failing(error):
    def work(*_, **__):
        raise error

    return work


@dataclass(eq=False)
class Trainee:
    """Stands for the retraining of one model."""

    model: SimpleNamespace
    labels: int
    errors: list = field(default_factory=list)

    def interrupted(self):
        return False

    def new_labels(self):
        return self.labels

    def __call__(self, stop):
        if self.errors:
            raise self.errors.pop()
        self.labels = 0


def test_the_schedule_trains_every_model_in_turn_and_again_after_an_outage(monkeypatch):
    monkeypatch.setattr(job_module, "_FIRST_REST_SECONDS", 0)
    trainees = {
        x: Trainee(SimpleNamespace(name=x), n) for x, n in {"ct": 2, "us": 0, "mr": 1}.items()
    }
    trainees["ct"].errors.append(UnavailableError("the archive is down"))
    due = DueTraining(trainees, jobs := Jobs("training"), None)

    def runs():
        for _ in range(5):
            due.start_next()
            wait_for(lambda: not jobs.running)
        return [(x["request"]["model"], x["status"]) for x in jobs.status(everything=True)]

    due.call_all()
    assert runs() == [("ct", "ERROR"), ("mr", "DONE"), ("ct", "DONE")]
    trainees["us"].labels = 1
    assert len(runs()) == 3


def test_the_rest_after_a_failure_is_short_and_doubles(monkeypatch):
    clock, jobs, rests = SimpleNamespace(now=0), Jobs("scoring"), []
    frozen = SimpleNamespace(monotonic=lambda: clock.now, strftime=time.strftime)
    monkeypatch.setattr(job_module, "time", frozen)
    broken = failing(UnavailableError("the archive is down"))
    for work in (broken, broken, bool, broken):
        jobs.start({}, work)
        wait_for(lambda: not jobs.running)
        began = clock.now
        while jobs.resting:
            clock.now += 1
        rests.append(clock.now - began)
    assert rests == [10, 20, 0, 10]


@pytest.mark.parametrize(
    ("error", "status"),
    [(OSError(errno.ENOSPC, "No space left"), 507), (UnavailableError("no archive"), 503)],
)
def test_a_job_that_is_waited_for_names_an_outage(tmp_path, monkeypatch, error, status):
    monkeypatch.setattr(Retraining, "__call__", failing(error))
    with guarded(tmp_path) as guard:
        client = visitor(guard)
        assert client.post("/train/ct_kidney_tumor?run_sync=true").status_code == status
        assert client.get("/train/").json()["status"] == "ERROR"
        assert client.get("/scoring/").status_code == client.get("/batch/infer").status_code == 404


@pytest.fixture
def retraining(tmp_path):
    scan, label = small_case()
    write_volume(scan, tmp_path / "a.nii.gz")
    write_volume(label, tmp_path / "labels/final/a.nii.gz")
    settings = Settings(studies=str(tmp_path), device="cpu")
    store = open_datastore(settings)
    store.sync()
    return Retraining(store, model_named("ct_kidney_tumor"), settings)


def test_a_preparation_that_fills_the_disk_gives_the_room_back(retraining, monkeypatch):
    monkeypatch.setattr(RunFolder, "add_case", failing(OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(OSError, match="No space"):
        retraining()
    assert not retraining.run.path.exists()


def test_a_run_waits_for_room_but_is_dropped_if_it_cannot_go_on(retraining, monkeypatch):
    monkeypatch.setattr("sys.executable", shutil.which("false"))
    with monkeypatch.context() as full, pytest.raises(OSError, match="disk is full"):
        full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        retraining()
    assert retraining.interrupted()
    with pytest.raises(RenalError, match="training failed"):
        retraining()
    assert not retraining.interrupted()
    assert retraining.run.log.exists()


def test_a_run_killed_while_it_was_prepared_counts_as_interrupted(retraining):
    retraining.run.path.mkdir()
    assert retraining.interrupted()


def test_a_server_that_is_terminated_removes_its_sessions(tmp_path):
    with serving(tmp_path) as server:
        server.http.put("/session/", files={"files": ("scan.nii", b"voxels")}).raise_for_status()
        assert list(tmp_path.rglob("image.nii"))
        server.process.terminate()
        server.process.wait(60)
    assert not list(tmp_path.rglob("image.nii"))


def test_threads_reuse_the_memory_that_others_have_freed():
    """Eight threads each need 20 MB, one after the other."""
    program = """if True:
        import threading, psutil
        from renal.server.memory import share_heaps
        share_heaps()
        turn, done = threading.Lock(), threading.Barrier(9)
        def serve():
            with turn:
                for _ in range(2):
                    bytearray(20_000_000)
            done.wait()
            done.wait()
        before = psutil.Process().memory_info().rss
        for _ in range(8):
            threading.Thread(target=serve).start()
        done.wait()
        print(psutil.Process().memory_info().rss - before)
        done.wait()"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 70e6
