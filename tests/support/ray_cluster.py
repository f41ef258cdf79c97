"""A two-node Ray cluster on loopback, in a process of its own, that reaches nothing outside."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

#: Without the second, each process finds its own address by its route to a public DNS server.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_worker_niceness": "0",
}


@dataclass
class RayCluster:
    address: str
    process: psutil.Process

    def busy_workers(self):
        """The cluster's own processes that are running a job."""
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * ("_work_on_copies" in " ".join(child.cmdline()))
        return found


@contextmanager
def two_nodes():
    # Ray's socket paths must be short, which pytest's folders are not.
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        subprocess.Popen(
            [sys.executable, "-P", __file__],
            env=os.environ | ENVIRONMENT | {"RAY_TMPDIR": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        address = next(line.strip() for line in process.stdout if line.startswith("127.0.0.1:"))
        cluster = RayCluster(address, psutil.Process(process.pid))
        try:
            yield cluster
        finally:
            children = cluster.process.children(recursive=True)
            process.communicate(timeout=120)
            for child in psutil.wait_procs(children, timeout=5)[1]:
                child.kill()


def _serve_until_input_ends():
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even without a dashboard or usage statistics, the API server asks the clouds' metadata
    # addresses where it runs. Tasks do not need it. Stating that there is no TPU spares another.
    Node.start_api_server = lambda *_, **__: None
    node = {"num_cpus": 1, "resources": {"TPU": 0}, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(enable_token_auth=True)
    try:
        cluster.add_node(**node, include_dashboard=False, no_monitor=True)
        cluster.add_node(**node)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _serve_until_input_ends()
