"""What clients' ``label_info`` means, given the values in the label."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from renal_core.errors import LabelError
from renal_core.labels import Ct, names_from_label_info, recoded

SCHEME = {structure.name: structure.value for structure in Ct}


def read(listed, values):
    names = names_from_label_info([{"name": name, "idx": idx} for name, idx in listed])
    return recoded(np.array(values, np.uint8).reshape(-1, 1, 1), names, SCHEME).ravel().tolist()


@pytest.mark.parametrize(
    ("listed", "values", "expected"),
    [
        ([("kidney_right", 1), ("cyst", 4)], [1, 4], [1, 4]),
        ([("kidney_right", 1), ("cyst", 4)], [1, 2], [1, 4]),
        ([("kidney_right", 1), ("tumor", 3), ("cyst", 4)], [1, 3, 4], [1, 3, 4]),
        ([("kidney_right", 2), ("kidney_left", 3)], [2, 3], [1, 2]),
        ([("kidney_right", 2), ("kidney_left", 3)], [1, 2], [1, 2]),
        ([("kidney_right", 2), ("tumor", 10)], [2], [1]),
        ([("tumor", 2), ("cyst", 1)], [1, 2], [4, 3]),
        ([("background", 0), ("kidney_right", 1), ("tumor", 3), ("cyst", 4)], [1, 3], [1, 3]),
        ([("tumor", None), ("cyst", None)], [1, 2], [3, 4]),
        ([("background", None), ("cyst", None)], [1, 2], [0, 4]),
    ],
)
def test_the_values_present_decide(listed, values, expected):
    assert read(listed, values) == expected


@pytest.mark.parametrize(
    ("listed", "values", "cause"),
    [
        ([("kidney_right", 1), ("tumor", 3), ("cyst", 4)], [1, 3], "3 could be 'cyst' or 'tumor'"),
        ([("background", None), ("cyst", None)], [1], "ambiguous"),
        ([("kidney_right", 1), ("cyst", 4)], [2, 4], "2 has no name"),
        ([("tumor", 1), ("cyst", 1)], [1], "different whole number"),
        ([("tumor", "2"), ("cyst", "1")], [1], "different whole number"),
        ([("tumor", 2), ("cyst", None)], [1], "different whole number"),
        ([("tumor", 0), ("cyst", 1)], [1], "only the background"),
    ],
)
def test_doubt_is_refused(listed, values, cause):
    with pytest.raises(LabelError, match=cause):
        read(listed, values)


@given(st.permutations([*SCHEME, None, None, None]), st.sets(st.sampled_from(Ct)), st.booleans())
def test_no_class_is_ever_swapped(segments, painted, by_slicer):
    listed = [(name, idx) for idx, name in enumerate(segments, start=1) if name]
    value = {name: place if by_slicer else idx for place, (name, idx) in enumerate(listed, start=1)}
    try:
        assert read(listed, [0, *(value[s.name] for s in painted)]) == [0, *painted]
    except LabelError as error:
        assert "ambiguous" in str(error)
        assert len(painted) < len(Ct)
