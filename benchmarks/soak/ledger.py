"""What the annotators saved, by their own record. It reads files with nibabel, not with Renal."""

import gzip
import hashlib
import threading
from dataclasses import dataclass, replace

import nibabel
import numpy as np

from benchmarks.soak.traffic import Client
from renal_core.volume import Array


def voxels_of(file: bytes) -> Array:
    return np.asarray(nibabel.Nifti1Image.from_bytes(gzip.decompress(file)).dataobj)


def file_of(voxels: Array, affine: Array) -> bytes:
    return gzip.compress(nibabel.Nifti1Image(voxels, affine).to_bytes(), 1)


def digest_of(voxels: Array) -> str:
    return hashlib.sha256(repr(voxels.shape).encode() + voxels.astype("u1").tobytes()).hexdigest()


@dataclass(frozen=True)
class Save:
    scan: str
    tag: str
    author: str
    digest: str
    version: int | None = None

    @property
    def unnumbered(self) -> Save:
        """Each workspace numbers versions in its own way."""
        return replace(self, version=None)


class Ledger:
    def __init__(self) -> None:
        self.served: list[str] = []
        self.tried: set[Save] = set()
        self.acknowledged: list[Save] = []
        self.saving = threading.Event()
        """Set as each save is sent."""

    def lost(self, held: list[Save]) -> list[Save]:
        known = {*held, *(save.unnumbered for save in held)}
        return [save for save in self.acknowledged if save not in known]

    def not_archived(self, held: list[Save]) -> list[Save]:
        known = {save.unnumbered for save in held}
        return [x for x in self.acknowledged if x.tag == "final" and x.unnumbered not in known]

    def never_sent(self, held: list[Save]) -> list[Save]:
        return [save for save in held if save.unnumbered not in self.tried]


def held_by(client: Client) -> list[Save]:
    """Every version that a person made, as a server gives it out. Each scan's oldest is first."""
    held = []
    for scan in client.get("/datastore/", output="all").json()["objects"]:
        for label in client.get("/datastore/label/history", label=scan).json():
            if not (label["model_version"] or label["withdrawn"]):
                file = client.get("/datastore/label", label=scan, version=label["version"])
                digest = digest_of(voxels_of(file.content))
                held.append(Save(scan, label["tag"], label["author"], digest, label["version"]))
    return held


def current_finals(held: list[Save]) -> set[Save]:
    return set({save.scan: save.unnumbered for save in held if save.tag == "final"}.values())
