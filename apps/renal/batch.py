"""Working through many scans, so that one bad file does not stop the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from renal_core.errors import RenalError
from renal_core.formats.volumes import Source, find_sources
from renal_core.volume import Volume

#: What one scan can fail with while the others carry on.
FAILURES = (RenalError, OSError, MemoryError)


def collect(paths: Iterable[Path]) -> tuple[list[Source], list[str]]:
    """The scans at some paths, each under a name of its own, and a line for each problem."""
    sources: dict[tuple[Path, str], Source] = {}
    failures = []
    for path in paths:
        found, problems = find_sources(path)
        found = _named_by_subfolder(found, path)
        sources |= {(source.path.resolve(), source.name): source for source in found}
        failures += [f"{path}: {problem}" for problem in problems]
    # Namesakes, such as case_1/imaging.nii.gz and case_2/imaging.nii.gz, add their folder.
    total = Counter(source.name.lower() for source in sources.values())
    taken: set[str] = set()
    named = []
    for source in sources.values():
        name = base = source.name
        if total[name.lower()] > 1:
            name = base = f"{source.path.absolute().parent.name}_{name}"
        count = 1
        while name.lower() in taken:
            count += 1
            name = f"{base}_{count}"
        taken.add(name.lower())
        named.append(replace(source, name=name))
    return named, failures


def _named_by_subfolder(found: list[Source], folder: Path) -> list[Source]:
    """In a folder of several examinations, DICOM takes the names that it has in a datastore."""
    studies = {source.header.get("StudyInstanceUID") for source in found if source.header}
    volumes = [source for source in found if not (source.header or source.is_picture)]
    if len(studies) < 2 and len(volumes) < 2:
        return found
    kept, subfolders = [], set()
    for source in found:
        tops = {file.relative_to(folder).parts[0] for file in source.files}
        if source.header and len(tops) == 1 and (top := folder / tops.pop()).is_dir():
            subfolders.add(top)
        else:
            kept.append(source)
    return kept + [x for top in sorted(subfolders) for x in find_sources(top)[0] if x.header]


def read_ahead(
    sources: Sequence[Source], read: Callable[[Source], Volume | None]
) -> Iterator[tuple[Source, Future[Volume | None]]]:
    """Each scan with its voxels to come; the next is read while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = [reader.submit(read, source) for source in sources[:1]]
        for index, source in enumerate(sources):
            coming += [reader.submit(read, later) for later in sources[index + 1 : index + 2]]
            yield source, coming.pop(0)


def check_destination(
    source: Source,
    folder: Path,
    inputs: Sequence[Source],
    *,
    overwrite: bool,
    suffix: str = ".nii.gz",
) -> None:
    """Refuse to write over a scan, or over a label that someone may have worked on."""
    label, figures = folder / (source.name + suffix), folder / f"{source.name}.json"
    if not label.exists():
        return
    if any(other.path.name == label.name and label.samefile(other.path) for other in inputs):
        raise RenalError(f"its label would replace the scan {label}; choose another output folder")
    ours = (
        figures.exists()
        and b'"model_version"' in figures.read_bytes()
        and figures.stat().st_mtime_ns >= label.stat().st_mtime_ns
    )
    if not ours and not overwrite:
        raise RenalError(f"{label} was edited or made elsewhere; pass --overwrite to replace it")


def describe_failure(source: Source, error: Exception) -> str:
    where = f"{source.path} ({source.name})" if source.header else source.path
    return f"{where}: {'out of memory' if isinstance(error, MemoryError) else error}"
