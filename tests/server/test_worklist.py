"""Scoring, handing out cases, clicks and the worklist page, on a folder."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from monailabel.client import MONAILabelClient

from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import Ct
from renal_core.phantom import Phantom
from tests.support.browser import browsing
from tests.support.server import serving, wait_for

MODEL = "ct_kidney_tumor"
NAMES = ["a", "b", "c", "<b>x"]


def small(seed):
    return Phantom(
        seed, tumors=(("left", 20 + 6 * seed),), shape=(180, 130, 44), spacing_mm=(2, 2, 4)
    )


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    for seed, name in enumerate(NAMES):
        write_volume(small(seed).render()[0], folder / f"{name}.nii.gz")
    (folder / "broken.nii.gz").write_bytes(b"not a scan")
    return folder


@pytest.fixture(scope="module")
def running(studies):
    with serving(studies, scoring=1) as server:
        wait_for(lambda: server.http.get("/scoring/").json().get("status") == "DONE", 200)
        yield server


@pytest.fixture
def server(running):
    yield running
    for name in NAMES:
        running.http.post("/activelearning/release", params={"image": name}).raise_for_status()


def take(server, strategy="random", who="reader1"):
    return server.http.post(f"/activelearning/{strategy}", json={"client_id": who}).json()


def test_cases_come_most_uncertain_first_and_the_unreadable_one_never(server):
    served = [take(server, "uncertainty") for _ in range(5)]
    assert served.pop() == {}
    assert sorted(case["id"] for case in served) == sorted(NAMES)
    assert [case["uncertainty"] for case in served] == sorted(
        (c["uncertainty"] for c in served), reverse=True
    )


def test_ohif_gets_the_default_strategy_though_it_asks_for_random(server):
    first = take(server, "varied")["id"]
    for _ in range(5):
        server.http.post("/activelearning/release", params={"image": first})
        assert take(server, "random")["id"] == first


def test_annotators_asking_at_once_never_share_a_case(server):
    with ThreadPoolExecutor(8) as pool:
        served = list(pool.map(lambda n: take(server, who=f"reader{n}"), range(8)))
    assert sorted(case["id"] for case in served if case) == sorted(NAMES)


def test_a_case_opened_by_hand_is_held_for_its_first_taker(server):
    replies = [
        server.http.post("/activelearning/hold?image=a", json={"client_id": who}).json()
        for who in ("reader1", "reader2")
    ]
    assert replies == [{"holder": "reader1", "yours": True}, {"holder": "reader1", "yours": False}]


def test_a_skip_needs_a_reason_and_takes_the_case_off_the_list(server):
    assert server.http.post("/activelearning/skip?image=a", json={"reason": " "}).status_code in (
        400,
        422,
    )
    server.http.post("/activelearning/skip?image=a", json={"reason": "motion"}).raise_for_status()
    assert "a" not in [take(server).get("id") for _ in NAMES]


def test_a_lease_expires(tmp_path):
    write_volume(small(0).render()[0], tmp_path / "a.nii.gz")
    with serving(tmp_path, lease_minutes=0.05) as server:
        assert (take(server)["id"], take(server)) == ("a", {})
        assert wait_for(lambda: take(server, who="reader2"), 20)["id"] == "a"


def test_scoring_leaves_a_draft_and_takes_up_only_new_scans(server, studies):
    draft = server.http.get("/datastore/label/info?label=a&tag=original").json()
    assert draft["model_version"] == server.http.get("/info/").json()["models"][MODEL]["version"]
    assert server.http.post(f"/infer/{MODEL}?image=a&output=json").json() == draft["params"]
    write_volume(small(4).render()[0], studies / "new.nii.gz")
    wait_for(lambda: server.http.get("/datastore/label?label=new&tag=original").is_success)
    assert wait_for(lambda: server.http.get("/scoring/").json()["result"]) == {"scored": 1}
    server.http.delete("/datastore/image?id=new").raise_for_status()


def test_the_uncertainty_map_is_on_the_scans_grid(server, studies, tmp_path):
    (tmp_path / "map.nii.gz").write_bytes(
        server.http.post("/infer/uncertainty?image=a&output=image").content
    )
    doubts = read_volume(tmp_path / "map.nii.gz")
    assert doubts.same_grid(read_volume(studies / "a.nii.gz"))
    assert 0 < np.mean(doubts.array > 8) < 0.02


def test_slicers_clicks_correct_one_structure_and_can_be_taken_back(server, tmp_path):
    client, truth = MONAILabelClient(server.url, str(tmp_path)), small(1).render()[1].array
    draft = read_volume(tmp_path / client.infer(MODEL, "b", {})[0]).array
    voxel = np.argwhere(truth == Ct.kidney_right)[200].tolist()

    def click(*points):
        params = {
            "label": "cyst",
            "foreground": points,
            "background": [],
            "result_extension": ".nrrd",
        }
        return read_volume(tmp_path / client.infer(f"{MODEL}_clicks", "b", params)[0]).array

    mask = click(voxel)
    assert mask[tuple(voxel)] == mask.max() == 1
    assert np.array_equal(click(), draft == Ct.cyst)


def test_clicks_on_an_uploaded_label_keep_the_rest_of_it(server, tmp_path):
    truth = small(1).render()[1].array
    drawn = np.where(truth == Ct.tumor, Ct.kidney_left, truth).astype(np.uint8)
    drawn[0, 0, 0] = Ct.cyst
    params = {"foreground": [np.argwhere(truth == Ct.tumor).mean(axis=0).tolist()], "whole": True}
    reply = server.http.post(
        f"/infer/{MODEL}_clicks?image=b&output=image",
        data={"params": json.dumps(params)},
        files={"label": ("label.bin", drawn.tobytes("F"))},
    )
    (tmp_path / "reply.nii.gz").write_bytes(reply.raise_for_status().content)
    after = read_volume(tmp_path / "reply.nii.gz").array
    assert set(after[after != drawn]) == {Ct.tumor}
    assert after[0, 0, 0] == Ct.cyst


def test_the_page_ranks_cases_and_keeps_users_text_as_text(server, tmp_path):
    take(server, who="<i>reader1</i>")
    with browsing(1400, 800) as browser:
        page = browser.page
        page.goto(server.url)
        assert page.locator("#next img").count() == 3
        page.wait_for_function("() => [...document.images].every(image => image.naturalWidth > 0)")
        assert "<i>reader1</i>" in page.inner_text("#held")
        assert "<b>x" in page.inner_text("main")
        assert "broken: not a readable NIfTI" in page.inner_text("#aside")
        page.on("dialog", lambda dialog: dialog.accept("<u>motion</u>"))
        page.get_by_role("button", name="Skip").first.click()
        page.get_by_text("<u>motion</u>").wait_for()
        assert page.locator("#next img").count() == 2
        page.screenshot(path=tmp_path / "worklist.png")
        assert not browser.outside
