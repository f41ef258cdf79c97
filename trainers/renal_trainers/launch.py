"""Running fine-tuning in processes of its own, which end when their parent does."""

from __future__ import annotations

import errno
import os
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable

from renal_core.errors import RenalError
from renal_trainers.run_folder import RunFolder

#: With less room than this a checkpoint may not fit, and the log cannot say so.
_FULL_BYTES = 64 << 20


def launch(
    run: RunFolder,
    *,
    device: str,
    processes: int | None,
    torchrun: str | None,
    stop: threading.Event,
    tick: Callable[[], None],
) -> None:
    """Train until done or stopped. By default there is one process for each GPU."""
    if processes is None and device == "cuda":
        import torch

        processes = torch.cuda.device_count()
    processes, environment = processes or 1, dict(os.environ)
    # Threads that spin while they wait for each other crawl on a machine that is also serving.
    environment.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    command = [sys.executable]
    if torchrun or processes > 1:
        command += ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
        command += shlex.split(torchrun) if torchrun else _on_loopback(environment)
    command += ["-m", "renal_trainers.finetune", str(run.path), "--tethered"]
    command += ["--cpu"] * (device == "cpu")
    with (
        run.log.open("wb") as output,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment
        ) as child,
    ):
        while child.poll() is None and not stop.wait(0.3):
            tick()
    if child.returncode and not stop.is_set():
        raise _failure(run, child.returncode)


def _failure(run: RunFolder, status: int) -> Exception:
    if shutil.disk_usage(run.path).free < _FULL_BYTES:
        return OSError(errno.ENOSPC, "training stopped, since the workspace's disk is full")
    lines = [line for line in run.log.read_text(errors="replace").splitlines() if "Error" in line]
    cause = lines[0] if lines else f"it ended with status {status}"
    return RenalError(f"training failed: {cause} (see {run.log})")


def _on_loopback(environment: dict[str, str]) -> list[str]:
    """torchrun's options for one machine; its own default goes by the machine's public name."""
    environment.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
