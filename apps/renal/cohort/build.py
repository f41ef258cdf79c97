"""A cohort from start to end: list the scans, do what is not yet done, and give the rows."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import renal
from renal import api, terminal
from renal.cohort.cluster import Worker, on_ray
from renal.cohort.jobs import Job
from renal.cohort.journal import Journal, open_journal
from renal.cohort.rows import Row, add_changes, entry_of, row_of
from renal.cohort.run import Run, scan_ids
from renal.cohort.work import Outcome, Recipe, work
from renal.patients.table import PatientTable
from renal_core.errors import NotFoundError

#: One scan is read while another is segmented.
_AT_ONCE_HERE = 2


@dataclass(frozen=True)
class Cohort:
    rows: list[Row]
    reused: int
    """Jobs that an earlier run had finished."""
    not_in_table: list[str]
    without_scan: list[str]
    """Ids in the patient table that no scan has."""


def build_cohort(
    list_jobs: Callable[[], list[Job]],
    recipe: Recipe,
    table: Path,
    *,
    patients: PatientTable,
    labels_folder: Path | None = None,
    ray_address: str | None = None,
    relist: bool = False,
) -> Cohort:
    """With ``relist``, jobs are listed again after the work: an archive shows phases only then."""
    modalities = [model.modality for model in recipe.models]
    versions = [api.weights_version(model, recipe.weights[model.name]) for model in recipe.models]
    settings = renal.__version__, *versions, recipe.margin_mm
    jobs = list_jobs()
    if not jobs:
        raise NotFoundError("found no scans there")
    with ExitStack() as stack:
        run = Run(stack.enter_context(open_journal(table, str(settings))), labels_folder)
        here: tuple[Worker, int] = partial(work, recipe=recipe), _AT_ONCE_HERE
        workers = here if ray_address is None else stack.enter_context(on_ray(ray_address, recipe))
        bar = stack.enter_context(terminal.progress_bar())
        reused, seen = sum(map(run.is_done, jobs)), set[tuple[str, str]]()
        while fresh := [job for job in jobs if (job.id, job.fingerprint) not in seen]:
            seen.update((job.id, job.fingerprint) for job in fresh)
            due = [j for j in fresh if not _other_modality(j, modalities) and not run.is_done(j)]
            task = bar.add_task("Measuring", total=len(due))
            run.through(due, *workers, partial(bar.advance, task))
            jobs = list_jobs() if relist and due else jobs
        return _joined(_scans(jobs, run.journal, modalities), patients, reused)


def _other_modality(job: Job, modalities: list[str]) -> str | None:
    own = job.facts.get("Modality", modalities[0])
    return None if own in modalities else f"it is {own}, and not {' or '.join(modalities)}"


def _scans(
    jobs: list[Job], journal: Journal, modalities: list[str]
) -> Iterator[tuple[str, Job, Outcome | str]]:
    for job in sorted(jobs, key=lambda job: job.id):
        outcomes = journal.outcomes(job) or []
        if not outcomes:
            yield job.id, job, _other_modality(job, modalities) or "it holds no stack of slices"
        for scan_id, outcome in zip(scan_ids(job, outcomes), outcomes, strict=True):
            yield scan_id, job, outcome


def _joined(
    scans: Iterator[tuple[str, Job, Outcome | str]], patients: PatientTable, reused: int
) -> Cohort:
    rows, unknown, used = [], [], set()
    for scan_id, job, outcome in scans:
        entry = entry_of(scan_id, job, patients)
        rows.append(row_of(scan_id, job, outcome, entry))
        if entry:
            used.add((entry.id, entry.date))
        elif patients.entries and rows[-1]["status"] != "skipped":
            unknown.append(scan_id)
    add_changes(rows)
    unused = [entry.id for entry in patients.entries if (entry.id, entry.date) not in used]
    return Cohort(rows, reused, unknown, unused)
