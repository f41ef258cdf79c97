"""Prompts through a toy SAM: the geometry and the way to the datastore, not the accuracy."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import renal
from renal.learning.groups import patient_of
from renal_core.errors import RenalError
from renal_core.labels import IGNORED, Pas, Us
from renal_core.pictures import frames_of, picture
from renal_infers.sam import Sam, load_sam
from tests.support.browser import PLAIN_DRAWING, browsing
from tests.support.live import live_server
from tests.support.sam import save_tiny_sam
from tests.support.server import wait_for

expect.set_options(timeout=60_000)

TILE = np.random.default_rng(0).integers(0, 256, (96, 160, 3), np.uint8)
BOX = (20, 10, 120, 80)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return str(save_tiny_sam(tmp_path_factory.mktemp("sam")))


@pytest.fixture(scope="module")
def live(tmp_path_factory, tiny):
    with live_server(tmp_path_factory.mktemp("studies"), sam_model=tiny) as server:
        add = server.site.store.add_case
        add("tile", picture(TILE[None], (0.001, 0.001), "SM"), {})
        add("clip", picture(np.moveaxis(TILE, 2, 0), (0.5, 0.5), "US"), {"PatientID": "P1"})
        yield server


@pytest.fixture(scope="module")
def page():
    with browsing(flags=PLAIN_DRAWING) as browser:
        yield browser.page
        assert (browser.errors, browser.outside) == ([], [])


def final_label(live, key):
    store = live.site.store
    return frames_of(store.read_label(store.label(store.scan(key), "final")))[0]


def keep_a_mask(live, page, *, key):
    """Drags a box on the page, keeps SAM's mask as a class, and returns the mask."""
    page.keyboard.press(key)
    page.mouse.move(200, 200)
    page.mouse.down()
    page.mouse.move(300 + 40 * int(key), 400)
    with page.expect_request("**/mask?*") as asked:
        page.mouse.up()
    page.click("#keep")
    reply = live.http.post(asked.value.url, json=asked.value.post_data_json)
    return np.asarray(Image.open(io.BytesIO(reply.content)))


def test_a_mask_is_the_one_that_the_librarys_own_pipeline_gives(tiny):
    from transformers import SamModel, SamProcessor

    processor = SamProcessor.from_pretrained(tiny)
    clicks = {"input_points": [[[30, 40], [150, 5]]], "input_labels": [[1, 0]]}
    inputs = processor(TILE, input_boxes=[[list(BOX)]], **clicks, return_tensors="pt")
    found = SamModel.from_pretrained(tiny)(**inputs, multimask_output=False).pred_masks
    sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
    expected = processor.post_process_masks(found, *sizes)[0][0, 0].numpy()
    mask = renal.prompt(TILE, box=BOX, inside=[(30, 40)], outside=[(150, 5)], model=tiny)
    assert 0 < mask.mean() < 1
    assert np.array_equal(mask, expected)


def test_a_picture_is_encoded_once(tiny):
    sam, other = load_sam(tiny), TILE[::-1]
    assert sam.prepare(TILE) is sam.prepare(TILE.copy())
    assert sam.prepare(TILE) is not sam.prepare(other)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(RenalError, match="cannot load the SAM model"):
        Sam(str(tmp_path), "cpu")


def test_http_gives_the_mask_of_the_frame_that_was_asked_for(live, tiny):
    reply = live.http.post("/prompts/mask?image=clip&frame=2", json={"inside": [[70, 50]]})
    mask = np.asarray(Image.open(io.BytesIO(reply.content)))
    assert np.array_equal(mask, renal.prompt(TILE[..., 2], inside=[(70, 50)], model=tiny))


@pytest.mark.parametrize(
    ("query", "prompt", "cause"),
    [
        ("tile", {"outside": [[1, 1]]}, "needs a box"),
        ("tile", {"box": [50, 10, 20, 40]}, "cannot be empty"),
        ("tile", {"inside": [[161, 5]]}, "outside the 160×96 picture"),
        ("clip&frame=3", {"box": BOX}, "no frame 3"),
        ("a", {"box": BOX}, "this is CT"),
    ],
)
def test_a_prompt_that_cannot_be_answered_is_refused(live, query, prompt, cause):
    assert cause in live.http.post(f"/prompts/mask?image={query}", json=prompt).json()["detail"]


def test_a_frame_of_a_clip_is_labelled_and_counts_for_retraining(live, page):
    page.goto(f"{live.url}/prompts/?image=clip")
    page.fill("#position", "1")
    page.click("text=Label this frame")
    expect(page.locator("#sam")).to_have_text("SAM is ready.")
    centre, kidney = keep_a_mask(live, page, key="2"), keep_a_mask(live, page, key="1")
    page.click("[data-do=submit]")
    expect(page.locator("#message")).to_contain_text("Saved as the final label")
    expected = np.where(centre, Us.central_complex, kidney * Us.parenchyma)
    assert np.array_equal(final_label(live, "clip_frame1"), expected)
    assert live.site.retraining("us_kidney").new_labels() == 1


def test_a_frame_stays_on_its_clips_side_of_the_validation_split(live):
    store = live.site.store
    clip = store.add_case("p7_2", picture(np.moveaxis(TILE, 2, 0), modality="US"), {})
    frame = store.scan(live.http.post("/prompts/cut?image=p7_2&frame=0").json()["image"])
    assert patient_of(frame) == patient_of(clip) == "p7"


def test_what_is_painted_during_an_upload_is_still_unsaved(live, page):
    live.site.store.add_case("stroke", picture(TILE[None, ..., 0], modality="US"), {})
    page.goto(f"{live.url}/prompts/?image=stroke")
    expect(page.locator("#sam")).to_have_text("SAM is ready.")
    page.keyboard.press("b")
    page.mouse.click(400, 300)
    uploads = []
    page.route("**/datastore/label?*", lambda route: uploads.append(route), times=1)
    page.click("[data-do=submit]")
    page.mouse.click(300, 300)
    wait_for(lambda: page.evaluate("true") and uploads)
    uploads[0].continue_()
    expect(page.locator("#message")).to_contain_text("Saved as the final label")
    may_leave = "dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    assert not page.evaluate(may_leave)
    page.click("[data-do=submit]")
    wait_for(lambda: page.evaluate(may_leave))


def test_what_is_unmarked_in_a_partly_labelled_tile_is_ignored(live, page):
    page.goto(f"{live.url}/prompts/?image=tile")
    expect(page.locator("#sam")).to_have_text("SAM is ready.")
    artery = keep_a_mask(live, page, key="7")
    page.keyboard.press("b")
    page.mouse.click(400, 300)
    page.keyboard.press("z")
    page.click("text=I marked only some")
    expect(page.locator("#message")).to_contain_text("Saved as the final label")
    assert np.array_equal(final_label(live, "tile"), np.where(artery, Pas.artery, IGNORED))
    assert live.site.retraining("pas_biopsy").new_labels() == 1
