"""Working through a cohort's jobs, so that no finished one is ever done again."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from renal import api, batch
from renal.cohort.cluster import Worker
from renal.cohort.jobs import Job
from renal.cohort.journal import Journal
from renal.cohort.work import Outcome, failure
from renal_core.formats.volumes import Source

#: A job that was under way when this many runs died may be the cause, and is run last and alone.
_SUSPECT_STARTS = 2


def scan_ids(job: Job, outcomes: Sequence[Outcome]) -> list[str]:
    """Further phases of a DICOM series add _2, _3 and so on."""
    return [f"{job.id}_{n}" if n > 1 else job.id for n in range(1, len(outcomes) + 1)]


@dataclass(frozen=True)
class Run:
    journal: Journal
    labels_folder: Path | None

    def is_done(self, job: Job) -> bool:
        """A failure does not count: the archive may answer this time."""
        outcomes = self.journal.outcomes(job)
        if outcomes is None or any(outcome.error for outcome in outcomes):
            return False
        folder = self.labels_folder
        return not folder or all((folder / f"{x}.nii.gz").exists() for x in scan_ids(job, outcomes))

    def through(
        self, jobs: Sequence[Job], worker: Worker, at_once: int, done: Callable[[], object]
    ) -> None:
        usual: list[Job] = []
        suspects: list[Job] = []
        for job in jobs:
            (suspects if self.journal.starts(job) >= _SUSPECT_STARTS else usual).append(job)
        for group, threads in ((usual, at_once), (suspects, 1)):
            with ThreadPoolExecutor(threads) as pool:
                try:
                    for _ in pool.map(lambda job: self._do(job, worker), group):
                        done()
                finally:
                    pool.shutdown(cancel_futures=True)

    def _do(self, job: Job, worker: Worker) -> None:
        if self.journal.starts(job) > _SUSPECT_STARTS:
            outcomes = [Outcome(error="three runs died on this scan, perhaps for lack of memory")]
        else:
            self.journal.start(job)
            try:
                outcomes = list(self._saved(job, worker(job.fetch())))
            except Exception as error:  # Whatever one scan does, the others must go on.
                outcomes = [failure(error)]
        self.journal.finish(job, outcomes)

    def _saved(self, job: Job, outcomes: list[Outcome]) -> Iterator[Outcome]:
        for name, outcome in zip(scan_ids(job, outcomes), outcomes, strict=True):
            if self.labels_folder and outcome.label and outcome.figures:
                batch.check_destination(
                    Source(name, Path()), self.labels_folder, [], overwrite=False
                )
                api.Result(outcome.label, outcome.figures).save(self.labels_folder, name)
            yield outcome
