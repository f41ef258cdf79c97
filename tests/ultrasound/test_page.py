"""The live page in Chromium."""

import io
import math

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from renal.live.packets import jpeg_of, pack
from renal_core.formats.ultrasound_frames import Frame
from renal_core.us_phantom import us_phantom
from tests.support.browser import PLAIN_DRAWING, browsing
from tests.support.live import header_of, live_server, next_packet
from tests.support.server import wait_for
from tests.support.ultrasound import region, write_dicom, write_video
from tests.support.xr import emulator_script

expect.set_options(timeout=60_000)

CAMERA = """
const sensor = Object.assign(document.createElement("canvas"), { width: 96, height: 64 });
setInterval(() => sensor.getContext("2d").fillRect(0, 0, 96, 64), 100);
const grabber = { kind: "videoinput", label: "Grabber", deviceId: "1" };
navigator.mediaDevices.enumerateDevices = async () => [grabber];
navigator.mediaDevices.getUserMedia = async () => (globalThis.camera = sensor.captureStream());
"""

EARS = """
globalThis.SpeechRecognition = class {
  static state = "unavailable";
  static available = async ({ processLocally }) => (processLocally ? this.state : "available");
  start() { globalThis.ears = this; }
};
SpeechRecognition.prototype.processLocally = false;
globalThis.speak = (transcript) => ears.onresult({ results: [[{ transcript }]], resultIndex: 0 });
"""

#: Points the right controller straight at a pixel of the panel, and waits for it to count.
POINT = """async ([x, y, trigger]) => {
  const { position: head, controllers: { right } } = headset;
  const frames = async (count) => {
    while (count--) await new Promise((done) => headset.activeSession.requestAnimationFrame(done));
  };
  right.position.set(head.x + (x - 360) * 0.0008, head.y - (y - 320) * 0.0008, head.z - 0.3);
  right.quaternion.set(0, 0, 0, 1);
  await frames(2);
  right.updateButtonValue("trigger", trigger);
  await frames(2);
}"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_server(tmp_path_factory.mktemp("studies")) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with browsing(flags=PLAIN_DRAWING) as opened:
        yield opened


@pytest.fixture
def visit(browser, live):
    page = browser.page.context.new_page()
    page.set_default_timeout(60_000)

    def go(room, script=""):
        page.add_init_script(script)
        page.goto(f"{live.url}/live?room={room}")
        expect(page.locator("#status")).not_to_have_text("Offline")
        expect(page.locator("#sources option").first).to_be_attached()
        return page

    yield go
    page.close()
    assert (browser.errors, browser.outside) == ([], [])


def number(page, name):
    expect(page.locator(f"#{name}")).not_to_have_text("–")
    return float(page.inner_text(f"#{name}").split()[0])


def on_screen(box, size, point):
    """Where a pixel of a frame is drawn."""
    zoom = min(box["width"] / size[0], box["height"] / size[1])
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    return (middle + zoom * (np.add(point, 0.5) - np.divide(size, 2))).tolist()


def drag(page, size, start, end):
    box = page.locator("#stage").bounding_box()
    page.mouse.move(*on_screen(box, size, start))
    page.mouse.down()
    page.mouse.move(*on_screen(box, size, end))
    page.mouse.up()


def swipe(page, size, start, end):
    box, screen = page.locator("#stage").bounding_box(), page.context.new_cdp_session(page)
    for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        touches = [dict(zip("xy", on_screen(box, size, x), strict=True)) for x in points]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})


def play(page, path):
    """The header of the frame that a clip comes to rest on."""
    with page.expect_response("**/frame?*") as best:
        page.set_input_files("#file", path)
    expect(page.locator("#status")).to_have_text("Frozen")
    return header_of(best.value.body())


def clip(path, view):
    frame, _, scale = us_phantom(view)
    tissue = region((0, 0, frame.shape[1] - 1, frame.shape[0] - 1), scale / 10)
    return write_dicom(path, [0 * frame, frame, frame], [tissue], PatientID="<b>P1</b>")


def test_a_clip_is_played_a_calliper_moved_and_the_volume_read_and_saved(visit, live, tmp_path):
    page = visit("exam")
    header = play(page, clip(tmp_path / "long.dcm", "coronal"))
    (start, end), scale = np.array(header["kidney"]["callipers"][0]), header["mm_per_px"][0]
    drag(page, header["size"], end, end - (end - start) / 5)
    page.keyboard.press("c")
    page.keyboard.press("Enter")
    length = number(page, "length")
    assert length == pytest.approx(0.8 * header["kidney"]["long_axis_mm"], abs=1.5 * scale)

    across = play(page, clip(tmp_path / "short.dcm", "transverse"))["kidney"]
    page.click("#as-transverse")
    page.click("#confirm")
    volume = math.pi / 6000 * length * across["long_axis_mm"] * across["short_axis_mm"]
    assert number(page, "volume") == pytest.approx(volume, rel=0.003)

    page.select_option("#side", "left")
    page.click("#save")
    expect(page.locator("#records")).to_contain_text("<b>P1</b> · left")
    (record,) = live.http.get("/live/records").json()
    assert record["ellipsoid_volume_ml"] == pytest.approx(number(page, "volume"), abs=0.05)
    assert [view["adjusted"] for view in record["views"].values()] == [True, False]

    page.click("#coronal button")
    for key in ("Shift+ArrowLeft", "Enter", "r"):
        page.keyboard.press(key)
    expect(page.locator("#message")).to_contain_text("version 2")
    corrected = live.http.get(f"/live/records/{record['id']}").json()["views"]["coronal"]
    assert corrected["callipers"][0][0] == pytest.approx(start - (10, 0))


def test_a_saved_side_and_patient_do_not_carry_over_to_another_source(visit, tmp_path):
    page = visit("next")
    play(page, clip(tmp_path / "long.dcm", "coronal"))
    page.click("#confirm")
    page.select_option("#side", "right")
    page.click("#save")
    expect(page.locator("#message")).to_contain_text("version 1")
    expect(page.locator("#subject")).to_have_value("<b>P1</b>")
    Image.fromarray(us_phantom()[0]).save(tmp_path / "unknown.png")
    play(page, tmp_path / "unknown.png")
    page.click("#confirm")
    expect(page.locator("#message")).to_contain_text("starts a new one")
    assert (page.input_value("#subject"), page.input_value("#side")) == ("", "")


def test_a_video_has_no_millimetres_until_the_scale_is_set(visit, live, tmp_path):
    page = visit("video")
    header = play(page, write_video(tmp_path / "a.mp4", [us_phantom("coronal")[0]] * 3))
    page.keyboard.press("c")
    page.keyboard.press("Enter")
    expect(page.locator("#length")).to_contain_text("px")
    page.click("#scale")
    width, height = header["size"]
    expect(page.locator("#ruler")).to_be_visible()
    swipe(page, header["size"], (0.95 * width, 0.6 * height), (0.95 * width, 0.2 * height + 200))
    page.fill("#distance", "8")
    page.press("#distance", "Enter")
    expect(page.locator("#length")).to_contain_text("mm")
    assert number(page, "length") == pytest.approx(0.4 * header["kidney"]["long_axis_px"], rel=0.01)

    with page.expect_response("**/cases") as reply:
        page.click("#label")
    case = live.site.store.read_scan(live.site.store.scan(reply.value.json()["image"]))
    assert case.spacing_mm[0] == pytest.approx(0.4, rel=0.01)


@pytest.mark.parametrize(("grey", "unchanged"), [(255, "50.0 mm"), (70, "50.0 mm"), (0, "80 px")])
def test_a_scale_holds_only_while_the_marks_are_seen_to_be_the_same(visit, live, grey, unchanged):
    page = visit(f"depth{grey}")

    def length_at(pitch):
        frame = np.zeros((200, 200), np.uint8)
        frame[np.arange(200) % pitch < 3, 185:195] = grey
        pusher.send(jpeg_of(Frame(frame)))
        page.wait_for_function("count => shots > count", arg=page.evaluate("seen++"))
        page.keyboard.press("Enter")
        page.evaluate("() => new Promise(requestAnimationFrame)")
        return page.inner_text("#length")

    page.evaluate(
        """() => {
          globalThis.shots = globalThis.seen = 0;
          const { send } = WebSocket.prototype;
          WebSocket.prototype.send = function (next) { shots++; send.call(this, next); };
        }"""
    )
    with live.pusher(f"depth{grey}") as pusher:
        assert length_at(20) == "80 px"
        page.keyboard.press("s")
        page.keyboard.press("Enter")
        page.keyboard.press(" ")
        assert [length_at(20), length_at(27), length_at(20)] == [unchanged, "80 px", unchanged]


def test_the_browsers_camera_reaches_other_viewers_and_stops(visit, live):
    page = visit("camera", CAMERA)
    with live.connect("camera/watch") as viewer:
        page.select_option("#sources", label="Grabber")
        expect(page.locator("#status")).to_have_text("Live")
        assert header_of(next_packet(viewer))["size"] == [96, 64]
    page.click("#stop")
    wait_for(lambda: not page.evaluate("camera.active"))


def test_voice_works_only_on_the_device(visit, live):
    page = visit("voice", EARS)
    page.click("#voice")
    expect(page.locator("#message")).to_contain_text("voice stays off")
    assert page.evaluate("() => typeof ears") == "undefined"
    page.evaluate("SpeechRecognition.state = 'available'")
    page.click("#voice")
    with live.pusher("voice") as pusher:
        pusher.send(pack({"mm_per_px": 1, "raw": [100, 100]}, bytes(10_000)))
        expect(page.locator("#freeze")).to_be_enabled()
        for words in ("Freeze.", "do not move left", "move left", "confirm"):
            page.evaluate("words => speak(words)", words)
        assert number(page, "length") == 43
    assert page.evaluate("ears.processLocally") is True


def test_in_ar_the_image_floats_in_view_and_a_controller_measures(visit, live, tmp_path):
    page = visit("headset", emulator_script(tmp_path))
    page.set_viewport_size({"width": 480, "height": 360})
    header = play(page, clip(tmp_path / "long.dcm", "coronal"))
    page.click("#ar")
    expect(page.locator("#ar")).to_have_text("Leave AR")
    assert page.evaluate("headset.activeSession.environmentBlendMode") == "alpha-blend"

    def seen():
        """The world is green here, so that what the session draws stands out."""
        page.evaluate("headset.canvasContainer.style.background = '#0f0'")
        view = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
        drawn = (view != (0, 255, 0)).any(axis=2)
        return drawn[180, 240] and 0.02 < drawn.mean() < 0.5 and view[140:200, 200:280].std() > 10

    wait_for(seen)
    start, end = np.array(header["kidney"]["callipers"][0])
    box = {"x": 0, "y": 0, "width": 720, "height": 500}
    grabbed, dropped = (on_screen(box, header["size"], x) for x in (end, (start + end) / 2))
    buttons = [(x, 600, pressed) for x in (180, 420) for pressed in (1, 0)]
    for step in [(*grabbed, 1), (*dropped, 0), *buttons]:
        page.evaluate(POINT, step)
    assert number(page, "length") == pytest.approx(header["kidney"]["long_axis_mm"] / 2, abs=1)

    page.evaluate("headset.quaternion.set(0, Math.SQRT1_2, 0, Math.SQRT1_2)")
    page.evaluate(POINT, (0, 0, 0))
    assert seen()
    page.evaluate("headset.activeSession.end()")
    expect(page.locator("#ar")).to_have_text("Enter AR")
