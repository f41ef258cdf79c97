"""What goes wrong. An outage goes on until users have felt it."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import psutil

from benchmarks.soak.crew import Crew
from benchmarks.soak.disks import Disk
from benchmarks.soak.programs import Archive, Server, within
from benchmarks.soak.scanner import Scanner
from benchmarks.soak.traffic import NO_ANSWER
from renal_core.models import DEFAULT_MODEL

PATIENCE_SECONDS = 420

#: With a little room now and then, a write fails at any of its steps, and not only the first.
_ROOM_BYTES = (0, 0, 0, 4 << 10, 16 << 10, 48 << 10, 160 << 10, 600 << 10)


@dataclass
class Outages:
    crew: Crew
    server: Server
    archive: Archive
    scanner: Scanner
    server_disk: Disk
    archive_disk: Disk
    missed: list[str] = field(default_factory=list)
    """What should have happened, and did not."""

    def restart_orthanc(self, seconds: float) -> None:
        self._without_orthanc("Orthanc stopped", self.archive.close, seconds)

    def kill_orthanc(self, seconds: float) -> None:
        self._without_orthanc("Orthanc killed", self.archive.kill, seconds)

    def fill_server_disk(self, seconds: float) -> None:
        with self.crew.traffic.outage("Server's disk full", 503, 507) as outage:
            self._fill(self.server_disk, seconds, "a 507", lambda: outage.refusals[507])

    def fill_orthanc_disk(self, seconds: float) -> None:
        def held_up() -> bool:
            return "not yet sent" in (self.crew.status()["problem"] or "")

        with self.scanner.sending, self.crew.traffic.outage("Orthanc's disk full", 503):
            self._fill(self.archive_disk, seconds, "a label that Orthanc refuses", held_up)

    def kill_during_a_save(self) -> None:
        self.crew.ledger.saving.clear()
        self.expect("a save", self.crew.ledger.saving.is_set, 0.005)
        time.sleep(random.uniform(0.01, 0.05))
        self._kill_server("Server killed in a save")

    def kill_during_training(self) -> None:
        checkpoint = self.server.workspace / "training" / DEFAULT_MODEL / "finder.checkpoint"
        self.crew.admin.ask("POST", f"/train/{DEFAULT_MODEL}", json={"again": True}, also=[429])
        self.expect("a checkpoint", lambda: checkpoint.exists() and self.server.children(), 0.2)
        before = len(self.crew.retrainings())
        self._kill_server("Server killed in training")
        self.expect("the killed training's verdict", lambda: len(self.crew.retrainings()) > before)

    def expect(self, what: str, condition: Callable[[], object], pause: float = 2) -> None:
        if not within(PATIENCE_SECONDS, condition, pause):
            self.missed.append(f"waited in vain for {what}")

    def _without_orthanc(self, name: str, end: Callable[[], None], seconds: float) -> None:
        # A picture that is being relayed to OHIF may break off.
        with self.scanner.sending, self.crew.traffic.outage(name, 503, NO_ANSWER):
            end()
            time.sleep(seconds)
            self.expect("word that Orthanc is down", lambda: self.crew.status()["problem"])
            self.archive.start()

    def _fill(self, disk: Disk, seconds: float, what: str, felt: Callable[[], object]) -> None:
        end, noticed = time.monotonic() + seconds, False

        def over() -> bool:
            nonlocal noticed
            disk.fill(but=random.choice(_ROOM_BYTES) if noticed else 0)
            noticed = noticed or bool(felt())
            return noticed and time.monotonic() > end

        if not within(seconds + PATIENCE_SECONDS, over):
            self.missed.append(f"waited in vain for {what}")
        disk.free()

    def _kill_server(self, name: str) -> None:
        with self.crew.traffic.outage(name, NO_ANSWER):
            children = self.server.children()
            self.server.kill()
            self.expect("the trainers to end with the server", lambda: all(map(_ended, children)))
            self.server.start()


def _ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
