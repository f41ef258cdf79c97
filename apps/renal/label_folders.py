"""The labels in a folder, by their case."""

from collections import defaultdict
from pathlib import Path

from renal.label_input import name_of, noted_beside
from renal_core.errors import RenalError
from renal_core.formats.volumes import SUFFIXES, split_name
from renal_core.labels import FLAT


def labels_in(folder: Path, modality: str | None = None) -> dict[str, list[Path]]:
    """A study folder stands for its ``labels/final``. A PNG beside a volume is its preview."""
    if (folder / "labels" / "final").is_dir():
        folder = folder / "labels" / "final"
    volumes, pictures = defaultdict[str, list[Path]](list), defaultdict[str, list[Path]](list)
    for path in sorted(folder.iterdir()):
        case, suffix = split_name(path.name, (*SUFFIXES, ".png"))
        if suffix and not case.startswith("."):
            (pictures if suffix == ".png" else volumes)[case].append(path)
    return pictures | volumes if modality in (None, *FLAT) else volumes


def only_file(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise RenalError(f"{' and '.join(path.name for path in paths)} are the same case")
    return paths[0]


def coding_of(path: Path, folders_coding: str | None) -> str | None:
    """A folder's coding does not apply to the labels that Renal itself wrote into it."""
    is_foreign = folders_coding and folders_coding.lower() != "renal"
    return None if is_foreign and _is_ours(path) else folders_coding


def _is_ours(path: Path) -> bool:
    """The server leaves a hidden note beside a label, and ``renal segment`` its measurements."""
    return path.with_name(f".{name_of(path)}.renal.json").exists() or bool(noted_beside(path))
