"""Everyone who uses the server: eight annotators, an admin, a script and the scanner."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.soak.annotator import Annotator, measure_a_large_file
from benchmarks.soak.ledger import Ledger
from benchmarks.soak.programs import Server
from benchmarks.soak.scanner import Scanner
from benchmarks.soak.traffic import Client, GaveUpError, Traffic
from renal.server.accounts import Accounts, Role
from renal_core.models import DEFAULT_MODEL

ROLES = {f"reader{n}": Role.annotator for n in range(1, 7)} | {
    f"reviewer{n}": Role.reviewer for n in (1, 2)
}

#: The scanner keeps this many cases ahead of the annotators.
_BACKLOG = 10

#: Something to do again and again, and the pause in seconds after each time.
type Chore = tuple[Callable[[], object], float]


class Crew:
    def __init__(self, server: Server, scanner: Scanner) -> None:
        self.ledger, self.traffic = Ledger(), Traffic()
        self._server, self._scanner = server, scanner
        self.admin = self._client("admin", Role.admin)
        self._annotators = [
            Annotator(name, seed, self._client(name, role), self.ledger, scanner.studies)
            for seed, (name, role) in enumerate(ROLES.items())
        ]
        self._seen: set[str] = set()
        self._scan()

    @contextmanager
    def at_work(self, *others: Chore) -> Iterator[None]:
        leaving = threading.Event()
        for annotator in self._annotators:
            annotator.leaving = leaving
        chores = [(annotator.work, 0.0) for annotator in self._annotators]
        chores += [(self._scan, 2), (self._administer, 15), (self._measure, 15), *others]
        threads = [threading.Thread(target=self._repeat, args=(*x, leaving)) for x in chores]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            leaving.set()
            for thread in threads:
                thread.join()

    def status(self) -> dict[str, Any]:
        return self.admin.get("/datastore/").json()

    def model(self) -> dict[str, Any]:
        return self.admin.get(f"/model/info/{DEFAULT_MODEL}").json()

    def retrainings(self) -> list[dict[str, Any]]:
        """Those that reached a verdict."""
        return [event for event in self.model()["history"] if "curve" in event]

    def is_training(self) -> bool:
        query = {"check_if_running": True}
        return self.admin.ask("GET", "/train/", params=query, also=[404]).is_success

    def undrafted(self) -> list[str]:
        """The unlabelled scans of which the live model has left no draft."""
        live = self.model()["version"]
        objects = self.admin.get("/datastore/", output="all").json()["objects"]
        return [
            scan
            for scan in self._scanner.studies
            if "final" not in (labels := objects.get(scan, {}).get("labels", {}))
            and labels.get("original", {}).get("info", {}).get("model_version") != live
        ]

    def _client(self, name: str, role: Role) -> Client:
        password, client = secrets.token_hex(), Client(self._server.url, self.traffic)
        Accounts(self._server.workspace).add(name, role, password)
        client.log_in(name, password)
        return client

    def _scan(self) -> None:
        with self._scanner.sending:
            while len(self._scanner.studies) < len(self.ledger.served) + _BACKLOG:
                self._scanner.send()

    def _administer(self) -> None:
        """Every new version goes live, whatever the gate said, so that all is scored anew."""
        self.admin.get("/")
        for version in (event["version"] for event in self.retrainings()[-1:]):
            if version not in self._seen and self._server.command("models", "use", version):
                self._seen.add(version)

    def _measure(self) -> None:
        measure_a_large_file(self.admin, self._scanner.studies[min(self._scanner.studies.copy())])

    def _repeat(self, chore: Callable[[], object], pause: float, leaving: threading.Event) -> None:
        while not leaving.is_set():
            try:
                chore()
            except GaveUpError as error:
                self.traffic.wrong.append(f"gave up on {error}")
            except Exception as error:
                self.traffic.wrong.append(repr(error))
            leaving.wait(pause)
