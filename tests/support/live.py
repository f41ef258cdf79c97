"""The app on a loopback port in this process, and clients of the live protocol."""

import json
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import pytest
import uvicorn
from websockets.sync.client import connect

from renal.live.packets import split
from renal.server.guard import Guard
from tests.support.guarded import guarded
from tests.support.server import wait_for

PATIENCE_SECONDS = 60


@dataclass
class Live:
    url: str
    http: httpx.Client
    guard: Guard | None = None
    """If the server runs in this process."""

    @property
    def site(self):
        return self.guard.app.state.site

    def connect(self, path, **options):
        address = f"{self.url.replace('http', 'ws')}/live/rooms/{path}"
        return connect(address, proxy=None, compression=None, close_timeout=0.1, **options)

    @contextmanager
    def pusher(self, room, **options):
        with self.connect(f"{room}/push", **options) as pusher:
            assert json.loads(pusher.recv(PATIENCE_SECONDS))["protocol"] == 1
            yield pusher


@contextmanager
def live_server(studies, **settings):
    """Beside what is in ``studies``, it holds the CT scans ``a`` and ``b``."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"RENAL_{name.upper()}", str(value))
        with guarded(studies) as guard, socket.create_server(("127.0.0.1", 0)) as listener:
            server = uvicorn.Server(uvicorn.Config(guard, log_config=None, access_log=False))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                wait_for(lambda: server.started)
                with httpx.Client(base_url=url, timeout=300, trust_env=False) as http:
                    yield Live(url, http, guard)
            finally:
                server.should_exit = True
                thread.join()


def header_of(packet):
    return json.loads(split(packet)[0])


def next_packet(viewer):
    while isinstance(message := viewer.recv(PATIENCE_SECONDS), str):
        pass
    return message


def until_ended(viewer):
    """The last state of the room's source."""
    while True:
        message = viewer.recv(PATIENCE_SECONDS)
        source = isinstance(message, str) and json.loads(message)["source"]
        if source and not source["running"]:
            return source
