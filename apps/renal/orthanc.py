"""A private Orthanc, for the demo and for tests."""

import json
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import httpx

from renal_core.errors import UnavailableError

#: Where Debian's and Ubuntu's packages put them.
_PROGRAM = Path("/usr/sbin/Orthanc")
_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")

_START_SECONDS = 60


@dataclass(frozen=True)
class PrivateOrthanc:
    port: int
    process: subprocess.Popen[bytes]
    http: httpx.Client
    """A client for the REST API."""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def dicomweb_url(self) -> str:
        return f"{self.url}/dicom-web"

    def upload(self, datasets: Iterable[Any]) -> None:
        for dataset in datasets:
            file = BytesIO()
            dataset.save_as(file, enforce_file_format=True)
            self.http.post("/instances", content=file.getvalue()).raise_for_status()


def is_installed() -> bool:
    return _PROGRAM.exists() and _PLUGIN.exists()


@contextmanager
def private_orthanc(
    folder: Path, port: int | None = None, **settings: Any
) -> Iterator[PrivateOrthanc]:
    """Run Orthanc on a folder, for this machine only. ``settings`` are Orthanc's own."""
    if not is_installed():
        raise UnavailableError("install the packages orthanc and orthanc-dicomweb")
    folder, port = folder.absolute(), port or _free_port()
    folder.mkdir(parents=True, exist_ok=True)
    configuration, log = folder / "orthanc.json", folder / "orthanc.log"
    configuration.write_text(json.dumps(_configuration(folder, port) | settings))
    with (
        log.open("wb") as output,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
        subprocess.Popen([_PROGRAM, configuration], stdout=output, stderr=output) as process,
    ):
        try:
            _wait_until_started(process, log)
            yield PrivateOrthanc(port, process, http)
        finally:
            http.close()
            process.terminate()


def _configuration(folder: Path, port: int) -> dict[str, Any]:
    return {
        "Name": "Renal",
        "StorageDirectory": str(folder / "storage"),
        "IndexDirectory": str(folder / "storage"),
        "Plugins": [str(_PLUGIN)],
        "HttpPort": port,
        "RemoteAccessAllowed": False,
        "AuthenticationEnabled": False,
        "DicomServerEnabled": False,
        "WebDavEnabled": False,
        "OrthancExplorerEnabled": False,
        "SyncStorageArea": False,
        "SaveJobs": False,
        "DicomWeb": {"Enable": True, "Root": "/dicom-web/", "EnableWado": False},
    }


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_started(process: subprocess.Popen[bytes], log: Path) -> None:
    """Its log says so. An answer on the port could come from another program."""
    deadline = time.monotonic() + _START_SECONDS
    while "Orthanc has started" not in (text := log.read_text(errors="replace")):
        if process.poll() is not None or time.monotonic() > deadline:
            raise UnavailableError(f"Orthanc did not start: {text[-600:]}")
        time.sleep(0.05)
