"""Where a room's frames come from."""

import shutil
import threading
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

import numpy as np

from renal.live.packets import MAX_TEXT, Header, unpack
from renal.store.workspace import Workspace
from renal_core.errors import ModalityError, RenalError, UnreadableError
from renal_core.formats.ultrasound_frames import Frame, check_size
from renal_core.formats.ultrasound_video import VIDEO_SUFFIXES, play_stream, play_video
from renal_core.formats.volumes import read_volume
from renal_core.measurements.ultrasound import scale_of
from renal_core.pictures import frames_of
from renal_core.volume import Volume

type Frames = Generator[Frame]

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


class Latest[T]:
    """Hands items from one thread to another. One that was not taken in time is dropped."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._item: T | None = None
        self.closed = False

    def put(self, item: T) -> None:
        with self._changed:
            self._item = item
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify()

    def __iter__(self) -> Iterator[T]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._item is not None or self.closed)
                item, self._item = self._item, None
            if item is None:
                return
            yield item


@dataclass(frozen=True, eq=False)
class Source:
    kind: Literal["clip", "push", "stream"]
    name: str
    frames: Frames
    subject: str | None = None
    """The patient's ID, where it is known."""
    interrupt: Callable[[], None] = lambda: None
    """Ends ``frames`` while another thread waits for the next."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


def pushed(name: str, packets: Latest[bytes], refuse: Callable[[str], None]) -> Source:
    """A bad frame is refused, and the next is taken."""

    def frames() -> Frames:
        for packet in packets:
            try:
                yield unpack(packet, Header)[1]
            except RenalError as error:
                refuse(str(error))

    return Source("push", name, frames(), interrupt=packets.close)


def streamed(name: str, address: str) -> Source:
    """It is read in a thread of its own, so that frames never queue behind a slow model."""
    latest = Latest[Frame | RenalError]()

    def read() -> None:
        try:
            with closing(play_stream(address)) as stream:
                for frame in stream:
                    if latest.closed:
                        return
                    latest.put(frame)
        except RenalError as error:
            latest.put(error)
        finally:
            latest.close()

    def frames() -> Frames:
        threading.Thread(target=read, daemon=True).start()
        for item in latest:
            if isinstance(item, RenalError):
                raise item
            yield item

    return Source("stream", name, frames(), interrupt=latest.close)


def stored(name: str, subject: str | None, scan: Volume) -> Source:
    return Source("clip", name, _begun(_frames_in(scan)), subject)


def uploaded(name: str, file: IO[bytes], workspace: Workspace) -> Source:
    """A video, a picture or a DICOM file. It is deleted once it has been played."""
    suffix = Path(name).suffix.lower()
    subjects: list[str] = []

    def frames() -> Frames:
        with workspace.scratch() as folder:
            path = folder / f"clip{suffix if suffix in _PICTURE_SUFFIXES else ''}"
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy, 1 << 20)
            if suffix in VIDEO_SUFFIXES:
                yield from play_video(path)
            elif suffix in _PICTURE_SUFFIXES:
                yield from _frames_in(read_volume(path))
            else:
                yield from _dicom_frames(path, subjects.append)

    begun = _begun(frames())
    return Source("clip", name, begun, next(filter(None, subjects), None))


def _begun(frames: Frames) -> Frames:
    """Reads the first frame now, so that a bad file is refused before it replaces a source."""
    first = next(frames)

    def whole() -> Frames:
        with closing(frames):
            yield first
            yield from frames

    return whole()


def _frames_in(scan: Volume) -> Frames:
    from renal_infers.ultrasound_view import grey

    check_size(scan.shape[1], scan.shape[0])
    for pixels in frames_of(scan):
        yield Frame(np.ascontiguousarray(grey(pixels)), scale_of(scan))


def _dicom_frames(path: Path, note_subject: Callable[[str], None]) -> Frames:
    from renal_core.formats.dicom_files import read_header
    from renal_core.formats.ultrasound import is_ultrasound, scans_in

    try:
        header = read_header(path)
        scans = scans_in(path, header) if is_ultrasound(header) else []
    except RenalError:
        raise
    except Exception as error:  # pydicom raises many kinds for a broken header.
        known = ", ".join(_PICTURE_SUFFIXES + VIDEO_SUFFIXES)
        raise UnreadableError(f"it is neither a whole DICOM file nor named {known}") from error
    if not scans:
        raise ModalityError("this DICOM file holds no ultrasound picture")
    note_subject(str(header.get("PatientID") or "")[:MAX_TEXT])
    for scan in scans:
        yield from scan.play()
