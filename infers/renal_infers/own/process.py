"""The process that a registered model runs in.

There it cannot exhaust the server's memory or print into our output, and two bundles can each
have their own ``scripts`` package.
"""

from __future__ import annotations

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np

from renal_core.errors import RenalError, TooLargeError, UnavailableError
from renal_core.own_models import KINDS, Kind, OwnModel
from renal_core.volume import Array, Volume

#: The library of each kind. The extra that installs it has the kind's name.
_LIBRARIES = {"nnunet": "nnunetv2", "bundle": "monai"}

#: An unused process ends after this long, and gives its memory back.
_IDLE_SECONDS = 600


def check_installed(kind: Kind) -> None:
    if find_spec(_LIBRARIES[kind]) is None:
        raise UnavailableError(
            f"the {KINDS[kind]} needs the package {_LIBRARIES[kind]}: "
            f'pip install ".[{kind}]" in a clone of Renal'
        )


class ModelProcess:
    """It starts with the first scan, and takes one at a time. Threads may share it."""

    def __init__(self, model: OwnModel, table: list[int], device: str) -> None:
        """``table`` has our value for each of the model's."""
        check_installed(model.kind)
        self._model, self._table, self._device = model, table, device
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._idle = threading.Timer(0, self.close)

    def predict(self, scan: Volume) -> Array:
        """The label of a scan that is in the model's voxel order."""
        with self._lock:
            self._idle.cancel()
            try:
                if self._child is None or not self._child.running:
                    self._child = self._started()
                return np.asarray(self._child.ask((np.asfortranarray(scan.array), scan.affine)))
            finally:
                self._idle = threading.Timer(_IDLE_SECONDS, self.close)
                self._idle.daemon = True
                self._idle.start()

    def close(self) -> None:
        with self._lock:
            if self._child:
                self._child.end()

    def _started(self) -> _Child:
        child = _Child(self._model.name, self._device)
        try:
            child.ask((self._model, self._model.folder, self._table, self._device))
        except RenalError as error:
            child.end()
            # No scan is to blame, so none is set aside for it.
            raise UnavailableError(str(error)) from error
        return child


class _Child:
    def __init__(self, name: str, device: str) -> None:
        self._name = name
        scratch = tempfile.mkdtemp(prefix="renal-model-")
        environment = os.environ | {"TMPDIR": scratch}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "renal_infers.own.worker", scratch, str(os.getpid())],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=scratch,
            env=environment | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}),
            start_new_session=True,
        )  # fmt: skip
        self.end = weakref.finalize(self, _end, self._process, scratch)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise self._death() from error
        except BaseException:
            self.end()  # Else its late reply would be taken for the next scan's.
            raise
        if isinstance(reply, RenalError):
            raise type(reply)(f"{self._name}: {reply}")
        return reply

    def _death(self) -> RenalError:
        if not self.end.alive:
            return UnavailableError(f"{self._name} was stopped")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self.end()
        if self._process.returncode == -signal.SIGKILL:
            return TooLargeError(f"{self._name} was killed, most likely for lack of memory")
        return RenalError(f"{self._name} crashed, with the status {self._process.returncode}")


def _end(process: subprocess.Popen[bytes], scratch: str) -> None:
    process.kill()
    with suppress(OSError), process:
        pass
    shutil.rmtree(scratch, ignore_errors=True)
