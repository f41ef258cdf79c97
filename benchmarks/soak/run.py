"""The course of a soak, and its findings."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks.soak import vitals
from benchmarks.soak.crew import Crew
from benchmarks.soak.disks import small_disk
from benchmarks.soak.ledger import Save, current_finals, held_by
from benchmarks.soak.outages import Outages
from benchmarks.soak.programs import Archive, Server, within
from benchmarks.soak.scanner import Scanner
from benchmarks.soak.traffic import Client

#: Each outage's start and least length, as shares of the run.
_TIMETABLE = (
    (0.22, 0.05, Outages.restart_orthanc),
    (0.40, 0.07, Outages.fill_server_disk),
    (0.58, 0.07, Outages.fill_orthanc_disk),
    (0.78, 0.02, Outages.kill_orthanc),
)
_TRAIN_STEPS = 3


@dataclass(frozen=True)
class Finding:
    subject: str
    figure: str
    breaches: Sequence[object] = ()


def soak(folder: Path, minutes: float) -> list[Finding]:
    """The server is killed only after the timed part, so that one process lives through that."""
    with ExitStack() as stack:
        disks = [stack.enter_context(small_disk(folder / name)) for name in ("server", "storage")]
        archive = stack.enter_context(Archive(folder / "orthanc", disks[1].path))
        studies, scanner = archive.orthanc.dicomweb_url, Scanner(archive)
        server = Server(
            studies, disks[0].path, folder / "server.log", device="cpu", validation_patients=1,
            train_steps=_TRAIN_STEPS, train_cron=f"*/{min(max(round(minutes / 4), 1), 30)} * * * *",
        )  # fmt: skip
        with server:
            crew = Crew(server, scanner)
            outages = Outages(crew, server, archive, scanner, *disks)
            findings = _timed_part(outages, 60 * minutes)
            findings.append(_at_rest(outages, "Temporary files"))
            _say("Killing the server")
            with crew.at_work():
                outages.kill_during_a_save()
                outages.kill_during_training()
            findings.append(_at_rest(outages, "Temporary files after the kills"))
            _say("Reading every label back")
            held = held_by(crew.admin)
        with Server(studies, folder / "empty", server.log, scoring=False) as other:
            client = Client(other.url, crew.traffic)
            outages.expect("the archive's list", lambda: client.get("/datastore/").json()["total"])
            archived = held_by(client)
        return [*_labels(crew, held, archived), *_answers(outages), *findings]


def _timed_part(outages: Outages, seconds: float) -> list[Finding]:
    samples, began = list[vitals.Sample](), time.monotonic()
    with outages.crew.at_work((lambda: samples.append(vitals.sample_of(outages.server)), 2)):
        for start, length, outage in _TIMETABLE:
            time.sleep(max(began + start * seconds - time.monotonic(), 0))
            _say(outage.__name__.replace("_", " ").capitalize())
            outage(outages, length * seconds)
        time.sleep(max(began + seconds - time.monotonic(), 0))
        outcomes = Counter(event["outcome"] for event in outages.crew.retrainings())
        quarters = vitals.by_quarter(samples)

    def series(name: str) -> str:
        return ", ".join(f"{getattr(quarter, name):.0f}" for quarter in quarters)

    return [
        Finding("Scheduled retrainings", _counts(outcomes), [] if outcomes else ["none ended"]),
        Finding("Server's MB, by quarter", series("server_mb"), vitals.risen(quarters)),
        Finding("Peak MB with training", series("tree_mb")),
        Finding("Open files", series("files")),
        Finding("Threads", series("threads")),
    ]


def _at_rest(outages: Outages, subject: str) -> Finding:
    crew, left = outages.crew, list[Path]()
    _say("Waiting for the work in the background to end")
    outages.expect("every label to reach Orthanc", lambda: not crew.status()["pending"])
    outages.expect("training to end", lambda: not crew.is_training())
    outages.expect("every unlabelled scan to be scored", lambda: not crew.undrafted())

    def tidy() -> bool:
        left[:] = outages.server.temporary_files()
        return not left

    # Sessions have to expire, and the schedule may have started another run.
    within(45, tidy)
    outages.expect("training to end", lambda: tidy() or not crew.is_training())
    within(5, tidy)
    return Finding(subject, str(len(left)), left)


def _labels(crew: Crew, held: list[Save], archived: list[Save]) -> list[Finding]:
    ledger = crew.ledger
    saves, finals = len(ledger.acknowledged), sum(x.tag == "final" for x in ledger.acknowledged)
    lost, missing = ledger.lost(held), ledger.not_archived(archived)
    twice = [f"{scan} was served twice" for scan, n in Counter(ledger.served).items() if n > 1]
    strange = [
        *ledger.never_sent(held + archived),
        *current_finals(held) ^ current_finals(archived),
    ]
    return [
        Finding("Cases served", str(len(ledger.served)), twice if saves else ["none was saved"]),
        Finding("Acknowledged saves kept", f"{saves - len(lost)} of {saves}", lost),
        Finding("Finals from Orthanc alone", f"{finals - len(missing)} of {finals}", missing),
        Finding("Labels that are not as sent", str(len(strange)), strange),
    ]


def _answers(outages: Outages) -> list[Finding]:
    traffic, log = outages.crew.traffic, outages.server.log.read_text(errors="replace")
    tracebacks = [f"Traceback{text[:3000]}" for text in log.split("Traceback")[1:]]
    return [
        Finding("Answers", _counts(Counter(traffic.statuses)), traffic.wrong),
        *(
            Finding(f"  {x.name}, {x.end - x.start:.0f} s", _counts(+x.refusals))
            for x in traffic.outages
        ),
        Finding("Waits in vain", str(len(outages.missed)), outages.missed),
        Finding("Server's log", f"{len(log.splitlines())} lines", tracebacks),
    ]


def _counts(counter: Counter[int] | Counter[str]) -> str:
    return ", ".join(f"{key or 'none'}: {n}" for key, n in counter.most_common()) or "0"


def _say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)
