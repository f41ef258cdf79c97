"""Label schemes: which value means which structure, in our coding and in others."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from renal_core.errors import LabelError
from renal_core.volume import Array, bounding_box


class Ct(IntEnum):
    """The labels of ``ct_kidney_tumor``."""

    kidney_right = 1
    kidney_left = 2
    tumor = 3
    cyst = 4


class Mr(IntEnum):
    """The labels of ``mr_kidney_liver``."""

    kidney_right = 1
    kidney_left = 2
    liver = 3


class Us(IntEnum):
    """The labels of ``us_kidney``."""

    parenchyma = 1
    central_complex = 2


class Pas(IntEnum):
    """The labels of ``pas_biopsy``."""

    glomerulus = 1
    sclerotic_glomerulus = 2
    empty_bowman_space = 3
    tubule = 4
    atrophic_tubule = 5
    capsule = 6
    artery = 7
    interstitium = 8


#: The labels of each modality, by DICOM's code.
SCHEMES: dict[str, type[IntEnum]] = {"CT": Ct, "MR": Mr, "US": Us, "SM": Pas}

#: The modalities whose scans are pictures, with no place in the patient.
FLAT = ("US", "SM")

#: In the label of a tile, pixels that no one has looked at.
IGNORED = 255

#: From Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE: dict[str, tuple[int, int, int]] = {
    "kidney_right": (86, 180, 233),
    "kidney_left": (0, 190, 140),
    "tumor": (240, 100, 20),
    "cyst": (204, 121, 167),
    "liver": (230, 159, 0),
    "parenchyma": (0, 190, 140),
    "central_complex": (240, 228, 66),
    "glomerulus": (0, 190, 140),
    "sclerotic_glomerulus": (240, 100, 20),
    "empty_bowman_space": (86, 180, 233),
    "tubule": (0, 114, 178),
    "atrophic_tubule": (230, 159, 0),
    "capsule": (90, 90, 90),
    "artery": (240, 228, 66),
    "interstitium": (204, 121, 167),
}

BACKGROUND = "background"

#: A kidney whose side is still to be found from the anatomy.
EITHER_KIDNEY = "kidney"

_CHAOS = ("liver", "kidney_right", "kidney_left", BACKGROUND)

#: For each coding, the name of each value. Organs that we do not measure count as background.
CODINGS: dict[str, dict[int, str]] = {
    "renal": {label.value: label.name for label in Ct},
    "kits": {1: EITHER_KIDNEY, 2: "tumor", 3: "cyst"},
    "btcv": dict.fromkeys(range(1, 14), BACKGROUND)
    | {2: "kidney_right", 3: "kidney_left", 6: "liver"},
    # The challenge's own files count in steps of 63.
    "chaos": {step * n: name for step in (1, 63) for n, name in enumerate(_CHAOS, start=1)},
}

#: The modalities that each coding can describe, the usual one first.
CODED_MODALITIES = {
    "renal": tuple(SCHEMES),
    "kits": ("CT",),
    "btcv": ("CT", "MR"),
    "chaos": ("MR", "CT"),
}

_SPELLINGS = {
    "tumour": "tumor",
    "neoplasm": "tumor",
    "kidneys": "kidney",
    "r": "right",
    "l": "left",
    "glomeruli": "glomerulus",
    "tubules": "tubule",
    "tubuli": "tubule",
    "arteries": "artery",
    "bowmans": "bowman",
}
_FILLER_WORDS = {"renal", "of", "structure", "s", "echo"}
_LEFT_OUT_BY_SLICER = {BACKGROUND, "foreground_scribbles", "background_scribbles"}


class TwoReadings(dict[int, str]):
    """Names by their place in a list, which may instead be meant as ``other``."""

    def __init__(self, by_place: dict[int, str], other: dict[int, str]) -> None:
        super().__init__(by_place)
        self.other = other

    def fitting(self, values: list[int]) -> Mapping[int, str]:
        """The reading that names all of a label's values."""
        first, second = ([names.get(value) for value in values] for names in (self, self.other))
        if None in first or None in second or first == second:
            return self.other if None in first else self
        value = next(value for value in values if self[value] != self.other[value])
        raise LabelError(
            f"label_info is ambiguous: the value {value} could be {self[value]!r} or "
            f"{self.other[value]!r}. In Slicer, move the background and scribble segments to the "
            "end of the list; from a script, list the background with the idx 0"
        )


def labelled_as(modality: str | None) -> str:
    """The modality whose scheme a scan's labels have. One with none of its own takes CT's."""
    return modality if modality and modality in SCHEMES else "CT"


def scheme_of(modality: str | None) -> dict[str, int]:
    return {label.name: label.value for label in SCHEMES[labelled_as(modality)]}


def label_info_of(modality: str | None) -> list[dict[str, object]]:
    """A scheme as MONAI Label's clients take it."""
    return [{"name": name, "idx": value} for name, value in scheme_of(modality).items()]


def coding_named(name: str, modality: str | None = None) -> dict[int, str]:
    """The name of each value in a label of a modality; by default of the coding's usual one."""
    key = name.lower()
    if key not in CODINGS:
        raise LabelError(f"unknown coding {name!r}; the codings are {', '.join(CODINGS)}")
    modality = modality or CODED_MODALITIES[key][0]
    if modality not in CODED_MODALITIES[key]:
        raise LabelError(f"the coding {key} does not describe {modality} labels")
    scheme = scheme_of(modality)
    if key == "renal":
        return {value: name for name, value in scheme.items()}
    measured = {*scheme, EITHER_KIDNEY}
    return {value: x if x in measured else BACKGROUND for value, x in CODINGS[key].items()}


def standard_name(name: str) -> str:
    """Our spelling of a structure's name: ``Right Kidney`` is ``kidney_right``."""
    words = [_SPELLINGS.get(word, word) for word in re.findall(r"[^\W_]+", name.lower())]
    words = [word for word in words if word not in _FILLER_WORDS]
    for lesion in ("tumor", "cyst"):
        if lesion in words and set(words) <= {lesion, "kidney", "left", "right"}:
            return lesion
    return "_".join(sorted(words, key=lambda word: word in ("left", "right")))


def present_values(array: Array) -> list[int]:
    """The non-zero values of a label, which must be whole numbers from 0 to 65535."""
    if array.dtype.names:
        raise LabelError("it holds colours, so it is a picture and not a label")
    if array.dtype.kind != "u" and not array.min() >= 0:
        raise LabelError("it holds negative or missing values, so it is a scan and not a label")
    box = bounding_box(array)
    if box is None:
        return []
    filled = array[box].ravel("K")
    filled = filled[filled != 0]
    if filled.max() > 65535 or (filled.dtype.kind == "f" and (filled % 1).any()):
        raise LabelError("it holds fractional or very large values, so it is not a label")
    return np.flatnonzero(np.bincount(filled.astype(np.uint16))).tolist()


def recoded(
    array: Array,
    names: Mapping[int, str],
    scheme: Mapping[str, int],
    implied: Mapping[int, str] | None = None,
) -> Array:
    """A uint8 copy of a label whose values have ``names``, with the values of ``scheme``.

    Values that are ``implied`` need no name.
    """
    table = np.zeros(65536, np.uint8)
    values = present_values(array)
    if isinstance(names, TwoReadings):
        names = names.fitting([value for value in values if value not in (implied or ())])
    names = {**(implied or {}), **names}
    for value in values:
        if value not in names:
            known = ", ".join(f"{v} {name}" for v, name in names.items() if name != BACKGROUND)
            raise LabelError(f"the value {value} has no name; the named values are {known}")
        name = standard_name(names[value])
        if name != BACKGROUND and name not in scheme:
            raise LabelError(
                f"unknown structure {names[value]!r}; the names are {', '.join(scheme)}"
            )
        table[value] = scheme.get(name, 0)
    result = np.zeros(array.shape, np.uint8, order="F")
    if box := bounding_box(array):
        result[box] = table[array[box].astype(np.uint16)]
    return result


def names_from_label_info(label_info: object) -> dict[int, str]:
    """The name of each value, from the ``label_info`` list that MONAI Label's clients send.

    Slicer numbers voxels by place in the list, yet its ``idx`` also counts the background and
    scribble segments that it left out. Other clients' ``idx`` is the true value. Where either
    could have written the list, the values in the label decide.
    """
    if not label_info:
        return {}
    names, stated = _listed(label_info)
    by_place = dict(enumerate(names, start=1))
    if not stated:
        starts_empty = standard_name(names[0]) == BACKGROUND
        return TwoReadings(by_place, dict(enumerate(names))) if starts_empty else by_place
    by_idx = dict(zip(stated, names, strict=True))
    like_slicers = (
        stated == sorted(stated)
        and stated[0] > 0
        and 0 < stated[-1] - len(stated) <= len(_LEFT_OUT_BY_SLICER)
        and not _LEFT_OUT_BY_SLICER.intersection(names)
    )
    return TwoReadings(by_place, by_idx) if like_slicers else by_idx


def _listed(label_info: object) -> tuple[list[str], list[int]]:
    """The names, and their ``idx`` if they have any."""
    if not isinstance(label_info, list) or not all(
        isinstance(item, dict) and isinstance(item.get("name"), str) for item in label_info
    ):
        raise LabelError('label_info must be a list such as [{"name": "tumor", "idx": 1}]')
    stated = [item["idx"] for item in label_info if item.get("idx") is not None]
    if stated and len({idx for idx in stated if type(idx) is int and idx >= 0}) < len(label_info):
        raise LabelError("each idx in label_info must be a different whole number")
    if any(
        item.get("idx") == 0 and standard_name(item["name"]) != BACKGROUND for item in label_info
    ):
        raise LabelError("in label_info, only the background may have the idx 0")
    return [item["name"] for item in label_info], stated
