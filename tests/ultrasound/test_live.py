"""Rooms, their sockets and their records, on a real server."""

import io
import json
import socket
import time

import numpy as np
import pytest
from PIL import Image, ImageDraw
from websockets.exceptions import ConnectionClosed, InvalidStatus

from renal.live import rooms
from renal.live.packets import jpeg_of, pack, split
from renal.server.accounts import Role
from renal_core.agreement.overlap import dice
from renal_core.errors import RenalError
from renal_core.formats.ultrasound_frames import Frame
from renal_core.measurements.ultrasound import scale_of
from renal_core.us_phantom import us_phantom
from tests.support.guarded import PASSWORD
from tests.support.live import PATIENCE_SECONDS, header_of, live_server, next_packet, until_ended
from tests.support.server import wait_for
from tests.support.ultrasound import region, write_dicom, write_video

BLACK = jpeg_of(Frame(np.zeros((64, 64), np.uint8)))
LENGTH = [[[2, 2], [32, 42]]]
CROSS = [[[0, 30], [60, 30]], [[30, 10], [30, 30]]]


@pytest.fixture(scope="module")
def scanner():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_SECONDS)
        yield listener


@pytest.fixture(scope="module")
def live(tmp_path_factory, scanner):
    sources = f"scanner=tcp://127.0.0.1:{scanner.getsockname()[1]}"
    with live_server(tmp_path_factory.mktemp("studies"), live_sources=sources) as server:
        yield server


@pytest.fixture
def logins(live):
    """Headers for two annotators."""
    accounts = live.guard.accounts
    for name in ("reader1", "reader2"):
        accounts.add(name, Role.annotator, PASSWORD)
    tokens = [accounts.log_in(name, PASSWORD) for name in ("reader1", "reader2")]
    yield [{"Authorization": f"Bearer {token}"} for token in tokens]
    accounts.path.unlink()


def upload(live, room, path):
    return live.http.post(
        f"/live/rooms/{room}/file", files={"file": (path.name, path.read_bytes())}
    )


def save(live, views, frames, headers=None, **params):
    data = {"params": json.dumps({"views": views} | params)}
    return live.http.post("/live/records", data=data, files=frames, headers=headers)


def drawn(header):
    image = Image.new("1", header["size"])
    for polygon in header["outlines"]["kidney"]:
        ImageDraw.Draw(image).polygon(list(map(tuple, polygon)), fill=1)
    return np.asarray(image)


def test_every_viewer_gets_each_frame_with_its_own_outline_and_scale(live):
    frame = us_phantom("coronal")[0]
    sent = [(frame, 0.2), (np.zeros_like(frame), 0.2), (frame[:, ::-1], 0.4), (frame, None)]
    lengths, model = [], live.site.segmenter("us_kidney")
    with live.connect("each/watch") as one, live.connect("each/watch") as other:
        with live.pusher("each") as pusher:
            for at, (pixels, scale) in enumerate(sent):
                header = {"id": at, "subject": "P1", "mm_per_px": scale, "raw": pixels.shape[::-1]}
                pusher.send(pack(header, pixels.tobytes()))
                packet = next_packet(one)
                assert next_packet(other) == packet
                header, shown = header_of(packet), Image.open(io.BytesIO(split(packet)[1]))
                assert (header["id"], header["subject"]) == (at, "P1")
                assert np.abs(np.asarray(shown, int) - pixels).mean() < 4
                if pixels.any():
                    assert dice(drawn(header), model.outline(pixels.copy())[0] > 0) > 0.97
                lengths.append(header["kidney"] and header["kidney"]["long_axis_mm"])
        assert until_ended(one)["problem"] is None
    assert lengths[1:] == [None, pytest.approx(2 * lengths[0], rel=0.05), None]


def test_slow_viewers_skip_frames_and_delay_no_one(live):
    # Padding makes a few frames fill the buffers of a viewer that never reads.
    frames = [pack({"id": at}, BLACK + bytes(2 << 20)) for at in range(16)]
    with (
        live.connect("slow/watch", max_size=None, max_queue=1) as stalled,
        live.connect("slow/watch?window=1", max_size=None) as slow,
        live.connect("slow/watch", max_size=None) as quick,
        live.pusher("slow") as pusher,
    ):
        for frame in frames:
            pusher.send(frame)
            assert header_of(next_packet(quick))["id"] == header_of(frame)["id"]
        slow.send("next")
        assert [header_of(next_packet(slow))["id"] for _ in range(2)] == [0, 15]
        seen = [header_of(next_packet(stalled))["id"]]
        while seen[-1] < 15:
            seen.append(header_of(next_packet(stalled))["id"])
        assert len(seen) < 16


def test_a_bad_frame_is_refused_and_the_next_is_taken(live):
    bad = {
        "binary message": "hello",
        "not a whole JPEG or PNG": BLACK[:-40],
        "bad frame header: mm_per_px": pack({"mm_per_px": -1}, BLACK),
        "bad frame header: JSON": b"\0\0\0\3abc" + BLACK,
        "got 3 bytes for a frame of 64×64": pack({"raw": [64, 64]}, b"abc"),
        "4096 pixels a side": jpeg_of(Frame(np.zeros((16, 5000), np.uint8))),
    }
    with live.connect("bad/watch") as viewer, live.pusher("bad") as pusher:
        for cause, message in bad.items():
            pusher.send(message)
            assert cause in json.loads(pusher.recv(PATIENCE_SECONDS))["problem"]
        pusher.send(BLACK)
        assert split(next_packet(viewer))[1] == BLACK


def test_a_dicom_clip_is_played_and_rests_on_its_best_frame(live, tmp_path):
    frame, _, scale = us_phantom("coronal")
    rows, columns = frame.shape
    tissue = region((0, 0, columns - 1, rows - 1), scale / 10)
    path = write_dicom(tmp_path / "IM1", [0 * frame, frame, 0 * frame], [tissue], PatientID="P1")
    with live.connect("clip/watch") as viewer:
        assert upload(live, "clip", path).json()["subject"] == "P1"
        source = until_ended(viewer)
        while header_of(best := next_packet(viewer))["frame"] != 1:
            pass
    assert (source["clip"]["frames"], source["clip"]["best_frame"]) == (3, 1)
    assert header_of(best)["mm_per_px"] == pytest.approx([scale, scale])
    address = f"/live/rooms/clip/frame?source={source['id']}&frame="
    assert live.http.get(f"{address}1").content == best
    assert live.http.get(f"{address}3").status_code == 404
    assert not list((live.site.workspace.path / "tmp").iterdir())


@pytest.mark.parametrize("name", ["a.mp4", "a.png", "a.dcm"])
@pytest.mark.parametrize("content", [b"", b"other" * 100], ids=["empty", "other"])
def test_a_bad_file_is_refused_at_once(live, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert upload(live, "refused", tmp_path / name).status_code == 400
    assert "refused" not in live.site.rooms.running()


def test_a_ct_scan_is_not_played(live):
    assert "not ultrasound" in live.http.post("/live/rooms/ct/scan?image=a").json()["detail"]


def test_only_a_named_stream_is_opened_and_its_address_stays_secret(live, scanner, tmp_path):
    address = live.site.rooms.addresses["scanner"]
    assert live.http.get("/live/sources").json()["streams"] == ["scanner"]
    assert live.http.post("/live/rooms/net/stream", params={"name": address}).status_code == 404
    video = write_video(tmp_path / "a.ts", [np.full((48, 64), 90, np.uint8)] * 10)
    with live.connect("net/watch") as viewer:
        assert address not in live.http.post("/live/rooms/net/stream?name=scanner").text
        with scanner.accept()[0] as connection:
            connection.sendall(video.read_bytes())
        assert header_of(next_packet(viewer))["size"] == [64, 48]


def test_a_source_without_a_name_is_a_bad_setting(live):
    with pytest.raises(RenalError, match="NAME=ADDRESS"):
        rooms.Rooms(live.site.workspace, "rtsp://127.0.0.1/a?b=c", time.time)


def test_an_unattended_room_is_emptied(live, monkeypatch):
    with live.pusher("left") as pusher:
        monkeypatch.setattr(rooms, "UNATTENDED_SECONDS", 0)
        live.site.rooms.expire()
        assert "left" in live.site.rooms.running()
        pusher.send(BLACK)
    wait_for(lambda: "left" not in live.site.rooms.running())
    live.site.rooms.expire()
    with live.connect("left/watch") as viewer:
        assert json.loads(viewer.recv(PATIENCE_SECONDS))["source"] is None


def test_accounts_guard_sockets_rooms_and_records(live, logins):
    first, second = logins
    for path in ("own/watch", "own/push"):
        for options in ({}, {"additional_headers": first, "origin": "http://other.example"}):
            with pytest.raises(InvalidStatus, match="403"), live.connect(path, **options):
                pass
    views, frames = {"coronal": {"callipers": LENGTH}}, {"coronal": BLACK}
    key = save(live, views, frames, first).json()["id"]
    assert save(live, views, frames, second, id=key).status_code == 403
    with live.pusher("own", additional_headers=first) as pusher:
        assert live.http.delete("/live/rooms/own/source", headers=second).status_code == 409
        with (
            live.connect("own/push", additional_headers=second) as rival,
            pytest.raises(ConnectionClosed, match="reader1 is using this room"),
        ):
            rival.recv(PATIENCE_SECONDS)
        live.http.post("/logout", headers=first)
        with pytest.raises(ConnectionClosed, match="log in first"):
            pusher.recv(PATIENCE_SECONDS)


def test_a_record_takes_each_views_own_scale_and_keeps_its_versions(live):
    frames = {"coronal": pack({"mm_per_px": 2}, BLACK), "transverse": BLACK}
    views = {"coronal": {"callipers": LENGTH}, "transverse": {"callipers": CROSS}}
    first = save(live, views, frames, subject="<b>x</b>", side="left").json()
    assert (first["length_mm"], first["width_mm"], first["ellipsoid_volume_ml"]) == (
        100,
        None,
        None,
    )
    views["transverse"]["mm_per_px"] = [2, 1]
    second = save(live, views, frames, id=first["id"]).json()
    assert (second["version"], second["width_mm"], second["thickness_mm"]) == (2, 60, 40)
    assert second["ellipsoid_volume_ml"] == pytest.approx(np.pi / 6 * 240, rel=1e-5)
    address = f"/live/records/{first['id']}"
    assert [live.http.get(address + x).json() for x in ("?version=1", "")] == [first, second]
    assert second in live.http.get("/live/records").json()
    assert live.http.get(f"{address}/frame?view=coronal").content == BLACK
    assert "&lt;b&gt;x&lt;/b&gt;, left kidney" in live.http.get(f"{address}/page?version=1").text


@pytest.mark.parametrize(
    ("transverse", "frame", "cause"),
    [
        (LENGTH, BLACK, "needs 2 callipers"),
        ([*LENGTH, [[0, 0], [0, 900]]], BLACK, "outside its frame"),
        (CROSS, None, "transverse view is missing"),
        (CROSS, pack({"subject": "P2"}, BLACK), "different patients"),
    ],
    ids=range(4),
)
def test_a_record_that_cannot_be_right_is_refused(live, transverse, frame, cause):
    frames = {"coronal": pack({"subject": "P1"}, BLACK)} | ({"transverse": frame} if frame else {})
    views = {"coronal": {"callipers": LENGTH}, "transverse": {"callipers": transverse}}
    assert cause in save(live, views, frames).json()["detail"]


def test_a_frame_becomes_a_case_with_its_scale_and_can_be_played(live):
    files = {"frame": pack({"mm_per_px": [0.5, 0.25], "subject": "P1"}, BLACK)}
    first, again = (live.http.post("/live/cases", files=files).json()["image"] for _ in range(2))
    scan = live.site.store.scan(first)
    case = live.site.store.read_scan(scan)
    assert (again, case.modality, scale_of(case)) == (first, "US", (0.5, 0.25))
    assert first in live.http.get("/live/sources").json()["scans"]
    with live.connect("case/watch") as viewer:
        live.http.post(f"/live/rooms/case/scan?image={first}").raise_for_status()
        header = header_of(next_packet(viewer))
    assert (header["mm_per_px"], header["subject"]) == ([0.5, 0.25], "P1")
