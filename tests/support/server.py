"""The real server in a process of its own, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]


@dataclass
class Server:
    url: str
    http: httpx.Client
    process: subprocess.Popen
    log: Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=60):
    """The first truthy value of a function."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


@contextmanager
def serving(studies, *, stock=False, python=sys.executable, **settings):
    """Run ``renal serve``, or the stock launcher. Background scoring is off unless asked for."""
    port = free_port()
    command = ["renal", "serve"]
    if stock:
        command = ["monailabel.main", "start_server", "--app", ROOT / "apps" / "renal"]
    command += ["--studies", studies, "--host", "127.0.0.1", "--port", port]
    environment = {f"RENAL_{k.upper()}": str(v) for k, v in ({"scoring": 0} | settings).items()}
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.NamedTemporaryFile() as log,
        httpx.Client(base_url=url, timeout=300, trust_env=False) as http,
    ):
        process = subprocess.Popen(
            [python, "-m", *map(str, command)],
            env=os.environ | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

        def answers():
            assert process.poll() is None, Path(log.name).read_text()
            try:
                return http.get("/info/") is not None
            except httpx.TransportError:
                return False

        try:
            wait_for(answers, 240)
            yield Server(url, http, process, Path(log.name))
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
            print(Path(log.name).read_text()[-4000:])
