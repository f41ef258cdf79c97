import json

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

import renal
from renal.api import load_segmenter
from renal.slides.masks import read_tissue
from renal.slides.result import SlideResult
from renal_core.agreement.overlap import dice
from renal_core.formats.annotations import read_annotations
from renal_core.formats.slide import Slide
from renal_core.outlines import covered
from tests.support.command import run_renal
from tests.support.slides import write_slide


@pytest.fixture(scope="module")
def slide(tmp_path_factory, cortex):
    return write_slide(tmp_path_factory.mktemp("slides") / "<b>core.svs", cortex[0], 0.5)


@pytest.fixture(scope="module")
def results(tmp_path_factory, slide):
    folder = tmp_path_factory.mktemp("results")
    renal.segment(slide).save(folder, "<b>core")
    return folder / "<b>core"


def glomeruli_in(results):
    return np.isin(tifffile.imread(results.with_suffix(".tif")), (1, 2))


def test_the_mask_lies_on_the_slides_glomeruli(slide, results, cortex):
    with (
        openslide.OpenSlide(slide) as own,
        openslide.OpenSlide(results.with_suffix(".tif")) as mask,
    ):
        assert mask.dimensions == own.dimensions and mask.level_count > 2
    assert dice(glomeruli_in(results)[::2, ::2], cortex[1] == 1) > 0.7


@pytest.mark.parametrize("suffix", [".geojson", ".xml"])
def test_the_outlines_lie_on_the_mask(results, suffix):
    mask = glomeruli_in(results)
    drawn = read_annotations(results.with_suffix(suffix).read_bytes())
    outlines = [outline for value, outline in drawn.shapes if value in (1, 2)]
    painted = np.zeros_like(mask)
    for outline in outlines:
        box, inside = covered(outline, mask.shape)
        painted[box] |= inside
    assert dice(painted, mask) > 0.99
    figures = json.loads(results.with_suffix(".json").read_text())
    assert len(outlines) == figures["glomeruli"]["count"]


def test_measuring_the_mask_gives_what_segmenting_gave(results, capsys):
    status, text, _ = run_renal(capsys, "measure", results.with_suffix(".tif"), "--json")
    again, first = json.loads(text), json.loads(results.with_suffix(".json").read_text())
    assert status == 0 and again["not_assessed"] == first["not_assessed"]
    for name in ("glomeruli", "areas_mm2"):
        known = {key: value for key, value in first[name].items() if value is not None}
        assert {key: again[name][key] for key in known} == pytest.approx(known, rel=0.01)
    assert again["tissue_area_mm2"] == first["tissue_area_mm2"]
    assert first["banff"]["ct_estimate"] is first["interstitium_percent"] is None


def test_the_report_has_pictures_and_says_what_was_not_assessed(results):
    page = results.with_suffix(".html").read_text()
    assert page.count("data:image/jpeg") > 2 and "not assessed" in page
    assert "&lt;b&gt;core" in page and "<b>core" not in page


@pytest.mark.parametrize("name", ["mask.png", "mask.tif", "mask.geojson"])
def test_a_tissue_mask_confines_the_result(tmp_path, capsys, slide, results, name):
    whole = glomeruli_in(results)
    tissue = np.zeros(whole.shape, np.uint8)
    tissue[300:1324, 420:1444] = 255
    if name.endswith("png"):
        Image.fromarray(tissue[::10, ::10]).save(tmp_path / name)
    elif name.endswith("tif"):
        tifffile.imwrite(tmp_path / name, tissue, tile=(256, 256), compression="zlib")
    else:
        ring = [[420, 300], [1444, 300], [1444, 1324], [420, 1324], [420, 300]]
        shape = {"geometry": {"type": "Polygon", "coordinates": [ring]}}
        (tmp_path / name).write_text(json.dumps([shape]))
    arguments = slide, "-o", tmp_path / "out", "--tissue-mask", tmp_path / name
    status, text, errors = run_renal(capsys, "segment", *arguments)
    assert status == 0 and "Glomeruli" in text, errors
    (figures,) = (json.loads(path.read_text()) for path in (tmp_path / "out").glob("*.json"))
    assert figures["tissue_area_mm2"] == pytest.approx(0.512**2, rel=0.04)
    found = glomeruli_in(next((tmp_path / "out").glob("*.tif")))
    assert dice(found, whole & (tissue > 0)) > 0.9


def test_a_tissue_mask_of_another_slide_is_refused(tmp_path, capsys, slide):
    Image.new("L", (100, 200), 255).save(tmp_path / "mask.png")
    arguments = slide, "-o", tmp_path, "--tissue-mask", tmp_path / "mask.png"
    status, _, errors = run_renal(capsys, "segment", *arguments)
    assert status == 1 and "proportions" in errors


def test_a_tissue_mask_follows_the_slides_pixels_even_if_they_are_not_square(tmp_path):
    Image.new("L", (100, 100), 255).save(tmp_path / "mask.png")
    slide = Slide.of_picture(np.full((200, 200, 3), 244, np.uint8), (1, 2))
    tissue = read_tissue(tmp_path / "mask.png", slide)
    result = SlideResult(slide, load_segmenter("pas_biopsy"), tissue=tissue)
    assert result.measurements["tissue_area_mm2"] == pytest.approx(0.2 * 0.4)


def test_someones_annotations_are_not_overwritten(tmp_path, capsys, cortex):
    path = write_slide(tmp_path / "a.svs", cortex[0][:300, :300], 1.0)
    (tmp_path / "a.xml").write_text("a week of work")
    status, _, errors = run_renal(capsys, "segment", path, "-o", tmp_path)
    assert status == 1 and "--overwrite" in errors
    assert (tmp_path / "a.xml").read_text() == "a week of work"


def test_bare_glass_of_a_given_resolution(tmp_path, capsys):
    path = write_slide(tmp_path / "a.svs", np.full((400, 500, 3), 244, np.uint8), 1.0, stated=False)
    status, _, errors = run_renal(capsys, "segment", path, "-o", tmp_path)
    assert status == 1 and "--um-per-px" in errors
    assert run_renal(capsys, "segment", path, "-o", tmp_path, "--um-per-px", 1)[0] == 0
    figures = json.loads((tmp_path / "a.json").read_text())
    assert (figures["glomeruli"]["count"], figures["uncertainty"]) == (0, None)
    assert "no_tissue" in [flag["code"] for flag in figures["flags"]]


LEICA = """<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection sizeX="900000" sizeY="900000"><image>
<pixels sizeX="720" sizeY="660"><dimension sizeX="720" sizeY="660" r="0" ifd="0"/></pixels>
<view sizeX="720000" sizeY="660000" offsetX="100000" offsetY="200000"/>
<scanSettings><objectiveSettings><objective>10</objective></objectiveSettings>
<illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>
</scanSettings></image></collection></scn>"""


def test_geojson_counts_from_the_scanned_area_and_xml_from_the_glass(tmp_path, cortex):
    path, options = tmp_path / "a.scn", {"tile": (256, 256), "metadata": None}
    tifffile.imwrite(path, cortex[0][:660, :720], description=LEICA, **options)
    renal.segment(path, um_per_px=1).save(tmp_path, "a")
    for_qupath, for_asap = (
        read_annotations((tmp_path / name).read_bytes()).shapes[0][1].bounds
        for name in ("a.geojson", "a.xml")
    )
    assert np.subtract(for_asap, for_qupath).tolist() == [100, 200, 100, 200]
    with pytest.raises(renal.RenalError, match="corner of the glass"):
        renal.segment(path, um_per_px=1, tissue_mask=tmp_path / "a.geojson")
