"""Watching and stopping jobs, which is the same for every kind."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter

from renal.server.inputs import Admin, Annotator, TheSite
from renal.server.jobs import Jobs
from renal.server.site import Site

router = APIRouter()


def _add_routes(path: str, jobs_of: Callable[[Site], Jobs]) -> None:
    @router.get(path)
    def status(
        site: TheSite, _: Annotator, all: bool = False, check_if_running: bool = False
    ) -> Any:
        return jobs_of(site).status(everything=all, only_running=check_if_running)

    @router.delete(path)
    def stop(site: TheSite, _: Admin) -> Any:
        return jobs_of(site).stop()


_add_routes("/batch/infer", lambda site: site.batch_jobs)
_add_routes("/scoring/", lambda site: site.scoring_jobs)
_add_routes("/train/", lambda site: site.training_jobs)
