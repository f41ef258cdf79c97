"""Video files, capture devices and network streams, through PyAV."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from renal_core.errors import RenalError, UnavailableError, UnreadableError
from renal_core.formats.ultrasound_frames import (
    MAX_SIDE,
    USUAL_FRAME_SECONDS,
    Frame,
    check_length,
    check_size,
    clip_of,
    squared,
)
from renal_core.formats.video_ends import is_cut_short
from renal_core.volume import Volume

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".ogv")

#: An address that starts with one of these and a colon is a device of that FFmpeg format.
DEVICE_FORMATS = ("v4l2", "avfoundation", "dshow")

_BOUNDED = {"max_pixels": str(MAX_SIDE**2)}

#: FFmpeg goes by a file's content, and a playlist would have it open whatever the list names.
_SELF_CONTAINED = {
    "format_whitelist": "mov,avi,matroska,asf,mpeg,mpegts,ogg",
    "protocol_whitelist": "none",
}
_PROMPT = {"analyzeduration": "200000"}
_SILENT_SECONDS = 10

#: A whole file may end this much before the time that it states.
_SLACK_SECONDS = 0.1


def read_video(path: Path) -> Volume:
    """Grey, and without a scale."""
    return clip_of(play_video(path, to_keep=True))


def play_video(path: Path, *, to_keep: bool = False) -> Iterator[Frame]:
    """A file's frames, one at a time. Nothing but this file is opened, whatever it holds.

    With ``to_keep``, one that is too long to hold in memory is refused before its first frame.
    """
    import av

    if not path.stat().st_size:
        raise UnreadableError("the file is empty")
    with (
        _explained(UnreadableError, "the video is damaged, or not in a supported format"),
        path.open("rb") as file,
        av.open(file, "r", options=_SELF_CONTAINED | _BOUNDED) as video,
    ):
        stream, count, reached = _picture_stream(video), 0, 0.0
        if is_cut_short(path, video.format.name):
            raise UnreadableError("the video is cut short")
        stated = _stated_seconds(video, stream)
        if to_keep:
            frames = stream.frames or round(stated / _frame_seconds(stream))
            sizes = frames, stream.cctx.height, stream.cctx.width
            check_length(*(max(size, 1) for size in sizes))
        for packet in video.demux():
            if packet.is_corrupt:
                raise UnreadableError(f"the video is damaged or cut short after frame {count}")
            if packet.pts is not None or packet.dts is not None:
                ticks = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                reached = max(reached, float(ticks * packet.time_base))
            for frame in stream.decode(packet) if packet.stream is stream else ():
                if frame.is_corrupt:
                    raise UnreadableError(f"the video is damaged or cut short after frame {count}")
                count += 1
                yield _frame(frame, stream)
        slack = _SLACK_SECONDS + _frame_seconds(stream)
        if not count or reached + slack < stated:
            raise UnreadableError(f"the video is cut short after {count} frames")


def play_stream(address: str) -> Generator[Frame, None, None]:
    """The frames of a device, such as ``v4l2:/dev/video0``, or of a stream, as they come.

    FFmpeg opens whatever the address names, so it must come from an administrator. Errors
    leave it out, since it may hold a password.
    """
    import av

    kind, _, device = address.partition(":")
    where, format = (device, kind) if kind in DEVICE_FORMATS else (address, None)
    with (
        _explained(UnavailableError, "the source cannot be read"),
        av.open(where, "r", format, _PROMPT | _BOUNDED, timeout=_SILENT_SECONDS) as source,
    ):
        stream = _picture_stream(source)
        for packet in source.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:  # A stream recovers from a lost packet.
                continue
            yield from (_frame(frame, stream) for frame in frames)


@contextmanager
def _explained(kind: type[RenalError], what: str) -> Iterator[None]:
    import av

    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise kind(f"{what}: {error.strerror}") from None
    except ValueError:
        raise kind(what) from None


def _picture_stream(container: InputContainer) -> VideoStream:
    if not container.streams.video or container.streams.video[0].cctx is None:
        raise UnreadableError("it holds no video that can be decoded")
    stream = container.streams.video[0]
    if stream.cctx.width:
        check_size(stream.cctx.height, stream.cctx.width)
    return stream


def _frame(frame: VideoFrame, stream: VideoStream) -> Frame:
    pixels = squared(frame.to_ndarray(format="gray"), float(stream.sample_aspect_ratio or 1))
    upright = np.rot90(pixels, round(frame.rotation / 90))
    return Frame(np.ascontiguousarray(upright), None, _frame_seconds(stream))


def _frame_seconds(stream: VideoStream) -> float:
    return float(1 / stream.average_rate) if stream.average_rate else USUAL_FRAME_SECONDS


def _stated_seconds(video: InputContainer, stream: VideoStream) -> float:
    """FFmpeg shortens an AVI file's duration to fit what is left of it, but not its count."""
    if video.format.name == "avi":
        return float(stream.frames * (stream.time_base or 0))
    return (video.duration or 0) / 1e6
