"""The real server, and the requests of QuPath's plugin. QuPath itself is not run."""

import io
import json
import re
from html import unescape
from types import SimpleNamespace

import numpy as np
import openslide
import pytest
import shapely
from PIL import Image
from shapely import Point, affinity, box

from renal.learning.examples import example_of
from renal.learning.groups import patient_of
from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal_core.formats.annotations import read_annotations
from renal_core.labels import IGNORED
from renal_core.models import PAS_BIOPSY
from renal_core.outlines import structures_in
from renal_core.weights import load_weights
from tests.support.qupath import QuPath, annotations_xml
from tests.support.server import serving, wait_for
from tests.support.slides import write_slide

MODEL = "pas_biopsy"

#: Around one whole glomerulus, in pixels of 0.5 µm.
AROUND = [420, 300, 1024, 1024]


@pytest.fixture(scope="module")
def site(tmp_path_factory, cortex):
    folder, small = tmp_path_factory.mktemp("studies"), cortex[0][:700, :760]
    path = write_slide(folder / "core.svs", cortex[0], 0.5)
    write_slide(folder / "whole.tif", small, 0.5)
    write_slide(folder / "filed.svs", small, 1.0)
    with serving(folder, scoring=1) as server, openslide.OpenSlide(path) as image:
        store = open_datastore(Settings(studies=str(folder)))
        yield SimpleNamespace(http=server.http, folder=folder, image=image, store=store)


@pytest.fixture(scope="module")
def glomerulus(cortex):
    found = structures_in([(0, 0, cortex[1][:662, :722])], (722, 662))
    outline = max((each.outline for each in found), key=lambda outline: outline.area)
    return affinity.scale(outline.simplify(1), 2, 2, origin=(0, 0))


def overlap(first, second):
    return first.intersection(second).area / first.union(second).area


def glomeruli(plugin):
    return shapely.union_all([x.buffer(0) for name, x in plugin.objects if "glomerulus" in name])


def example(site, name):
    scan = site.store.scan(name)
    return example_of(site.store, scan, site.store.label(scan, "final"), PAS_BIOPSY)


def parts(site, slide):
    return [scan for scan in site.store.scans() if scan.id.startswith(f"{slide}-part-")]


def test_info_has_what_the_plugin_reads(site):
    info = site.http.get("/info/").json()
    for model in info["models"].values():
        assert isinstance(model["labels"], dict | list) and isinstance(model["dimension"], int)
    assert info["models"][MODEL]["type"] == "segmentation" and info["models"][MODEL]["pathology"]
    assert info["trainers"][MODEL]["config"] == {} and info["strategies"]


def test_a_region_by_id_and_as_a_patch_lands_on_the_same_glomerulus(site, glomerulus):
    stored, foreign = (QuPath(site.http, name, site.image) for name in ("core", "elsewhere"))
    assert stored.infer(MODEL, AROUND).status_code == 200
    refused = foreign.infer(MODEL, AROUND)
    assert refused.status_code == 400 and "pas_biopsy_0.25um" in refused.text
    assert foreign.infer(f"{MODEL}_0.5um", AROUND).status_code == 200
    assert overlap(glomeruli(stored), glomerulus) > 0.6
    assert overlap(glomeruli(stored), glomeruli(foreign)) > 0.85


def test_a_session_and_the_other_output_formats(site):
    patch = QuPath(site.http, "", site.image).patch(AROUND)
    session = site.http.put("/session/", files={"files": ("a.png", patch)}).json()["session_id"]

    def infer(**query):
        path, asked = f"/infer/wsi/{MODEL}", {"params": {"um_per_px": 0.5}}
        return site.http.post(path, params={"session_id": session, **query}, json=asked)

    plain, dsa = infer().json(), infer(output="dsa").json()
    (_, outline), *_ = shapes = read_annotations(infer(output="geojson").content).shapes
    assert len(shapes) == len(dsa["elements"]) == len(plain["annotations"])
    assert plain["measurements"]["glomeruli"]["count"] >= 1 and plain["size"] == [1024, 1024]
    assert shapely.Polygon(np.array(dsa["elements"][0]["points"])[:, :2]).equals(outline)


@pytest.mark.parametrize(
    ("model", "asked", "cause"),
    [
        ("ct_kidney_tumor", {}, "does not take slides"),
        (MODEL, {"location": [90_000, 0]}, "outside the image"),
        (MODEL, {"level": 2}, "level"),
    ],
)
def test_bad_requests_name_the_cause(site, model, asked, cause):
    reply = site.http.post(f"/infer/wsi/{model}?image=core", json=asked)
    assert reply.status_code in (400, 422) and cause in reply.text


def test_the_next_slide_comes_with_a_path_and_a_region(site):
    wait_for(lambda: site.http.get("/").text.count("worklist/thumbnail") >= 3)
    sample = QuPath(site.http, "", None).next_sample().json()
    with openslide.OpenSlide(sample["path"]) as slide:
        left, top, width, height = sample["bbox"]
        assert box(0, 0, *slide.dimensions).covers(box(left, top, left + width, top + height))
    fetched = site.http.get("/datastore/image", params={"image": sample["id"]})
    assert fetched.content == (site.folder / sample["name"]).read_bytes()
    site.http.post("/activelearning/release", params={"image": sample["id"]})


def test_a_submitted_patch_is_a_partly_labelled_tile_of_its_slide(site, glomerulus):
    plugin = QuPath(site.http, "core", site.image)
    for outline in (Point(900, 800).buffer(50), glomerulus):
        plugin.objects = [("Glomerulus", outline)]
        reply = plugin.submit_patch(AROUND)
        assert reply.status_code == 200, reply.text
    name, figures = reply.json()["image"], reply.json()["measurements"]
    assert figures["structures"][0]["area_um2"] == pytest.approx(glomerulus.area / 4, rel=0.01)
    taught = example(site, name)
    label = taught.label.array[..., 0]
    assert taught.labelled == {1} and set(np.unique(label)) == {0, 1, IGNORED}
    assert taught.scan.spacing_mm[0] == 0.0005
    centre = np.argwhere(label == 1).mean(axis=0) + 0.5 + AROUND[:2]
    assert centre == pytest.approx(glomerulus.centroid.coords[0], abs=1)
    assert patient_of(site.store.scan(name)) == patient_of(site.store.scan("core"))
    kept = site.http.get("/slides/annotations", params={"image": name}).content
    assert read_annotations(kept).patch == tuple(AROUND)
    assert (
        "Its slide" in site.http.get("/report", params={"image": name}, follow_redirects=True).text
    )


def test_regions_are_served_once_and_never_where_annotated(site, glomerulus):
    plugin = QuPath(site.http, "core", site.image)
    plugin.objects = [("glomerulus", glomerulus)]
    assert plugin.submit_patch(AROUND).status_code == 200
    page = site.http.get("/slides", params={"image": "core"}).text
    assert 'class="annotated"' in page
    address = "/" + unescape(re.search(r'<form method="post" action="(.*?)"', page)[1])
    assert Image.open(io.BytesIO(site.http.get(address).content)).size == (1024, 1024)
    labelling = site.http.post(address, follow_redirects=True)
    assert labelling.status_code == 200 and labelling.url.path == "/prompts/"
    served = [AROUND]
    while (reply := plugin.next_sample([900, 700])).status_code == 200:
        served.append(reply.json()["bbox"])
    assert reply.status_code == 404 and len(served) > 3
    boxes = [box(x, y, x + width, y + height) for x, y, width, height in served]
    assert shapely.union_all(boxes).area == sum(each.area for each in boxes)
    assert QuPath(site.http, "whole", site.image).next_sample([900, 700]).status_code == 409


def test_a_patch_of_another_slide_needs_its_scale(site, glomerulus):
    plugin = QuPath(site.http, "elsewhere", site.image)
    plugin.objects = [("glomerulus", glomerulus)]
    refused = plugin.submit_patch(AROUND)
    assert refused.status_code == 400 and "_0.25um" in refused.text
    name = plugin.submit_patch(AROUND, "_0.5um").json()["image"]
    assert example(site, name).scan.spacing_mm[0] == 0.0005
    assert patient_of(site.store.scan(name)) == "elsewhere"
    namesake = QuPath(site.http, "filed", site.image).submit_patch([0, 0, 600, 600])
    assert namesake.status_code == 409 and "does not show" in namesake.text


def test_a_whole_slides_annotations_are_kept_replaced_and_withdrawn(site, glomerulus):
    plugin = QuPath(site.http, "whole", None)
    plugin.objects = [("artery", Point(200, 200).buffer(60))]
    assert plugin.submit_whole().status_code == 200
    (first,) = parts(site, "whole")
    assert example(site, first.id).labelled == {7}

    holed = glomerulus.difference(glomerulus.centroid.buffer(40))
    features = [
        {"geometry": shapely.geometry.mapping(x), "properties": {"classification": {"name": name}}}
        for name, x in (("Normal", holed), ("Region*", box(420, 300, 1420, 1300)))
    ]
    sent = json.dumps({"type": "FeatureCollection", "features": features}).encode()
    form = {"files": {"label": ("a.geojson", sent)}, "params": {"image": "whole"}}
    assert "unknown structure 'Normal'" in site.http.put("/datastore/label", **form).text
    classes = {"params": json.dumps({"classes": {"Normal": "glomerulus"}})}
    assert site.http.put("/datastore/label", data=classes, **form).status_code == 200
    assert site.http.get("/datastore/label?label=whole&tag=final").content == sent
    assert "outlines" in site.http.get("/report/measurements?image=whole").text
    (second,) = parts(site, "whole")
    label = example(site, second.id).label.array
    assert np.count_nonzero(label != IGNORED) == 500 * 500
    assert np.count_nonzero(label == 1) == pytest.approx(holed.area / 4, rel=0.005)
    assert "whole" in [scan.id for scan in site.store.scans(labelled=True)]

    assert site.http.delete("/datastore/label?id=whole&tag=final").status_code == 200
    wait_for(lambda: not parts(site, "whole"))
    assert len(site.http.get("/datastore/label/history?label=whole").json()) == 2


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b'<!DOCTYPE a [<!ENTITY b "artery">]><ASAP_Annotations/>', "entities"),
        (annotations_xml([("artery", "Polygon", [(9e4, 0), (9e4, 90), (8e4, 9)])]), "outside"),
        (b"\x89PNG", "ASAP XML or as GeoJSON"),
    ],
    ids=["entities", "outside", "picture"],
)
def test_a_refused_submission_stores_nothing(site, sent, cause):
    reply = site.http.put("/datastore/label?image=core", files={"label": ("a.xml", sent)})
    assert reply.status_code == 400 and cause in reply.text
    assert site.http.get("/datastore/label/history?label=core").json() == []


def test_training_learns_a_new_class_from_annotations_in_the_folder(site):
    capsule = [("capsule", "Polygon", Point(400, 400).buffer(90).exterior.coords)]
    (site.folder / "labels" / "final").mkdir(parents=True, exist_ok=True)
    (site.folder / "labels" / "final" / "filed.xml").write_bytes(annotations_xml(capsule))
    plugin = QuPath(site.http, "core", None)
    plugin.objects = [("capsule", Point(2000, 1500).buffer(180))]
    assert plugin.submit_whole().status_code == 200
    reply = site.http.post(f"/train/{MODEL}?run_sync=true", content='{"steps": 2}')
    event = reply.json()
    assert reply.status_code == 200 and not event["skipped"], reply.text
    tiles = [scan for scan in site.store.scans(labelled=True) if scan.is_kept]
    assert event["training_scans"] + event["validation_scans"] == len(tiles)
    assert parts(site, "filed") and parts(site, "core")
    (weights,) = (site.folder / ".renal" / "models" / MODEL).glob("*.safetensors")
    assert "capsule" in load_weights(PAS_BIOPSY, weights).notes["assessed"]
