"""Who made a label and when, as its DICOM objects record it."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from renal_core.formats.dicom_origin import derived_uid

_NOTE_VERSION = 1


@dataclass(frozen=True)
class Provenance:
    scan: str
    author: str
    time: float
    """Seconds since 1970."""
    model_version: str | None = None
    """Set if no person has checked the label."""

    def uid(self, *role: str) -> str:
        """The same at each try, so that an object that is sent again is not stored twice."""
        return derived_uid(self.scan, self.author, self.time, self.model_version, *role)

    @property
    def person_name(self) -> str:
        """The author, within what a DICOM name may hold."""
        plain = re.sub(r"[\\^=\x00-\x1f\x7f]", " ", self.author)
        return plain.encode()[:40].decode(errors="ignore").strip() or "unknown"

    def as_note(self) -> str:
        """For a SEG's ImageComments. It is short, since Orthanc's search drops long texts."""
        fields = [_NOTE_VERSION, self.scan, self.author, self.time, self.model_version]
        return json.dumps(fields, ensure_ascii=False)

    @classmethod
    def from_note(cls, note: str, series_uid: str) -> Provenance | None:
        """None unless we wrote the note for this very SEG: other tools copy comments along."""
        try:
            version, *fields = json.loads(note)
            made = cls(*fields)
        except (ValueError, TypeError):
            return None
        kinds = isinstance(made.scan, str), isinstance(made.author, str), type(made.time) is float
        ours = version == _NOTE_VERSION and all(kinds) and made.uid("SEG", "series") == series_uid
        return made if ours else None
