"""What the datastore keeps, and what it asks of a folder or an archive."""

import json
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from renal_core.volume import Volume

if TYPE_CHECKING:
    from renal_core.formats.dicom_origin import Origin

#: MONAI Label's tags for a finished label and for a model's draft.
FINAL, DRAFT = "final", "original"

#: True in the info of a whole slide, once its modality is known.
WHOLE_SLIDE = "whole_slide"

#: Starts the fingerprint of a case that only the workspace holds.
KEPT = "kept-"

#: The least time between two versions of a label.
TICK_SECONDS = 1e-3

#: The current label of each scan and tag.
CURRENT = """labels.version = (
    SELECT version FROM labels AS other
    WHERE other.scan = labels.scan AND other.tag = labels.tag AND NOT other.withdrawn
    ORDER BY time DESC, version DESC LIMIT 1)"""

#: Whether the row of ``scans`` has a final label that a person made.
LABELLED = f"""EXISTS (
    SELECT 1 FROM labels WHERE labels.scan = scans.id AND tag = '{FINAL}' AND NOT withdrawn)"""


@dataclass(frozen=True)
class Scan:
    id: str
    name: str
    modality: str | None
    """None until a file that does not state it has been read."""
    fingerprint: str
    info: dict[str, Any]
    """Free fields, and DICOM keywords such as ``PatientID`` and ``StudyInstanceUID``."""

    @property
    def is_kept(self) -> bool:
        return self.fingerprint.startswith(KEPT)

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> Scan:
        info = {"name": row["name"], "ts": int(row["added"])} | json.loads(row["info"])
        return cls(row["id"], row["name"], row["modality"], row["fingerprint"], info)


def dicom_scan(scan_id: str, fingerprint: str, info: dict[str, Any]) -> Scan:
    """Clients get it as NIfTI, unless it is a whole slide."""
    if info["Modality"] == "SM":
        return Scan(scan_id, f"{scan_id}.dcm", "SM", fingerprint, info | {WHOLE_SLIDE: True})
    return Scan(scan_id, f"{scan_id}.nii.gz", info["Modality"], fingerprint, info)


@dataclass(frozen=True)
class Label:
    """One version of a label; schema.sql describes the fields."""

    scan: str
    tag: str
    author: str
    time: float
    info: dict[str, Any] = field(default_factory=dict)
    reference: str | None = None
    model_version: str | None = None
    version: int = 0
    file: str | None = None
    pending: bool = False
    problem: str | None = None
    withdrawn: bool = False
    found: bool = False
    fingerprint: str | None = None

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> Label:
        flags: dict[str, Any] = {
            name: bool(row[name]) for name in ("pending", "withdrawn", "found")
        }
        return cls(**dict(row) | flags | {"info": json.loads(row["info"])})


@dataclass(frozen=True)
class Listing:
    """All that a folder or archive holds. Each label has a ``reference``."""

    scans: list[Scan]
    labels: list[Label]


class Backend(Protocol):
    """A folder or an archive. Methods raise ``UnavailableError`` if it does not answer."""

    remote: bool
    """If so, no request waits for ``publish`` or ``retract``."""

    def poll(self) -> Listing | None:
        """The contents, or None if they are as at the last call."""

    def sweep(self) -> None:
        """Remove what a killed server was writing there."""

    def scan_path(self, scan: Scan) -> Path:
        """A local file with the scan's voxels, on the grid that viewers see; or a whole slide."""

    def origin(self, scan: Scan) -> Origin:
        """The DICOM files that the scan was made from. ``RenalError`` if there are none."""

    def add_scan(self, scan_id: str, file: Path) -> None: ...

    def remove_scan(self, scan: Scan) -> None: ...

    def fetch_label(self, scan: Scan, label: Label, image: Volume) -> Volume:
        """A listed label, in our coding and on the grid of the scan's ``image``."""

    def publishes(self, scan: Scan, tag: str) -> bool:
        """Whether a scan's labels of this tag belong in the folder or archive too."""

    def publish(self, scan: Scan, label: Label, file: Path) -> str:
        """Store a label there, and return the reference under which it will be listed.

        After a crash it is called again for the same label, and must not store it twice.
        """

    def retract(self, scan: Scan, label: Label) -> None:
        """See to it that a withdrawn label would not count, even if the workspace were lost."""
