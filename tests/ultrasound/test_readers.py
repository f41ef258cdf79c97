"""DICOM regions, video files and streams."""

import socket
import threading
from fractions import Fraction

import numpy as np
import pydicom
import pytest
from pydicom import Dataset
from pydicom.encaps import generate_frames

from renal_core.errors import TooLargeError, UnavailableError, UnreadableError
from renal_core.formats import limits
from renal_core.formats.dicom_files import read_header
from renal_core.formats.ultrasound import scans_in
from renal_core.formats.ultrasound_video import play_stream, read_video
from renal_core.measurements.ultrasound import scale_of
from renal_core.pictures import frames_of
from tests.support.server import free_port
from tests.support.ultrasound import region, write_dicom, write_video

GREY = np.full((2, 60, 80), 90, np.uint8)
WHOLE = (0, 0, 79, 59)
SPECTRUM = {"layout": 3, "content": 3, "units": (4, 7)}
FADING = [np.full((48, 64), 40 + 5 * at, np.uint8) for at in range(30)]


def read(path):
    return [scan.read() for scan in scans_in(path, read_header(path))]


@pytest.fixture
def dicom(tmp_path):
    return lambda *regions, frames=GREY, **attributes: read(
        write_dicom(tmp_path / "us.dcm", frames, regions, **attributes)
    )


@pytest.mark.parametrize(
    ("name", "shape", "mm_per_px"),
    [
        ("JPGLosslessP14SV1_1s_1f_8b", (1, 768, 1024), (0.25477, 0.25477)),
        ("OBXXXX1A_rle_2frame", (2, 600, 800), (0.26229, 0.26229)),
        ("examples_ybr_color", (30, 240, 320), None),
    ],
)
def test_real_files_have_their_tissue_regions_scale_unless_it_is_stale(
    data, name, shape, mm_per_px
):
    (scan,) = read(data / "formats" / "ultrasound" / f"{name}.dcm")
    assert (frames_of(scan).shape, scale_of(scan), scan.modality) == (shape, mm_per_px, "US")


def test_a_palette_is_applied_and_the_banner_above_the_tissue_is_black(data):
    path = data / "formats" / "ultrasound" / "OBXXXX1A_rle_2frame.dcm"
    source, frame = pydicom.dcmread(path), frames_of(read(path)[0])[0]
    green = np.frombuffer(source.GreenPaletteColorLookupTableData, "<u2")[source.pixel_array[0]]
    assert np.abs(frame - (green >> 8).astype(int))[60:519, 120:].mean() < 1
    assert green[:60].any() and not frame[:60].any()


def test_ybr_gives_the_brightness_that_the_jpeg_holds(data):
    import cv2

    path = data / "formats" / "ultrasound" / "examples_ybr_color.dcm"
    jpeg = next(generate_frames(pydicom.dcmread(path).PixelData, number_of_frames=30))
    luma = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert np.abs(frames_of(read(path)[0])[0] - luma.astype(int)).mean() < 1


def test_unequal_sides_are_not_swapped(dicom):
    (scan,) = dicom(region(WHOLE, (0.02, 0.05)))
    assert scale_of(scan) == (0.5, 0.2)


def test_doppler_regions_give_no_scale_and_the_spectrum_is_not_anatomy(dicom):
    spectrum, colour = (
        region((0, 40, 79, 59), 0.5, **SPECTRUM),
        region((9, 9, 30, 30), 1, content=2),
    )
    (scan,) = dicom(spectrum, colour, region(WHOLE, 0.03))
    assert scale_of(scan) == (0.3, 0.3)
    assert (frames_of(scan)[:, :40] == 90).all() and not frames_of(scan)[:, 40:].any()


@pytest.mark.parametrize(
    "regions",
    [
        [],
        [region(WHOLE, 0.03, **SPECTRUM)],
        [region(WHOLE, 0.03, units=(0, 0))],
        [region(WHOLE, 0.0)],
        [region(WHOLE, float("nan"))],
        [region((0, 0, 159, 119), 0.03)],
        [region((0, 0, 70, 50), 0.03), region((0, 70, 150, 110), 0.5, **SPECTRUM)],
    ],
    ids=["none", "spectrum", "no units", "zero", "nan", "resized", "resized with a trace"],
)
def test_without_a_usable_tissue_region_there_is_no_scale(dicom, regions):
    (scan,) = dicom(*regions, PixelSpacing=[1, 1])
    assert not scan.calibrated


def test_frames_at_different_scales_are_different_scans(dicom):
    groups = [Dataset() for _ in range(3)]
    for group, cm_per_px in zip(groups, (0.02, 0.04, 0.02), strict=True):
        group.SequenceOfUltrasoundRegions = [region(WHOLE, cm_per_px)]
    frames = np.stack([GREY[0], GREY[0] + 1, GREY[0] + 2])
    scans = dicom(frames=frames, PerFrameFunctionalGroupsSequence=groups)
    found = [(scale_of(scan)[0], frames_of(scan)[:, 0, 0].tolist()) for scan in scans]
    assert found == [(0.2, [90, 92]), (0.4, [91])]


def test_each_half_of_a_split_screen_has_its_own_scale(dicom):
    left, right = dicom(region((0, 0, 39, 59), 0.02), region((40, 0, 79, 59), 0.04))
    assert (scale_of(left), scale_of(right)) == ((0.2, 0.2), (0.4, 0.4))
    assert frames_of(left)[0, 0].tolist() == [90] * 40 + [0] * 40
    assert frames_of(right)[0, 0].tolist() == [0] * 40 + [90] * 40


@pytest.mark.parametrize(
    ("kind", "pixel", "grey"),
    [("RGB", (200, 100, 0), 119), ("YBR_FULL", (70, 128, 200), 70), ("MONOCHROME1", 55, 200)],
)
def test_other_colour_models_become_brightness(dicom, kind, pixel, grey):
    frames = np.full((1, 20, 30, *np.shape(pixel)), pixel, np.uint8)
    (scan,) = dicom(frames=frames, PhotometricInterpretation=kind)
    assert frames_of(scan) == pytest.approx(np.full((1, 20, 30), grey), abs=1)


def test_an_oversized_frame_is_refused_from_its_header(dicom):
    with pytest.raises(TooLargeError, match="4096 pixels a side"):
        dicom(Rows=5000)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.mkv", "ffv1"), ("a.mpg", "mpeg2video")],
)
def test_a_video_gives_every_frame_and_no_scale(tmp_path, name, codec):
    clip = read_video(write_video(tmp_path / name, FADING, codec))
    assert (clip.modality, clip.calibrated) == ("US", False)
    assert np.abs(frames_of(clip).astype(int) - FADING).max() <= 3


def test_a_video_too_long_to_hold_is_refused_from_its_header(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", FADING)
    monkeypatch.setattr(limits, "MAX_VOXELS", 10_000)
    with pytest.raises(TooLargeError, match="64×48×30"):
        read_video(path)


def test_wide_pixels_are_made_square(tmp_path):
    clip = read_video(write_video(tmp_path / "a.mp4", FADING[:2], aspect=Fraction(3, 2)))
    assert frames_of(clip).shape == (2, 48, 96)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_a_video_that_was_cut_short_is_refused(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 255, (30, 48, 64), np.uint8)
    path = write_video(tmp_path / name, noise, "mpeg4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UnreadableError, match=r"cut short|damaged"):
        read_video(path)


@pytest.mark.parametrize("content", [b"", b"not a video" * 100])
def test_other_files_are_not_videos(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UnreadableError, match=r"empty|not in a supported format"):
        read_video(tmp_path / "a.mp4")


@pytest.mark.parametrize("suffix", [".mp4", ".m3u8"])
def test_a_playlist_opens_neither_files_nor_hosts(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    other = write_video(tmp_path / "other.ts", FADING)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/other.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            "ffconcat version 1.0\nfile other.ts\n",
            *map(playlist.format, (other, address)),
        ):
            (tmp_path / f"list{suffix}").write_text(text)
            with pytest.raises(UnreadableError, match="not in a supported format"):
                read_video(tmp_path / f"list{suffix}")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_network_stream_gives_its_frames(tmp_path):
    stream = write_video(tmp_path / "a.ts", FADING).read_bytes()

    def serve():
        with listener.accept()[0] as connection:
            connection.sendall(stream)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve).start()
        frames = list(play_stream(f"tcp://127.0.0.1:{listener.getsockname()[1]}"))
    assert np.abs(np.array([x.pixels for x in frames], int) - FADING).max() <= 3


def test_a_source_that_fails_does_not_show_its_address(tmp_path):
    for address in (f"rtsp://scanner:secret@127.0.0.1:{free_port()}", f"v4l2:{tmp_path}/secret"):
        with pytest.raises(UnavailableError, match=r"refused|No such file") as failure:
            next(play_stream(address))
        assert "secret" not in str(failure.value)
