"""The main program of a registered model's process: a model comes in, then scans."""

from __future__ import annotations

import os
import pickle
import resource
import shutil
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from renal_core.errors import RenalError, TooLargeError
from renal_core.own_models import OwnModel
from renal_core.volume import Array, Volume

#: Of the machine's memory, unless the registration names an amount.
_MEMORY_SHARE = 0.75

_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")


def main(scratch: str, parent: int) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    threading.Thread(target=_follow, args=(parent, scratch), daemon=True).start()
    sys.addaudithook(refuse_network)
    try:
        _serve(sys.stdin.buffer, replies)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Until the requests end. Each gets its result or a ``RenalError``."""
    model, *setup = pickle.load(requests)
    limit_gb = _limit_memory(model.memory_gb)

    def tried(work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except Exception as error:
            return _explained(error, limit_gb)

    def send(reply: Any) -> None:
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    predict = tried(_predictor, model, *setup)
    send(predict if isinstance(predict, RenalError) else None)
    while True:
        send(tried(predict, Volume(*pickle.load(requests))))


def refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """Stops libraries' downloads and telemetry. It is no sandbox against hostile code."""
    if event in _LOOKUPS or (event in _SENDS and arguments[0].family != socket.AF_UNIX):
        raise PermissionError("a registered model may not use the network")


def _predictor(
    model: OwnModel, folder: Path, table: list[int], device: str
) -> Callable[[Volume], Array]:
    if not folder.is_dir():
        raise RenalError(f"its files in {folder} are gone; add it again")
    if model.kind == "nnunet":
        from renal_infers.own.nnunet import NnUnet

        return NnUnet(folder, table, device, mirroring=model.mirroring)
    from renal_infers.own.bundle import Bundle

    return Bundle(folder, table, device)


def _limit_memory(gigabytes: float | None) -> float:
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = int(gigabytes * 1e9 if gigabytes else _MEMORY_SHARE * machine)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = limit if soft == resource.RLIM_INFINITY else min(limit, soft)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    return limit / 1e9


def _explained(error: BaseException, limit_gb: float) -> RenalError:
    """By its first cause: MONAI wraps an error once for each transform that it passes."""
    while error.__cause__ and not isinstance(error, RenalError):
        error = error.__cause__
    if isinstance(error, RenalError):
        return error
    if isinstance(error, MemoryError) or "allocate memory" in str(error):
        return TooLargeError(
            f"it needs more than {limit_gb:.3g} GB of memory; crop the scan, or add the model "
            "again with a larger --memory-gb"
        )
    return RenalError(
        f"it failed with {type(error).__name__}: {' '.join(str(error).split())[:400]}"
    )


def _follow(parent: int, scratch: str) -> None:
    """End with the parent, even if that is killed in the middle of a scan."""
    while os.getppid() == parent:
        time.sleep(0.5)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
