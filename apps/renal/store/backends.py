"""Choosing the folder or the archive that ``--studies`` names."""

import os
from pathlib import Path

from renal.settings import Settings
from renal.store.folder import Folder
from renal.store.records import Backend
from renal.store.workspace import Workspace


def open_backend(settings: Settings, workspace: Workspace) -> Backend:
    cache_bytes = settings.cache_gb * 1e9
    if not settings.is_archive:
        return Folder(Path(settings.studies), workspace, settings.labels, cache_bytes)
    from renal.store.archive import Archive
    from renal.store.dicomweb import DicomWeb

    username, password = (os.getenv(f"MONAI_LABEL_DICOMWEB_{x}") for x in ("USERNAME", "PASSWORD"))
    return Archive(DicomWeb(settings.studies, username, password), workspace, cache_bytes)
