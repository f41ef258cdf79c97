"""The server and Orthanc as processes that can be stopped, killed and started again."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx
import psutil

from renal.orthanc import private_orthanc


def within(seconds: float, condition: Callable[[], Any], pause: float = 1.0) -> bool:
    """Whether the condition comes true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


class Archive(ExitStack):
    def __init__(self, folder: Path, storage: Path) -> None:
        super().__init__()
        self._folder, self._port = folder, None
        self._settings = dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(storage))
        self.start()

    def start(self) -> None:
        self.orthanc = self.enter_context(
            private_orthanc(self._folder, self._port, SyncStorageArea=True, **self._settings)
        )
        self._port = self.orthanc.port

    def kill(self) -> None:
        self.orthanc.process.kill()
        self.close()


class Server:
    """``renal serve``. Its workspace and its temporary folder are both under ``folder``."""

    def __init__(self, studies: str, folder: Path, log: Path, **settings: object) -> None:
        self.workspace, self.temporary, self.log = folder / "workspace", folder / "tmp", log
        self.temporary.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._place = ["--studies", studies, "--workspace", str(self.workspace)]
        self._environment = os.environ | {"TMPDIR": str(self.temporary)}
        self._environment |= {f"RENAL_{key.upper()}": str(x) for key, x in settings.items()}

    def __enter__(self) -> Server:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        if not within(120, lambda: self.process.poll() is not None, 0.1):
            self.kill()
            raise RuntimeError("the server did not stop when asked")

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = self._renal("serve", "--port", str(self._port), stdout=log, stderr=log)
        within(240, lambda: self.process.poll() is not None or self._answers(), 0.3)
        if not self._answers():
            self.kill()
            raise RuntimeError(f"the server did not start: {self.log.read_text()[-2000:]}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def command(self, *words: str) -> bool:
        """Run another ``renal`` command on the same workspace."""
        return self._renal(*words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait() == 0

    def children(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)

    def runs(self) -> list[Path]:
        """The folders of retrainings that are under way."""
        return list(self.workspace.glob("training/*/"))

    def temporary_files(self) -> list[Path]:
        """Everything that should be gone when no work is under way."""
        found = [*self.temporary.iterdir(), *self.workspace.glob("tmp/**/*"), *self.runs()]
        found += self.workspace.rglob(".partial-*")
        return [path for path in found if path != self.workspace / "tmp" / "sessions"]

    def _renal(self, *words: str, **streams: Any) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "renal", *words, *self._place]
        return subprocess.Popen(command, env=self._environment, **streams)

    def _answers(self) -> bool:
        try:
            return httpx.get(f"{self.url}/auth/", trust_env=False).is_success
        except httpx.TransportError:
            return False
