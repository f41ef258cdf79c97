"""A study folder and its workspace, as each release stored them, open whole.

``released/`` holds what the release's own code wrote: its database as a dump, and its files as
JSON. Of the retrained weights it holds the header, the shapes and what that release computed
with them; their values are ``wave``'s. Never bring these files up to date.
"""

import base64
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import expit

from renal.server.app import create_app
from renal.server.site import Site
from renal.settings import Settings
from renal_core.models import model_named
from renal_core.weights import load_weights
from renal_infers.runtime import load_network
from tests.support.guarded import PASSWORD, visitor

RELEASED = Path(__file__).with_name("released")
MODEL = "ct_kidney_tumor"


def wave(shape):
    return np.cos(np.arange(np.prod(shape)) ** 2).reshape(shape).astype(np.float32)


def drawn(version):
    return (np.arange(120) * version // 7 % 5).reshape(6, 5, 4)


def restore(release, studies):
    frozen = json.loads((RELEASED / f"{release}.json").read_text())
    for name, file in frozen["files"].items():
        path = studies / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = "json" in file
        path.write_bytes(
            json.dumps(file["json"]).encode() if is_text else base64.b64decode(file["base64"])
        )
        os.utime(path, ns=(file["mtime_ns"],) * 2)
    with closing(sqlite3.connect(studies / ".renal" / "renal.sqlite")) as database:
        database.executescript((RELEASED / f"{release}.sql").read_text())
    weights, arrays = frozen["weights"], {}
    for name, shape in weights["shapes"].items():
        values = wave(shape) / 3 + (len(shape) == 1 and "mean" not in name)
        arrays[name] = values.astype(np.float16 if len(shape) > 1 else np.float32)
    save_file(arrays, studies / weights["path"], weights["header"])
    return weights


@pytest.fixture(params=["0.1.0", "0.2.0"])
def weights(request, tmp_path):
    return restore(request.param, tmp_path)


@pytest.fixture
def site(weights, tmp_path):
    site = Site(Settings(studies=str(tmp_path), scoring=False, device="cpu"))
    site.store.sync()
    yield site
    site.stop()


def test_every_label_is_there_with_its_author_and_review(site):
    store = site.store
    history = [label for scan in store.scans() for label in store.history(scan)]
    assert [(x.scan, x.tag, x.author, x.withdrawn, x.pending) for x in history] == [
        ("a", "final", "reader1", False, False),
        ("a", "final", "reader2", False, False),
        ("b", "final", "reader1", True, False),
        ("c", "original", MODEL, False, False),
    ]
    for label in history[:3]:
        assert np.array_equal(store.read_label(label).array, drawn(label.version))
    review = store.label(store.scan("a"), "final").info["segmentationMeta"]
    assert (review["status"], review["approvedBy"]) == ("approved", "reviewer")
    saved = store.save_label(
        store.scan("a"), store.read_label(history[0]), tag="final", author="reader3", info={}
    )
    assert (saved.version, saved.pending) == (5, False)


def test_the_folder_alone_gives_the_last_final_label(weights, opened, tmp_path):
    store = opened(tmp_path)
    (label,) = store.labels(tag="final")
    assert (label.scan, label.author) == ("a", "reader2")
    assert np.array_equal(store.read_label(label).array, drawn(2))


def test_accounts_keys_drafts_and_the_worklist_carry_on(site, weights):
    client, key = visitor(create_app(site)), "/key/a-key-for-tests"
    assert client.get("/info/").status_code == 401
    assert client.post(
        "/auth/token", data={"username": "reviewer", "password": PASSWORD}
    ).is_success
    assert client.get(f"{key}/auth/token/valid").json()["role"] == "reviewer"
    page = client.get(f"{key}/").text
    assert "motion" in page and "promoted" in page
    served = [client.post(f"{key}/activelearning/uncertainty").json() for _ in range(3)]
    assert [case.get("id") for case in served] == ["c", "b", None]
    assert served[0]["model_version"] == weights["header"]["version"]
    draft = client.post(f"{key}/infer/{MODEL}", params={"image": "c", "output": "json"}).json()
    assert draft["uncertainty"] == served[0]["uncertainty"]


def test_the_retrained_model_is_live_and_computes_the_same(site, weights):
    retraining = site.retraining(MODEL)
    assert site.segmenter(MODEL).version == retraining.registry.live == weights["header"]["version"]
    assert retraining.new_labels() == 0
    loaded = load_weights(model_named(MODEL), retraining.registry.path())
    for stage in loaded.model.stages:
        network = load_network(stage.architecture, loaded.stages[stage.name], "cpu")
        found = network(wave((3, stage.architecture.inputs, 8, 8)))[1, :, 3, 2:6]
        # Some processors compute in bfloat16.
        assert found.ravel() == pytest.approx(expit(weights["logits"][stage.name]), abs=0.025)
    assert retraining.registry.roll_back() == "shipped"


def test_dicom_keeps_the_fingerprints_that_its_labels_are_tied_to(data, opened, tmp_path):
    for name in ("ct_series", "ultrasound"):
        (tmp_path / name).symlink_to(data / "formats" / name)
    found = {scan.id: scan.fingerprint for scan in opened(tmp_path).scans()}
    assert found["ct_series"] == "fd22a05abdf45e83b3865d63"
    assert found["ultrasound_examples_ybr_color"] == "8c5b36c70c3d71d6991c1e68"
