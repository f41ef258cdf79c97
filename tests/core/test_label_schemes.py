from dataclasses import replace

import numpy as np
import pytest

from renal_core.errors import LabelError
from renal_core.formats.label_files import read_label
from renal_core.formats.seg_nrrd import write_seg_nrrd
from renal_core.formats.volumes import write_volume
from renal_core.labels import PALETTE, SCHEMES, scheme_of, standard_name
from renal_core.volume import Volume

VALUES = np.zeros((40, 12, 20), np.uint8)
VALUES[27:33, 2:8, 2:11], VALUES[7:13, 2:8, 2:11], VALUES[18:38, 1:11, 12:19] = 1, 2, 3
LABEL = Volume(VALUES, np.diag([8.0, 8, 8, 1]), "MR")


def written(folder, table=(0, 1, 2, 3), label=LABEL):
    write_volume(label.with_array(np.array(table, np.uint8)[label.array]), folder / "a.nii.gz")
    return folder / "a.nii.gz"


@pytest.mark.parametrize(
    ("coding", "table"),
    [("chaos", (0, 2, 3, 1)), ("chaos", (252, 126, 189, 63)), ("btcv", (1, 2, 3, 6))],
)
def test_a_coding_keeps_its_liver_on_mr_and_drops_it_on_ct(tmp_path, coding, table):
    path = written(tmp_path, table)
    assert np.array_equal(read_label(path, coding, modality="MR").array, VALUES)
    assert np.array_equal(read_label(path, coding, modality="CT").array, VALUES % 3)


def test_chaos_values_are_not_taken_for_ours(tmp_path):
    with pytest.raises(LabelError, match="--labels chaos"):
        read_label(written(tmp_path, (0, 2, 3, 1)), modality="MR")


@pytest.mark.parametrize("write", [write_volume, write_seg_nrrd])
def test_a_liver_that_we_wrote_never_becomes_a_tumour(tmp_path, write):
    path = tmp_path / ("a.nii.gz" if write is write_volume else "a.seg.nrrd")
    write(LABEL, path)
    found = read_label(path)
    assert found.modality == "MR" and np.array_equal(found.array, VALUES)
    with pytest.raises(LabelError, match="unknown structure 'liver'"):
        read_label(path, scan=replace(LABEL, modality="CT"))


@pytest.mark.parametrize("mm", [8.0, 0.1])
@pytest.mark.parametrize("names", [None, {1: "Kidneys", 3: "Liver"}])
def test_one_value_for_both_kidneys_gets_sides_at_any_scale(tmp_path, mm, names):
    path = written(tmp_path, (0, 1, 1, 3), replace(LABEL, affine=np.diag([mm, mm, mm, 1])))
    assert np.array_equal(read_label(path, names, modality="MR").array, VALUES)


def test_a_single_right_kidney_stays_where_the_annotator_put_it(tmp_path):
    found = read_label(written(tmp_path, (0, 0, 1, 0)), modality="MR")
    assert np.array_equal(found.array, VALUES == 2)


@pytest.mark.parametrize("modality", SCHEMES)
def test_each_structure_has_its_own_colour_and_spelling(modality):
    names = list(scheme_of(modality))
    assert len({PALETTE[name] for name in names}) == len(names)
    assert [standard_name(name.replace("_", " ").title()) for name in names] == names
