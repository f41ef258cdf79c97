"""Running the server without the stock launcher, which starts faster and writes no app folder."""

from __future__ import annotations

import logging
import socket
from collections.abc import Callable

import uvicorn

from renal.server.app import create_app
from renal.server.site import Site
from renal.settings import Settings
from renal_core.errors import RenalError


def run(settings: Settings, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. ``on_ready`` gets the address once requests can be made."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise RenalError(f"cannot listen on {host}:{port}: {error.strerror}; see --port") from error
    with listener:
        site = Site(settings)
        try:
            site.start()
            shown = "127.0.0.1" if host in ("0.0.0.0", "::") else host
            on_ready(f"http://{f'[{shown}]' if ':' in shown else shown}:{port}")
            # Addresses can hold patient names, so there is no access log.
            config = uvicorn.Config(create_app(site), log_level="warning", access_log=False)
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            pass
        finally:
            site.stop()
