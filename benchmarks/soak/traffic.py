"""Requests made as a patient user makes them, and a record of how each was answered."""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx

#: Stands for the status when no whole answer came.
NO_ANSWER = 0

_RETRY_SECONDS, _GIVE_UP_SECONDS = 3, 600


@dataclass
class Outage:
    name: str
    excuses: Collection[int]
    """The statuses that it may cause."""
    start: float = field(default_factory=time.monotonic)
    end: float = math.inf
    refusals: Counter[int] = field(default_factory=Counter)


class Traffic:
    def __init__(self) -> None:
        self.statuses: list[int] = []
        self.outages: list[Outage] = []
        self.wrong: list[str] = []
        """Each answer that nothing excuses."""

    @contextmanager
    def outage(self, name: str, *excuses: int) -> Iterator[Outage]:
        self.outages.append(outage := Outage(name, excuses))
        try:
            yield outage
        finally:
            outage.end = time.monotonic()

    def judge_failure(self, asked: str, began: float, status: int, cause: str | None) -> None:
        """It must name its cause, and come from an outage that was under way."""
        for outage in self.outages:
            if cause and status in outage.excuses and began <= outage.end:
                outage.refusals[status] += 1
                return
        self.wrong.append(f"{asked} got {status or 'no answer'}: {cause}")


class Client:
    def __init__(self, url: str, traffic: Traffic) -> None:
        self._traffic = traffic
        limits = httpx.Limits(keepalive_expiry=1)
        self._http = httpx.Client(base_url=url, timeout=300, limits=limits, trust_env=False)

    def log_in(self, name: str, password: str) -> None:
        answer = self.ask("POST", "/auth/token", data={"username": name, "password": password})
        self._http.headers["Authorization"] = f"Bearer {answer.json()['access_token']}"

    def get(self, path: str, **query: Any) -> httpx.Response:
        return self.ask("GET", path, params=query)

    def ask(
        self, method: str, path: str, *, also: Collection[int] = (), **options: Any
    ) -> httpx.Response:
        """Tries again through an outage. Statuses under ``also`` are as good as 200."""
        deadline = time.monotonic() + _GIVE_UP_SECONDS
        while (began := time.monotonic()) < deadline:
            try:
                answer = self._http.request(method, path, **options)
                status, cause = answer.status_code, _cause(answer)
            except httpx.TransportError as error:
                status, cause = NO_ANSWER, repr(error)
            self._traffic.statuses.append(status)
            if status == 200 or status in also:
                return answer
            self._traffic.judge_failure(f"{method} {path}", began, status, cause)
            if status not in (NO_ANSWER, 503, 507):
                break
            time.sleep(_RETRY_SECONDS)
        raise GaveUpError(f"{method} {path}")


class GaveUpError(Exception):
    """The traffic's record already holds why."""


def _cause(answer: httpx.Response) -> str | None:
    is_error = answer.is_error and answer.headers.get("content-type") == "application/json"
    return answer.json().get("detail") if is_error else None
