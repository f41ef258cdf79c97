import json

import cc3d
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import Point, box

from renal_core.annotated import label_of_tile, measure_annotations, tiles_of_slide
from renal_core.errors import RenalError
from renal_core.formats.annotations import Annotations, read_annotations
from renal_core.formats.annotations_asap import asap_text
from renal_core.formats.annotations_geojson import geojson_text
from renal_core.labels import IGNORED, Pas
from renal_core.outlines import covered, structures_in
from tests.support.qupath import annotations_xml


def painted(shapes, shape):
    label = np.zeros(shape, np.uint8)
    for value, outline in shapes:
        place, inside = covered(outline, shape)
        assert not label[place][inside].any()
        label[place][inside] = value
    return label


@pytest.mark.parametrize("text_of", [asap_text, geojson_text])
@given(seed=st.integers(0, 10_000), share=st.floats(0.3, 0.9), side=st.integers(3, 30))
def test_any_label_comes_back_pixel_for_pixel(text_of, seed, share, side):
    """Noise is full of holes, of islands in them, and of pixels that meet at a corner."""
    rng = np.random.default_rng(seed)
    label = rng.choice(np.uint8([1, 0, 4]), (22, 27), p=[share, (1 - share) / 2, (1 - share) / 2])
    tiles = [
        (left, top, label[top : top + side, left : left + side])
        for top in range(0, 22, side)
        for left in range(0, 27, side)
    ]
    structures = list(structures_in(tiles, (27, 22)))
    assert len(structures) == cc3d.connected_components(label, connectivity=4).max()
    assert all(each.outline.is_valid for each in structures)
    drawn = read_annotations("".join(text_of(structures)).encode())
    assert np.array_equal(painted(drawn.shapes, label.shape), label)


@given(st.lists(st.tuples(st.floats(-9, 40), st.floats(-9, 40)), min_size=3, max_size=8))
def test_a_pixel_is_covered_if_its_centre_is(points):
    outline = (
        shapely.convex_hull(shapely.multipoints(points))
        .buffer(1.3)
        .difference(Point(15.1, 15).buffer(4))
    )
    rows, columns = np.indices((25, 30)) + 0.5
    clear = shapely.distance(outline.boundary, shapely.points(columns, rows)) > 1e-6
    found = painted([(1, outline)] * (not outline.is_empty), (25, 30))
    assert np.array_equal(found[clear], shapely.contains_xy(outline, columns, rows)[clear])


def test_qupaths_own_files_in_both_formats(data):
    old = read_annotations((data / "formats" / "qupath_old_format.json").read_bytes())
    assert [value for value, _ in old.shapes] == [Pas.glomerulus] * 96
    new = (data / "formats" / "qupath.geojson").read_bytes()
    with pytest.raises(RenalError, match="unknown structure 'Normal'"):
        read_annotations(new)
    drawn = read_annotations(new, {"Normal": "glomerulus"})
    areas = [shapely.geometry.shape(x["geometry"]).area for x in json.loads(new)["features"]]
    assert [outline.area for _, outline in drawn.shapes] == pytest.approx(areas, rel=1e-3)


def test_the_plugins_ellipses_brush_strokes_and_lines():
    ring = box(0, 0, 40, 40).difference(box(5, 5, 15, 15)).difference(box(20, 20, 30, 30))
    brushed = shapely.union_all([ring, box(50, 0, 60, 10)])
    xml = annotations_xml(
        [
            ("Sclerotic Glomeruli", "Ellipse", [(150, 100), (200, 130), (150, 160), (100, 130)]),
            ("Artery", "Geometry", shapely.get_coordinates(brushed)),
            ("tubule", "Polyline", [(0, 0), (90, 0), (90, 90)]),
            ("Region*", "Rectangle", [(0, 0), (300, 0), (300, 200), (0, 200)]),
        ]
    )
    drawn = read_annotations(xml)
    (first, ellipse), (second, area) = drawn.shapes
    assert (first, second) == (Pas.sclerotic_glomerulus, Pas.artery)
    assert ellipse.area == pytest.approx(np.pi * 50 * 30, rel=0.01)
    assert area.equals(brushed)
    assert drawn.regions[0].equals(box(0, 0, 300, 200))


def feature(coordinates, name="glomerulus"):
    geometry = {"type": "Polygon", "coordinates": coordinates}
    return json.dumps([{"geometry": geometry, "properties": {"classification": {"name": name}}}])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "glomerulus">]><ASAP_Annotations/>', "entities"),
        ("<ASAP_Annotations><Annotations>", "ASAP XML: no element"),
        ("<Annotations/>", "not ASAP_Annotations"),
        ('<ASAP_Annotations><Coordinate X="1"/></ASAP_Annotations>', "'Y' is missing"),
        ("<ASAP_Annotations/>", "no area has a class"),
        ("", "empty"),
        ('{"glomeruli": 3}', "expected features"),
        ("[" * 5000, "GeoJSON"),
        (feature([[[0, 0], [9, 0], [9, float("nan")], [0, 0]]]), "coordinates must be numbers"),
        (feature([[0, 1, 2]]), "expected features"),
        (feature([[[0, 0], [9, 0], [9, 9], [0, 0]]], "Tumor"), "unknown structure 'Tumor'"),
    ],
    ids=range(11),
)
def test_bad_annotations_are_refused_with_the_cause(text, cause):
    with pytest.raises(RenalError, match=cause):
        read_annotations(text.encode())


def test_touching_structures_are_parted_and_lie_over_the_interstitium():
    shapes = [(4, box(10, 10, 30, 30)), (4, box(30, 10, 50, 30)), (8, box(0, 0, 60, 40))]
    drawn = Annotations([*shapes, (IGNORED, box(55, 0, 70, 40))])
    tile = label_of_tile(drawn, (80, 40))
    assert cc3d.connected_components(tile.label == 4).max() == 2
    assert tile.label[35, [5, 57, 75]].tolist() == [8, IGNORED, 0]
    assert tile.labelled == {Pas.tubule, Pas.interstitium}
    figures = measure_annotations(drawn, (80, 40), (1000, 1000))
    assert figures["areas_mm2"]["interstitium"] == 55 * 40 - 800


def test_the_rim_of_a_patch_is_not_taught_as_background():
    drawn = Annotations([(1, Point(190, 100).buffer(30))], patch=(500, 500, 200, 200))
    label = label_of_tile(drawn, (200, 200)).label
    assert label[100, [10, 50, 195]].tolist() == [IGNORED, 0, 1]


def whole(tiles, shape):
    label = np.full(shape, IGNORED, np.uint8)
    for (left, top, width, height), tile in tiles:
        label[top : top + height, left : left + width] = tile.label
    return label


def test_on_a_slide_only_regions_count_as_looked_at():
    disc = Point(1000, 600).buffer(160)
    drawn = Annotations([(1, disc)], [box(600, 300, 1500, 900)])
    label = whole(tiles_of_slide(drawn, (0.5, 0.5), (2000, 1000), 512), (1000, 2000))
    assert np.count_nonzero(label != IGNORED) == 450 * 300
    assert np.count_nonzero(label == 1) == pytest.approx(disc.area / 4, rel=0.002)


def test_without_regions_each_part_teaches_the_classes_drawn_in_it():
    drawn = Annotations([(1, Point(250, 250).buffer(80)), (4, Point(1750, 250).buffer(20))])
    tiles = list(tiles_of_slide(drawn, (1, 1), (2000, 500), 512))
    assert [tile.labelled for _, tile in tiles] == [{Pas.glomerulus}, {Pas.tubule}]
    row = whole(tiles, (500, 2000))[250]
    assert row[[250, 400, 450, 1750, 1772, 1790]].tolist() == [1, 0, IGNORED, 4, 0, IGNORED]
