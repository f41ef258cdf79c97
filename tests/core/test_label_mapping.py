import pytest

from renal_core.errors import LabelError
from renal_core.label_mapping import classes_of_regions, mapping_of

MANY_ORGANS = [
    "spleen", "kidney_right", "kidney_left", "liver", "adrenal_gland_right", "kidney_cyst_left",
    "kidney_cyst_right", "iliac_artery_left", "portal_vein_and_splenic_vein", "rib_left_12",
]  # fmt: skip


def mapped(names, *given, modality="CT"):
    classes = mapping_of(dict(enumerate(["background", *names])), modality, given)
    return {name: x for name, x in zip(names, classes[1:], strict=True) if x != "background"}


def test_names_pick_our_structures_from_many_organs():
    kidneys = {"kidney_right": "kidney_right", "kidney_left": "kidney_left"}
    cysts = ["kidney_cyst_left", "kidney_cyst_right"]
    assert mapped(MANY_ORGANS) == kidneys | dict.fromkeys(cysts, "cyst")
    on_mr = {
        "liver": "liver",
        "kidney_cyst_left": "kidney_left",
        "kidney_cyst_right": "kidney_right",
    }
    assert mapped(MANY_ORGANS, modality="MR") == kidneys | on_mr


def test_other_spellings_are_understood():
    names = ["LeftKidney", "Kidney (R)", "Renal Tumour", "renal vein", "hepatic tumor"]
    assert list(mapped(names).values()) == ["kidney_left", "kidney_right", "tumor"]
    assert mapped(["renal artery", "kidney", "tumor"]) == {"kidney": "kidney", "tumor": "tumor"}


@pytest.mark.parametrize(
    ("names", "unclear"),
    [
        (["kidney", "liver", "tumor"], "'tumor'"),
        (["kidney", "lesion"], "'lesion'"),
        (["kidney", "kidney mass"], "'kidney mass'"),
        (["kidney cortex", "medulla", "pelvicalyceal system"], "'kidney cortex', 'medulla' should"),
    ],
)
def test_a_name_that_could_mean_several_things_is_refused(names, unclear):
    with pytest.raises(LabelError, match=f"do not say what {unclear}"):
        mapped(names)


def test_what_is_given_settles_it_by_name_or_value():
    names = ["kidney cortex", "medulla", "pelvicalyceal system"]
    assert mapped(names, "Kidney Cortex=kidney", "2=kidney") == dict.fromkeys(names[:2], "kidney")
    assert mapped(["kidney", "tumor"], "tumor=background") == {"kidney": "kidney"}


@pytest.mark.parametrize(
    ("names", "given", "cause"),
    [
        (["liver", "spleen"], [], "needs a class for kidneys"),
        (["kidney_left"], [], "one for each side"),
        (["kidney"], ["niere=kidney"], "has no class 'niere'"),
        (["kidney"], ["kidney=liver"], "is not CLASS=OURS"),
        (["kidney"], ["kidney"], "is not CLASS=OURS"),
        (["kidney", "x"], ["x=cyst", "2=tumor"], "both cyst and tumor"),
        (["2", "1"], ["1=kidney"], "several classes"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(names, given, cause):
    with pytest.raises(LabelError, match=cause):
        mapped(names, *given)


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["kidney", "masses", "tumor"], ["kidney", "cyst", "tumor"]),
        (["kidney_and_masses", "tumor_and_cyst", "tumour"], ["kidney", "cyst", "tumour"]),
        (["organ", "lesions", "tumor"], ["organ", "lesions", "tumor"]),
    ],
)
def test_a_region_is_what_the_regions_within_it_leave(names, classes):
    assert classes_of_regions(dict(zip(names, [{1, 2, 3}, {2, 3}, {2}], strict=True))) == classes
