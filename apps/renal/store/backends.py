"""Choosing the folder or the archive that ``--studies`` names."""

from __future__ import annotations

import os
from pathlib import Path

from renal.settings import Settings
from renal.store.folder import Folder
from renal.store.records import Backend
from renal.store.workspace import Workspace
from renal_core.errors import RenalError

_DEFAULT_CACHE_GB = 20


def open_backend(settings: Settings, workspace: Workspace) -> Backend:
    if not settings.is_archive:
        return Folder(Path(settings.studies), workspace, settings.labels, _cache_bytes())
    from renal.store.archive import Archive
    from renal.store.dicomweb import DicomWeb

    username, password = (os.getenv(f"MONAI_LABEL_DICOMWEB_{x}") for x in ("USERNAME", "PASSWORD"))
    return Archive(DicomWeb(settings.studies, username, password), workspace, _cache_bytes())


def _cache_bytes() -> float:
    try:
        return float(os.getenv("RENAL_CACHE_GB", _DEFAULT_CACHE_GB)) * 1e9
    except ValueError as error:
        raise RenalError("bad setting RENAL_CACHE_GB: it must be a number") from error
