"""A site's settings: options or ``--conf NAME VALUE``, then ``RENAL_NAME``, then defaults."""

import hashlib
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_data_path
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from renal_core.errors import RenalError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RENAL_", frozen=True)

    studies: str
    """A folder, or a DICOMweb address."""
    workspace: Path | None = None
    labels: Literal["renal", "kits", "btcv", "chaos"] | None = None
    """The coding of a folder's existing labels, where nothing names their values."""
    model: str | None = None
    """The model for files that state no modality, if it takes them. It drafts its modality."""
    um_per_px: float | None = None
    """Of slides and tiles that state no scale."""
    mm_per_px: float | None = None
    """Of ultrasound that states no scale."""
    patients: Path | None = None
    """A table of ages and heights."""
    cache_gb: float = Field(20, gt=0)
    """The bound on DICOM scans that are kept as NIfTI."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    scoring: bool = True
    """Whether unlabelled scans are drafted and ranked in the background."""
    lease_minutes: float = Field(60, gt=0)
    train_cron: str | None = None
    train_after: int | None = Field(None, ge=1)
    """Retrain once there are this many new final labels."""
    train_steps: int | None = Field(None, ge=1, le=1_000_000)
    train_processes: int | None = Field(None, ge=1, le=64)
    torchrun: str | None = None
    """Options for torchrun, to train on several machines."""
    validation_patients: int = Field(4, ge=1)
    """With fewer, a retrained model waits."""
    live_sources: str = ""
    """Capture devices and streams for the live page: NAME=ADDRESS, parted by semicolons."""
    sam_model: str = "facebook/sam-vit-base"
    """A Hugging Face name or a folder."""

    @classmethod
    def given(cls, **values: Any) -> Settings:
        """From values that a user typed. None stands for one that was left out."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            problems = (f"{item['loc'][0]}: {item['msg']}" for item in error.errors())
            raise RenalError(f"bad setting {'; '.join(problems)}") from error

    @property
    def is_archive(self) -> bool:
        return self.studies.lower().startswith(("http://", "https://"))

    @property
    def workspace_path(self) -> Path:
        if self.workspace:
            return self.workspace.absolute()
        if not self.is_archive:
            return Path(self.studies).absolute() / ".renal"
        address = self.studies.rstrip("/").rpartition("@")[2].rpartition("://")[2]
        return user_data_path("renal") / hashlib.sha256(address.encode()).hexdigest()[:16]
