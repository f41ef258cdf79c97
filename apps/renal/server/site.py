"""Everything that one running server holds, and the work that it does in the background."""

import logging
import threading
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from apscheduler.schedulers.background import BackgroundScheduler
from filelock import FileLock, Timeout

from renal import api
from renal.learning.drafts import Drafts
from renal.learning.retraining import Retraining
from renal.learning.schedule import cron_trigger
from renal.learning.worklist import Worklist
from renal.live.records import Records
from renal.live.rooms import Rooms
from renal.patients.person import stored_person, study_date
from renal.patients.table import PatientTable, read_patients
from renal.scans import BY_MODALITY, default_model
from renal.server.due_training import DueTraining
from renal.server.jobs import Jobs
from renal.server.reviewer_seats import ReviewerSeats
from renal.server.sessions import Sessions
from renal.server.turns import Turns
from renal.server.working import WorkingLabels
from renal.settings import Settings
from renal.slides.parts import catch_up
from renal.store.datastore import open_datastore
from renal.store.records import Scan
from renal_core.errors import BusyError, ConflictError, NotFoundError, RenalError, UnreadableError
from renal_core.measurements.mayo import NOBODY, Person
from renal_core.models import DEFAULT_MODEL, MODELS, Model
from renal_core.own_models import AnyModel, OwnModel, any_model, registered, trainable_model
from renal_infers.runtime import resolve_device
from renal_infers.segmenter import Drafter, Segmenter

_CHECK_SECONDS = 2


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._cron = cron_trigger(settings.train_cron) if settings.train_cron else None
        self.patients = read_patients(settings.patients) if settings.patients else PatientTable()
        self._usual_modality = any_model(settings.model or DEFAULT_MODEL).modality
        self.store = open_datastore(settings)
        self.workspace = self.store.workspace
        self._lock = FileLock(self.workspace.path / "server.lock", thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout as error:
            raise ConflictError(f"another server is using {self.workspace.path}") from error
        self.store.sweep()
        self.store.adopt_settings()
        self.sessions = Sessions(self.workspace.folder("tmp") / "sessions")
        self.worklist = Worklist(self.store, settings.lease_minutes)
        self.drafts = Drafts(self.store, self.person)
        self.reviewer_seats = ReviewerSeats()
        self.working = WorkingLabels()
        self.retrainings = {
            n: Retraining(self.store, model, settings) for n, model in MODELS.items()
        }
        self.scans_at_once = Turns()
        self.rooms = Rooms(self.workspace, settings.live_sources, self.scans_at_once.note)
        self.records = Records(self.workspace)
        self.annotation_problems: dict[str, str] = {}
        self.batch_jobs = Jobs("batch inference")
        self.scoring_jobs = Jobs("scoring")
        self.training_jobs = Jobs("training")
        self._due = DueTraining(self.retrainings, self.training_jobs, settings.train_after)
        self._scheduler = BackgroundScheduler(job_defaults={"misfire_grace_time": None})

    def start(self) -> None:
        # A check that is still running when the next is due is no cause for a warning.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        if not self.settings.is_archive:
            self.store.sync()
        # So that clients are told of a fitting model from the start.
        if self.store.modalities().keys() == {None}:
            self.store.identify_next()
        resolve_device(self.settings.device)
        checks = [self._sync, self.sessions.expire, self.rooms.expire, self._due.start_next]
        for check in checks + [self._score_if_due] * self.settings.scoring:
            self._scheduler.add_job(
                check, "interval", seconds=_CHECK_SECONDS, next_run_time=datetime.now()
            )
        if self._cron:
            self._scheduler.add_job(self._due.call_all, self._cron)
        self._scheduler.start()

    def stop(self) -> None:
        """A retraining under way ends with this process, and resumes at the next start."""
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)
        self.rooms.close()
        self.batch_jobs.stop()
        self.scoring_jobs.stop()
        self.sessions.expire(everything=True)
        self._lock.release()

    def retraining(self, model: str) -> Retraining:
        return self.retrainings[trainable_model(model).name]

    def segmenter(self, model: str) -> Segmenter:
        """The live version of one of our models."""
        return api.load_segmenter(
            model, self.settings.device, self.retraining(model).registry.path()
        )

    def drafter(self, model: AnyModel) -> Drafter:
        if isinstance(model, OwnModel):
            return api.load_drafter(model, self.settings.device)
        return self.segmenter(model.name)

    def drafting(self, modality: str | None) -> AnyModel:
        """The model that drafts a modality: that of the settings, or else the default."""
        name = self.settings.model or ""
        named = MODELS.get(name) or registered().get(name)
        return named if named and named.modality == modality else default_model(modality)

    def segmenter_of(self, scan: Scan) -> Drafter:
        return self.drafter(self.drafting(self.store.modality(scan)))

    def versions(self) -> dict[str, str]:
        """Of our live weights by modality, without loading them. Damaged ones are left out."""
        versions = {}
        for each in self.retrainings.values():
            with suppress(UnreadableError):
                versions[each.model.modality] = api.weights_version(
                    each.model, each.registry.path()
                )
        return versions

    def drafting_versions(self) -> dict[str, str]:
        models = map(self.drafting, BY_MODALITY)
        return self.versions() | {x.modality: x.version for x in models if isinstance(x, OwnModel)}

    def models_in_use(self) -> list[Model]:
        """Ours for the scans' modalities, the most needed first; or else for the usual one."""
        needed = [BY_MODALITY[x] for x in self.store.modalities() if x and x in BY_MODALITY]
        return needed or [BY_MODALITY[self._usual_modality]]

    def person(self, scan: Scan) -> Person:
        """The age and height in the patient table, or else in the scan's info or DICOM."""
        entry = self.patients.find([scan.id, scan.info.get("PatientID")], study_date(scan.info))
        return (entry.person if entry else NOBODY) | stored_person(self.store, scan)

    def unscored(self) -> int:
        """With the files whose modality is still to be found."""
        _, waiting = self.drafts.unscored(self.drafting_versions())
        return waiting + self.store.modalities().get(None, 0)

    def in_background(self, model: AnyModel, stop: threading.Event) -> Drafter:
        """The live version of a model, giving way to annotators."""
        return self.drafter(model).pausing(partial(self.scans_at_once.wait_for_quiet, stop))

    def preload(self, scan: Scan) -> None:
        """Load a scan and its model in the background, so that the first click need not wait."""

        def read() -> None:
            with suppress(RenalError, OSError):
                if not self.store.is_slide(scan):
                    self.store.read_scan(scan)
                    self.segmenter_of(scan)

        self._scheduler.add_job(read, id="preload", replace_existing=True)

    def score(self, *, wait: bool = False) -> Any:
        """Start a job that drafts and scores whatever the live model has not seen."""
        return self.scoring_jobs.start({"method": "uncertainty"}, self._score, wait=wait)

    def train(self, model: str, *, wait: bool = False, **options: Any) -> Any:
        retraining = self.retraining(model)
        return self.training_jobs.start(
            {"model": model}, lambda stop: retraining(stop=stop, **options), wait=wait
        )

    def _score(self, stop: threading.Event) -> dict[str, int]:
        scored = 0
        while not stop.is_set():
            self.scans_at_once.wait_for_quiet(stop)
            waiting, _ = self.drafts.unscored(self.drafting_versions())
            if waiting is None:
                if not (self.store.identify_next(labelled=False) or self.store.identify_next()):
                    break
                continue
            with suppress(NotFoundError):
                scan = self.store.scan(waiting)
                self.drafts.score(scan, self.in_background(self.drafting(scan.modality), stop))
                scored += 1
        return {"scored": scored}

    def _score_if_due(self) -> None:
        if self.scoring_jobs.resting or self.store.problem:
            return
        if self.unscored():
            with suppress(BusyError):
                self.score()

    def _sync(self) -> None:
        self.store.sync()
        self.annotation_problems = catch_up(self.store)
