"""Errors whose message is meant for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class RenalError(Exception):
    """Something the user can put right. The message names the cause."""


class UnreadableError(RenalError):
    """A file is missing, damaged or not in a supported format."""


class GeometryError(RenalError):
    """Voxels cannot be placed in the patient, or two grids differ."""


class TooLargeError(RenalError):
    """An input is past a stated limit."""


class ModalityError(RenalError):
    """A scan is not of the kind that the model was trained on."""


class LabelError(RenalError):
    """A label holds values or names that its scheme does not know."""


class NotFoundError(RenalError):
    """No model, scan or label has the requested name."""


class ConflictError(RenalError):
    """The request clashes with something that exists or is running."""


class UnavailableError(RenalError):
    """Something that we depend on, such as the archive, does not answer."""


class BusyError(ConflictError):
    """A job of this kind is already running."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Errors from within say which file or side they are about."""
    try:
        yield
    except RenalError as error:
        raise type(error)(f"{subject}: {error}") from error
