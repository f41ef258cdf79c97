"""Everything that one running server holds, and the work that it does in the background."""

from __future__ import annotations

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
from renal.server.jobs import Jobs
from renal.server.reviewer_seats import ReviewerSeats
from renal.server.sessions import Sessions
from renal.server.turns import Turns
from renal.server.working import WorkingLabels
from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal.store.records import Scan
from renal_core.errors import BusyError, ConflictError, NotFoundError, RenalError
from renal_core.models import DEFAULT_MODEL, MODELS, model_named
from renal_infers.segmenter import Segmenter

_CHECK_SECONDS = 2


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._cron = cron_trigger(settings.train_cron) if settings.train_cron else None
        self.store = open_datastore(settings)
        self.workspace = self.store.workspace
        self._lock = FileLock(self.workspace.path / "server.lock", thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout as error:
            raise ConflictError(f"another server is using {self.workspace.path}") from error
        self.workspace.sweep()
        self.sessions = Sessions(self.workspace.folder("tmp") / "sessions")
        self.worklist = Worklist(self.store, settings.lease_minutes)
        self.drafts = Drafts(self.store)
        self.reviewer_seats = ReviewerSeats()
        self.working = WorkingLabels()
        self.retrainings = {
            n: Retraining(self.store, model, settings) for n, model in MODELS.items()
        }
        self.scans_at_once = Turns()
        self.batch_jobs = Jobs("batch inference")
        self.scoring_jobs = Jobs("scoring")
        self.training_jobs = Jobs("training")
        self._scheduler = BackgroundScheduler(job_defaults={"misfire_grace_time": None})

    def start(self) -> None:
        # A check that is still running when the next is due is no cause for a warning.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        if not self.settings.is_archive:
            self.store.sync()
        self.segmenter(DEFAULT_MODEL)
        checks = [self.store.sync, self.sessions.expire, self._train_if_due]
        for check in checks + [self._score_if_due] * self.settings.scoring:
            self._scheduler.add_job(
                check, "interval", seconds=_CHECK_SECONDS, next_run_time=datetime.now()
            )
        for name in MODELS if self._cron else ():
            self._scheduler.add_job(self._train_quietly, self._cron, [name])
        self._scheduler.start()

    def stop(self) -> None:
        """A retraining under way ends with this process, and resumes at the next start."""
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)
        self.batch_jobs.stop()
        self.scoring_jobs.stop()
        self.sessions.expire(everything=True)
        self._lock.release()

    def retraining(self, model: str) -> Retraining:
        return self.retrainings[model_named(model).name]

    def segmenter(self, model: str) -> Segmenter:
        """The live version of a model."""
        return api.load_segmenter(
            model, self.settings.device, self.retraining(model).registry.path()
        )

    def in_background(self, model: str, stop: threading.Event) -> Segmenter:
        """The live version of a model, giving way to annotators."""
        return self.segmenter(model).pausing(partial(self.scans_at_once.wait_for_quiet, stop))

    def preload(self, scan: Scan) -> None:
        """Read a scan in the background, so that the first click need not wait for it."""

        def read() -> None:
            with suppress(RenalError):
                self.store.read_scan(scan)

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
            segmenter = self.in_background(DEFAULT_MODEL, stop)
            waiting, _ = self.drafts.unscored(segmenter)
            if waiting is None:
                break
            with suppress(NotFoundError):
                self.drafts.score(self.store.scan(waiting), segmenter)
                scored += 1
        return {"scored": scored}

    def _score_if_due(self) -> None:
        if self.scoring_jobs.resting or self.store.problem:
            return
        if self.drafts.unscored(self.segmenter(DEFAULT_MODEL))[1]:
            with suppress(BusyError):
                self.score()

    def _train_if_due(self) -> None:
        """After enough new labels, or to finish a run that was interrupted."""
        if self.training_jobs.resting:
            return
        enough = self.settings.train_after
        for name, retraining in self.retrainings.items():
            if retraining.interrupted() or (enough and retraining.new_labels() >= enough):
                self._train_quietly(name)

    def _train_quietly(self, model: str) -> None:
        with suppress(BusyError):
            self.train(model)
