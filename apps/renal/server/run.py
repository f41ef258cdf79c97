"""Running the server without the stock launcher, which starts faster and writes no app folder."""

import logging
import signal
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import uvicorn

from renal.server.accounts import Accounts
from renal.server.app import create_app
from renal.server.memory import share_heaps
from renal.server.origins import is_loopback
from renal.server.site import Site
from renal.settings import Settings
from renal_core.errors import RenalError

logger = logging.getLogger(__name__)


def run(
    settings: Settings,
    host: str,
    port: int,
    on_ready: Callable[[str], None],
    *,
    certificate: Path | None = None,
    key: Path | None = None,
) -> None:
    """Serve until interrupted. ``on_ready`` gets the address once requests can be made."""
    _check_tls(certificate, key)
    share_heaps()
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise RenalError(f"cannot listen on {host}:{port}: {error.strerror}; see --port") from error
    with listener:
        # asyncio would leave Nagle's algorithm on for the connections of this listener.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A service manager's stop must tidy up as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        site = Site(settings)
        try:
            site.start()
            shown = "127.0.0.1" if host in ("0.0.0.0", "::") else host
            scheme = "https" if certificate else "http"
            on_ready(f"{scheme}://{f'[{shown}]' if ':' in shown else shown}:{port}")
            if not is_loopback(host):
                _advise(site, encrypted=bool(certificate))
            # Addresses can hold patient names, so there is no access log.
            config = uvicorn.Config(
                create_app(site),
                log_level="warning",
                access_log=False,
                ws_per_message_deflate=False,
                ssl_certfile=certificate,
                ssl_keyfile=key,
            )
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            pass
        finally:
            site.stop()


def _check_tls(certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise RenalError("--tls-key needs --tls-cert")
    try:
        if certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    except OSError as error:
        raise RenalError(
            f"--tls-cert and --tls-key must be a PEM certificate and its key: {error.strerror}"
        ) from error


def _advise(site: Site, *, encrypted: bool) -> None:
    if not Accounts(site.workspace.path).roster().users:
        logger.warning("Other machines are refused until `renal accounts add` adds an account")
    if not encrypted:
        logger.warning("Without --tls-cert, passwords and scans cross the network unencrypted")
