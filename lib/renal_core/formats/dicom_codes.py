"""Our structures as SNOMED CT codes, and the other way round."""

from __future__ import annotations

import re
from typing import Any

from renal_core.errors import LabelError
from renal_core.labels import BACKGROUND, EITHER_KIDNEY, Ct, standard_name

#: A code's value, scheme and meaning.
Code = tuple[str, str, str]

KIDNEY: Code = ("64033007", "SCT", "Kidney")
SIDES: dict[str, Code] = {"right": ("24028007", "SCT", "Right"), "left": ("7771000", "SCT", "Left")}
LESIONS: dict[str, Code] = {
    "tumor": ("108369006", "SCT", "Neoplasm"),
    "cyst": ("367643001", "SCT", "Cyst"),
}
ANATOMY: Code = ("123037004", "SCT", "Anatomical Structure")
ABNORMALITY: Code = ("49755003", "SCT", "Morphologically Abnormal Structure")

#: What tools give a segment that nobody has coded.
_UNCODED = {"tissue", "organ"}
_KIDNEYS = (EITHER_KIDNEY, Ct.kidney_right.name, Ct.kidney_left.name)
_NAMES = (*_KIDNEYS, *LESIONS, BACKGROUND)
_BY_VALUE = {code[0]: name for name, code in ({EITHER_KIDNEY: KIDNEY} | LESIONS).items()}
_TUMOR_WORDS = {"mass", "neoplasm"}


def structure_of(segment: Any) -> str:
    """Our name for a SEG's segment, ``background`` for another organ, or else its own label.

    A label that we know wins over the code, since some tools give every segment the same code.
    """
    label = str(segment.get("SegmentLabel") or "")
    kind = _first(segment, "SegmentedPropertyTypeCodeSequence")
    meaning = str(kind.get("CodeMeaning") or "")
    name = _known(label)
    if name is None:
        name = _BY_VALUE.get(kind.get("CodeValue", "")) or _known(meaning)
    if name is None:
        return BACKGROUND if (_words(label) & _words(meaning)) - _UNCODED else label
    region = _first(segment, "AnatomicRegionSequence")
    if name in LESIONS:
        place = _words(str(region.get("CodeMeaning") or "kidney"))
        return name if (place | _words(label)) & {"kidney", "renal", "abdomen"} else BACKGROUND
    if name not in _KIDNEYS:
        return name
    sides = _words(name) | _words(str(_known(meaning)))
    for item, modifier in ((kind, "SegmentedPropertyType"), (region, "AnatomicRegion")):
        code = _first(item, f"{modifier}ModifierCodeSequence") or _first(
            item, f"{modifier}ModifierSequence"
        )
        sides |= {str(code.get("CodeMeaning")).lower()}
    stated = sides & SIDES.keys()
    if len(stated) > 1:
        raise LabelError(f"the name and the code of the segment {label!r} give different sides")
    return "_".join([EITHER_KIDNEY, *stated])


def outlines_a_kidney(segments: Any) -> bool:
    for segment in segments:
        try:
            if structure_of(segment) in _KIDNEYS:
                return True
        except LabelError:
            return True
    return False


def _known(text: str) -> str | None:
    name = standard_name(text)
    if name in _NAMES:
        return name
    words = _words(text) - {"renal", "kidney", "primary", *SIDES}
    return "tumor" if words and words <= _TUMOR_WORDS else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def _first(item: Any, keyword: str) -> Any:
    return (item.get(keyword) or [{}])[0]
