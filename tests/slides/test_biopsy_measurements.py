import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import Point, box

from renal_core.errors import RenalError
from renal_core.labels import Pas
from renal_core.measurements.biopsy import Tally, measure_tile
from renal_core.pictures import picture
from renal_core.structures import Structure
from renal_scoring.regions import DoubtMap

ALL = frozenset(Pas)


def disc(kind, diameter_um, truncated=False):
    return Structure(kind, Point(9000, 500).buffer(diameter_um, 64), 0.0, truncated)


def figures(structures=(), areas=None, assessed=ALL):
    tally = Tally((0.5, 0.5))
    tally.add_structures(structures)
    tally.areas_mm2 |= areas or {}
    return tally.figures(tissue_mm2=5.0, assessed=assessed, whole_slide=True)


def test_counts_and_sizes_of_glomeruli():
    normal = [disc(Pas.glomerulus, 180), disc(Pas.glomerulus, 220), disc(Pas.glomerulus, 50, True)]
    others = [disc(Pas.sclerotic_glomerulus, 120), disc(Pas.empty_bowman_space, 150)]
    found = figures(normal + others)
    assert found["glomeruli"] == pytest.approx(
        {
            "count": 4,
            "normal": 3,
            "sclerotic": 1,
            "sclerotic_percent": 25,
            "empty_bowman_spaces": 1,
            "mean_diameter_um": 200,
            "mean_area_um2": np.pi * (90**2 + 110**2) / 2,
        },
        rel=1e-3,
    )
    assert "truncated" in [flag["code"] for flag in found["flags"]]


@pytest.mark.parametrize(
    ("glomeruli", "arteries", "adequacy"),
    [
        (10, 2, "adequate"),
        (9, 2, "marginal"),
        (10, 1, "marginal"),
        (7, 1, "marginal"),
        (6, 5, "unsatisfactory"),
        (20, 0, "unsatisfactory"),
    ],
)
def test_adequacy_counts_sclerotic_glomeruli_but_not_arterioles(glomeruli, arteries, adequacy):
    arteriole = Structure(Pas.artery, box(0, 0, 600, 50), 0.0, False)
    structures = [disc(Pas.sclerotic_glomerulus, 100), arteriole, arteriole]
    structures += [disc(Pas.glomerulus, 200)] * (glomeruli - 1) + [disc(Pas.artery, 90)] * arteries
    found = figures(structures)
    assert found["banff"]["adequacy"] == adequacy
    assert found["arteries"] == {"count": arteries + 2, "banff_count": arteries}


@pytest.mark.parametrize(
    ("percent", "ct", "ci"),
    [(0, 0, 0), (5, 1, 0), (6, 1, 1), (25, 1, 1), (26, 2, 2), (50, 2, 2), (51, 3, 3)],
)
def test_estimates_at_the_banff_limits(percent, ct, ci):
    tubules = {Pas.atrophic_tubule: percent, Pas.tubule: 100 - percent}
    stroma = {Pas.interstitium: percent, Pas.tubule: 100 - percent, Pas.capsule: 40}
    assert figures(areas=tubules)["banff"]["ct_estimate"] == ct
    assert figures(areas=stroma)["banff"]["ci_estimate"] == ci


def test_a_class_that_was_never_learned_is_null_with_its_reason():
    found = figures(
        [disc(Pas.glomerulus, 200)] * 12, {Pas.tubule: 1.0}, {Pas.glomerulus, Pas.tubule}
    )
    for name, lacking in {
        "glomeruli.sclerotic_percent": "sclerotic_glomerulus",
        "arteries.count": "artery",
        "banff.adequacy": "artery",
        "banff.ct_estimate": "atrophic_tubule",
        "areas_mm2.interstitium": "interstitium",
    }.items():
        group, key = name.split(".")
        assert found[group][key] is None
        assert found["not_assessed"][name] == f"{lacking} not learned or labelled"


def test_none_found_is_a_count_of_zero_and_no_share():
    found = figures()["glomeruli"]
    assert (found["count"], found["sclerotic_percent"], found["mean_area_um2"]) == (0, None, None)


def test_a_tile_keeps_its_exact_scale_and_has_no_adequacy():
    label = np.zeros((1, 400, 500), np.uint8)
    label[0, 100:200, 100:400], label[0, 300:] = Pas.glomerulus, 255
    found = measure_tile(picture(label, (0.0002527, 0.0002527)))
    (only,) = found["structures"]
    assert (only["length_um"], only["width_um"]) == pytest.approx((75.81, 25.27))
    assert found["banff"]["adequacy"] is None
    with pytest.raises(RenalError, match="--um-per-px"):
        measure_tile(picture(label))


@given(
    um_per_px=st.floats(0.2, 2),
    wanted=st.tuples(st.integers(1, 3000), st.integers(1, 3000)),
    taken=st.tuples(*[st.integers(1, 900)] * 4),
)
def test_proposed_regions_lie_on_the_slide_and_apart(um_per_px, wanted, taken):
    size = np.array([2500, 1700])
    shape = np.ceil(np.rint(size * um_per_px) / 32).astype(int)[::-1]
    doubt = DoubtMap(np.random.default_rng(0).random(shape), np.full(2, 32 / um_per_px), size)
    proposals = doubt.propose(wanted, 5, [taken])
    boxes = [box(x, y, x + w, y + h) for x, y, w, h in [taken, *(p.region for p in proposals)]]
    assert all(box(0, 0, *size).covers(each) for each in boxes[1:])
    assert not any(a.intersection(b).area for n, a in enumerate(boxes) for b in boxes[:n])
    assert proposals == sorted(proposals, key=lambda each: -each.uncertainty)


def test_the_most_doubtful_tissue_comes_first_and_glass_never():
    cells = np.zeros((20, 30), np.float32)
    cells[2:4, 20:22], cells[10:12, 5:7] = 0.8, 0.1
    found = DoubtMap(cells, np.full(2, 64.0), np.array([1920, 1280])).propose((128, 128), 9)
    assert [each.region for each in found] == [(1280, 128, 128, 128), (320, 640, 128, 128)]
