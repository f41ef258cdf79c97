"""Telling the modality of a file that states none."""

import numpy as np
import pytest

from renal_core.errors import ModalityError
from renal_core.formats.volumes import read_volume
from renal_core.models import MR_KIDNEY_LIVER
from renal_core.pictures import frames_of, picture
from renal_infers.modality import check_modality, guess_modality
from tests.support.modalities import case

WINDOWS_HU = [
    (-160, 240),
    (-125, 275),
    (-79, 304),
    (-100, 400),
    (0, 200),
    (-450, 1050),
    (-1024, 1024),
]


def windowed(scan, low, high):
    """As bytes, and as floats from 0 to 1."""
    level = (scan.array.astype(np.float32).clip(low, high) - low) / (high - low)
    return scan.with_array(np.rint(255 * level).astype(np.uint8)), scan.with_array(level)


def public(data, *patterns):
    return [read_volume(min(data.glob(pattern))).sparse(48) for pattern in patterns]


def test_windowed_ct_is_not_taken_for_mr(data):
    for scan in case("ct")[0], *public(data, "ct_btcv/train/*.gz", "ct_kits_slabs/train/*.gz"):
        for window in WINDOWS_HU:
            for each in windowed(scan, *window):
                with pytest.raises(ModalityError, match="like CT that was windowed"):
                    guess_modality(each)


def test_mr_is_still_mr_when_it_is_masked_or_brought_to_a_byte(data):
    for scan in case("mr")[0], *map(read_volume, data.glob("mr_chaos_t2/train/*.gz")):
        scan = scan.sparse(48)
        masked = scan.with_array(scan.array * (scan.array > scan.array.mean() / 2))
        for each in scan, masked, *windowed(scan, 0, scan.array.max()):
            assert guess_modality(each) == "MR"


def test_a_dark_stain_is_a_tile_and_tinted_ultrasound_is_not():
    dark = frames_of(case("tile")[0]) // 2
    sepia = frames_of(case("frame")[0])[..., None] * (1, 0.8, 0.5)
    assert [guess_modality(picture(each)) for each in (dark, sepia)] == ["SM", "US"]


def test_naming_the_mr_model_settles_the_doubt():
    scan = case("mr")[0]
    doubtful, _ = windowed(scan, *np.percentile(scan.array, (60, 95)))
    with pytest.raises(ModalityError, match="if it is MR, name its model"):
        guess_modality(doubtful)
    check_modality(doubtful, MR_KIDNEY_LIVER)
