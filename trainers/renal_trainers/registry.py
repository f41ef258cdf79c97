"""Every version of a model that a site has trained, and which one is live."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from renal_core.errors import ConflictError, NotFoundError, UnreadableError
from renal_core.files import replacing
from renal_core.models import Model
from renal_core.weights import load_weights, shipped_path

FORMAT_VERSION = 1

#: Stands for the weights that came with the installed release.
SHIPPED = "shipped"


class Registry:
    """Weights files never change, and one small file names the live one, so a switch is atomic."""

    def __init__(self, folder: Path, model: Model) -> None:
        self.model = model
        self.folder = folder / model.name
        self._index = self.folder / "registry.json"

    @property
    def live(self) -> str:
        return str(self._read()["live"][-1])

    def path(self, version: str | None = None) -> Path:
        """A version's weights; by default the live one's."""
        version = version or self.live
        return (
            shipped_path(self.model)
            if version == SHIPPED
            else self.folder / f"{version}.safetensors"
        )

    def history(self) -> list[dict[str, Any]]:
        """What happened, oldest first. Each event has a ``version``, ``outcome`` and ``reason``."""
        return list(self._read()["history"])

    def add(
        self, weights: Path, *, parent: str, outcome: str, reason: str, **notes: Any
    ) -> dict[str, Any]:
        """Keep a candidate. If it is ``promoted`` it goes live, unless its parent no longer is."""
        version = load_weights(self.model, weights).version
        with replacing(self.path(version), durable=True) as partial:
            shutil.copyfile(weights, partial)
        with self._changing() as index:
            if outcome == "promoted" and index["live"][-1] != parent:
                outcome, reason = "waiting", "the live model was changed while this one trained"
            if outcome == "promoted":
                index["live"].append(version)
            index["history"].append(_event(version, outcome, reason) | {"parent": parent} | notes)
            return dict(index["history"][-1])

    def use(self, version: str) -> None:
        """Make any kept version live, whatever the gate said of it."""
        with self._changing() as index:
            known = dict.fromkeys([SHIPPED, *(event["version"] for event in index["history"])])
            if version not in known:
                raise NotFoundError(f"unknown version {version!r}; they are {', '.join(known)}")
            load_weights(self.model, self.path(version))
            if index["live"][-1] != version:
                index["live"].append(version)
                index["history"].append(_event(version, "chosen", "made live by an admin"))

    def roll_back(self) -> str:
        """Return to the version that was live before this one, and name it."""
        with self._changing() as index:
            if len(index["live"]) == 1:
                raise ConflictError("the shipped model is live; there is nothing to roll back")
            undone = index["live"].pop()
            index["history"].append(
                _event(index["live"][-1], "restored", f"{undone} was rolled back")
            )
            return str(index["live"][-1])

    def _read(self) -> dict[str, Any]:
        if not self._index.exists():
            return {"format_version": FORMAT_VERSION, "live": [SHIPPED], "history": []}
        index: dict[str, Any] = json.loads(self._index.read_bytes())
        if index["format_version"] > FORMAT_VERSION:
            raise UnreadableError(f"{self._index} is from a later release; upgrade Renal")
        return index

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "registry.lock"):
            index = self._read()
            yield index
            with replacing(self._index, durable=True) as partial:
                partial.write_text(json.dumps(index, indent=1))


def _event(version: str, outcome: str, reason: str) -> dict[str, Any]:
    return {"time": time.time(), "version": version, "outcome": outcome, "reason": reason}
