"""All that one fine-tuning run needs and leaves, so that it can resume or span machines."""

from __future__ import annotations

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from renal_core.files import replacing
from renal_core.models import Model, Stage
from renal_trainers.cases import Case, Example
from renal_trainers.preparation import prepare_site_case

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Plan:
    model: str
    parent: str
    """The registry's name for the version that is fine-tuned."""
    steps: int
    training: list[int]
    """Label versions."""
    validation: list[int]
    last_label: int
    taught: list[str]
    skipped: dict[str, str]
    """Why each unusable scan was left out."""
    format_version: int = FORMAT_VERSION


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.start = path / "start.safetensors"
        self.result = path / "result.safetensors"
        self.log = path.with_name(f"{path.name}.log")
        """Beside the folder, so that it outlasts a run that failed."""

    def plan(self) -> Plan | None:
        """None unless a run is prepared and can be taken up."""
        fields = self._read("plan.json")
        return Plan(**fields) if fields.get("format_version") == FORMAT_VERSION else None

    def set_plan(self, plan: Plan) -> None:
        self._write("plan.json", asdict(plan))

    def discard(self) -> None:
        """The plan goes first, so that half a run is never taken up."""
        (self.path / "plan.json").unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)

    def curve(self) -> list[dict[str, Any]]:
        """The ``stage``, ``step``, ``loss`` and the share ``done`` of the whole run, over time."""
        return list(self._read("curve.json").get("points", []))

    def extend_curve(self, point: dict[str, Any]) -> None:
        self._write("curve.json", {"points": [*self.curve(), point]})

    def add_case(self, key: int, example: Example, model: Model) -> None:
        for stage in model.stages:
            case = prepare_site_case(example, model, stage)
            arrays = {"image": case.image, "label": case.label, "spacing_mm": case.spacing_mm}
            if case.labelled is not None:
                arrays["labelled"] = np.array(sorted(case.labelled), np.uint8)
            with replacing(self._case(key, stage)) as partial:
                partial.write_bytes(save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))

    def case(self, key: int, stage: Stage) -> Case:
        arrays = load_file(self._case(key, stage))
        labelled = frozenset(arrays.pop("labelled").tolist()) if "labelled" in arrays else None
        return Case(**arrays, weight=1.0, labelled=labelled)

    def _case(self, key: int, stage: Stage) -> Path:
        return self.path / "cases" / f"{key}.{stage.name}"

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except FileNotFoundError:
            return {}

    def _write(self, name: str, fields: dict[str, Any]) -> None:
        with replacing(self.path / name, durable=True) as partial:
            partial.write_text(json.dumps(fields))
