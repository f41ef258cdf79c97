"""Running jobs on a Ray cluster. Files travel with each job, so nodes need no shared disk."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO

import renal
from renal.cohort.jobs import Inputs
from renal.cohort.work import Outcome, Recipe, work
from renal_core.errors import RenalError, UnavailableError
from renal_core.formats.volumes import split_name
from renal_core.measurements.mayo import Person
from renal_core.own_models import AnyModel, OwnModel
from renal_core.weights import shipped_path

type Worker = Callable[[Inputs], list[Outcome]]

_CPUS_A_JOB = 4
_MAX_AT_ONCE = 32
_RETRIES = 3


@contextmanager
def on_ray(address: str, recipe: Recipe) -> Iterator[tuple[Worker, int]]:
    """A function that runs a job there, and how many calls at once keep the cluster busy."""
    if address.strip() in ("", "local"):
        raise RenalError("--ray takes the address of a running cluster, such as 10.0.0.5:6379")
    files = {x.name: recipe.weights[x.name] or _shipped(x) for x in recipe.models}
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise RenalError('--ray needs Ray: pip install ".[ray]" in a clone of Renal') from error
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UnavailableError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        nodes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        cpus = min([_CPUS_A_JOB, *filter(None, nodes)])
        task = ray.remote(num_cpus=cpus, max_retries=_RETRIES)(_work_on_copies)
        weights = ray.put({name: path.read_bytes() for name, path in files.items()})

        def worker(inputs: Inputs) -> list[Outcome]:
            files = [(path.name, path.read_bytes()) for path in inputs.scan]
            label = inputs.label.read_bytes() if inputs.label else None
            job = files, label, inputs.person
            return list(ray.get(task.remote(*job, weights, recipe, renal.__version__)))

        yield worker, min(int(sum(nodes) // cpus) + 1, _MAX_AT_ONCE)
    finally:
        ray.shutdown()


def _shipped(model: AnyModel) -> Path:
    if isinstance(model, OwnModel):
        raise RenalError(
            f"{model.name} is registered on this machine only, and its code is not sent to "
            "others; leave out --ray, or name one of ours with --model"
        )
    return shipped_path(model)


def _work_on_copies(
    files: list[tuple[str, bytes]],
    label: bytes | None,
    person: Person,
    weights: dict[str, bytes],
    recipe: Recipe,
    version: str,
) -> list[Outcome]:
    if version != renal.__version__:
        return [Outcome(error=f"a node has Renal {renal.__version__}, and this is {version}")]
    with tempfile.TemporaryDirectory() as name:
        folder, is_volume = Path(name), bool(split_name(files[0][0])[1])
        # The files of a DICOM series may come from several folders, and share names.
        scan = [
            _written(folder / ("scan" if is_volume else str(number)) / file, content)
            for number, (file, content) in enumerate(files)
        ]
        inputs = Inputs(scan, _written(folder / "label.nii.gz", label) if label else None, person)
        copies: dict[str, Path | None] = {
            model: Path(_weights_file(content).name) for model, content in weights.items()
        }
        return work(inputs, replace(recipe, weights=copies))


@lru_cache(maxsize=2)
def _weights_file(content: bytes) -> IO[bytes]:
    """One for the life of a worker, so that the model is loaded once."""
    file = tempfile.NamedTemporaryFile(suffix=".safetensors")  # noqa: SIM115
    file.write(content)
    file.flush()
    return file


def _written(path: Path, content: bytes) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path
