"""One gated retraining on a site's final labels."""

import json
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from filelock import FileLock, Timeout

from renal.learning.examples import example_of, judged_classes, reference_of
from renal.learning.groups import patient_of
from renal.settings import Settings
from renal.slides.parts import catch_up
from renal.store.datastore import Datastore
from renal.store.records import FINAL, Label, Scan
from renal_core.errors import BusyError, RenalError, UnavailableError
from renal_core.files import replacing
from renal_core.labels import present_values
from renal_core.models import DEFAULT_MODEL, Model
from renal_core.weights import load_weights
from renal_infers.runtime import resolve_device
from renal_infers.segmenters import segmenter_for
from renal_trainers import gate
from renal_trainers.cases import Example
from renal_trainers.launch import launch
from renal_trainers.registry import Registry
from renal_trainers.run_folder import Plan, RunFolder

#: Only the most recent labels are used past these numbers, which bounds memory and time.
MAX_TRAINING_SCANS, MAX_VALIDATION_SCANS = 1000, 250

#: By modality and device.
DEFAULT_STEPS = {
    "CT": {"cpu": 400, "cuda": 2000},
    "MR": {"cpu": 1200, "cuda": 2000},
    "US": {"cpu": 400, "cuda": 1500},
    "SM": {"cpu": 800, "cuda": 2000},
}
_SPLIT_FORMAT_VERSION = 1

#: A class in this share of the training scans must be in validation too.
_COMMON_SHARE = 0.25


class Retraining:
    def __init__(self, store: Datastore, model: Model, settings: Settings) -> None:
        self.store = store
        self.model = model
        self.settings = settings
        self.registry = Registry(store.workspace.path / "models", model)
        self.run = RunFolder(store.workspace.folder("training") / model.name)
        self._lock_path = store.workspace.folder("training") / "training.lock"

    def finals(self) -> list[tuple[Scan, Label]]:
        """The labels to learn from, oldest first. Unread files count for the usual model."""
        usual = self.model.name == (self.settings.model or DEFAULT_MODEL)
        scans = {
            scan.id: scan
            for scan in self.store.scans(labelled=True, modality=self.model.modality)
            + (self.store.scans(labelled=True, modality="") if usual else [])
            if not self.store.is_slide(scan)
        }
        labels = sorted(self.store.labels(tag=FINAL) if scans else [], key=lambda x: x.version)
        return [(scans[x.scan], x) for x in labels if x.scan in scans and not _flagged(x)]

    def new_labels(self) -> int:
        """How many final labels came after the last retraining began."""
        last = max((event.get("last_label", 0) for event in self.registry.history()), default=0)
        return sum(label.version > last for _, label in self.finals())

    def interrupted(self) -> bool:
        """Whether a run was begun that no process is working on."""
        if not self.run.path.exists():
            return False
        try:
            with FileLock(self._lock_path, timeout=0):
                return True
        except Timeout:
            return False

    def __call__(
        self,
        *,
        steps: int | None = None,
        again: bool = False,
        stop: threading.Event | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> dict[str, Any]:
        """Resume the interrupted run, or else start one. Returns its ``outcome`` and ``reason``."""
        try:
            with FileLock(self._lock_path, timeout=0):
                return self._locked(steps, again, stop or threading.Event(), tick)
        except Timeout as error:
            raise BusyError("a retraining is already running on this workspace") from error

    def _locked(
        self, steps: int | None, again: bool, stop: threading.Event, tick: Callable[[], None]
    ) -> dict[str, Any]:
        began, device = time.monotonic(), resolve_device(self.settings.device)
        while not stop.is_set() and self.store.identify_next(labelled=True):
            tick()
        unusable = catch_up(self.store) if self.model.modality == "SM" else {}
        finals = {label.version: (scan, label) for scan, label in self.finals()}
        plan = self.run.plan()
        # A run whose labels were withdrawn or replaced since must not be finished.
        if not (plan and plan.parent == self.registry.live and {*plan.training} <= finals.keys()):
            if not (self.new_labels() or (again and finals)):
                self.run.discard()
                return {
                    "outcome": "unchanged",
                    "reason": "there is no new final label to learn from",
                } | ({"skipped": unusable} if unusable else {})
            steps = steps or self.settings.train_steps or DEFAULT_STEPS[self.model.modality][device]
            try:
                plan = self._prepare(finals, steps, stop, unusable)
            except Exception:
                self.run.discard()  # It may be what fills the disk.
                raise
        if not stop.is_set() and not self.run.result.exists():
            self._train(device, stop, tick)
        verdict = None if stop.is_set() else self._judge(plan, finals, stop)
        if verdict is None:
            self.run.discard()
            return {"outcome": "stopped", "reason": "it was stopped on request"}
        event = self.registry.add(
            self.run.result, parent=plan.parent, outcome=verdict.outcome, reason=verdict.reason,
            dice=verdict.dice, curve=self.run.curve(), steps=plan.steps, skipped=plan.skipped,
            training_scans=len(plan.training), validation_scans=len(plan.validation),
            last_label=plan.last_label,
            processes=load_weights(self.model, self.run.result).notes["processes"],
            seconds=round(time.monotonic() - began),
        )  # fmt: skip
        self.run.discard()
        return event

    def _train(self, device: str, stop: threading.Event, tick: Callable[[], None]) -> None:
        before = self.run.curve()
        try:
            launch(
                self.run, device=device, processes=self.settings.train_processes,
                torchrun=self.settings.torchrun, stop=stop, tick=tick,
            )  # fmt: skip
        except RenalError:
            # If it got no further it never will, and it would stand in the way of every later run.
            if self.run.curve() == before:
                self.run.discard()
            raise

    def _prepare(
        self,
        finals: dict[int, tuple[Scan, Label]],
        steps: int,
        stop: threading.Event,
        skipped: dict[str, str],
    ) -> Plan:
        self.run.discard()
        self.run.path.mkdir()
        parent = self.registry.live
        shutil.copyfile(self.registry.path(parent), self.run.start)
        sized = load_weights(self.model, self.run.start).model
        split = self.split([patient_of(scan) for scan, _ in finals.values()])
        validation = [key for key, (scan, _) in finals.items() if split[patient_of(scan)]]
        training, classes = [], Counter[str]()
        for key in sorted(finals.keys() - validation)[-MAX_TRAINING_SCANS:]:
            if stop.is_set():
                break
            if example := self._example(*finals[key], skipped):
                self.run.add_case(key, example, sized)
                present = set(present_values(example.label.array))
                judged = judged_classes(self.model, example.labelled or frozenset(present))
                classes.update(name for name, values in judged.items() if present & {*values})
                training.append(key)
        if not training and not stop.is_set():
            causes = "".join(f"; {scan}: {cause}" for scan, cause in list(skipped.items())[:3])
            raise RenalError(f"no final label can be used for training{causes}")
        common = [name for name, count in classes.items() if count >= _COMMON_SHARE * len(training)]
        plan = Plan(
            self.model.name, parent, steps, training,
            validation[-MAX_VALIDATION_SCANS:], max(finals), common, skipped,
        )  # fmt: skip
        self.run.set_plan(plan)
        return plan

    def _judge(
        self, plan: Plan, finals: dict[int, tuple[Scan, Label]], stop: threading.Event
    ) -> gate.Verdict | None:
        live, candidate = (
            segmenter_for(load_weights(self.model, path), device=self.settings.device)
            for path in (self.run.start, self.run.result)
        )
        comparisons, patients = [], set()
        for scan, label in (finals[key] for key in plan.validation if key in finals):
            if stop.is_set():
                return None
            if example := self._example(scan, label, plan.skipped):
                old, new = (segmenter(example.scan).label.array for segmenter in (live, candidate))
                classes = judged_classes(self.model, example.labelled or self._in_use(plan))
                comparisons.append(gate.compare(reference_of(example), old, new, classes))
                patients.add(patient_of(scan))
        before, after = (each.notes.get("assessed", ()) for each in (live, candidate))
        return gate.judge(
            comparisons, patients=len(patients), needed=self.settings.validation_patients,
            taught=plan.taught, new=[name for name in after if name not in before],
        )  # fmt: skip

    def _in_use(self, plan: Plan) -> frozenset[int]:
        """The classes that a label which does not say stands for."""
        labels = self.model.labels
        return frozenset(
            labels[name] for name in (plan.taught if self.model.modality == "SM" else labels)
        )

    def _example(self, scan: Scan, label: Label, skipped: dict[str, str]) -> Example | None:
        try:
            return example_of(self.store, scan, label, self.model)
        except UnavailableError:
            raise
        except RenalError as error:
            skipped[scan.id] = str(error)
            return None

    def split(self, patients: list[str]) -> dict[str, bool]:
        """Whether each patient is for validation. A place, once given, is kept for good."""
        path = self.registry.folder / "split.json"
        split = json.loads(path.read_bytes())["validation"] if path.exists() else {}
        split = gate.extended_split(split, patients)
        with replacing(path, durable=True) as partial:
            partial.write_text(
                json.dumps({"format_version": _SPLIT_FORMAT_VERSION, "validation": split})
            )
        return split


def _flagged(label: Label) -> bool:
    """Whether a reviewer has marked the label as wrong."""
    return bool((label.info.get("segmentationMeta") or {}).get("status") == "flagged")
