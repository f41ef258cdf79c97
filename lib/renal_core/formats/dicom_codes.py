"""Our structures as SNOMED CT codes, and the other way round."""

from __future__ import annotations

import re
from typing import Any

from renal_core.errors import LabelError
from renal_core.labels import BACKGROUND, EITHER_KIDNEY, Ct, Mr, standard_name

#: A code's value, scheme and meaning.
type Code = tuple[str, str, str]

KIDNEY: Code = ("64033007", "SCT", "Kidney")
LIVER: Code = ("10200004", "SCT", "Liver")
SIDES: dict[str, Code] = {"right": ("24028007", "SCT", "Right"), "left": ("7771000", "SCT", "Left")}
LESIONS: dict[str, Code] = {
    "tumor": ("108369006", "SCT", "Neoplasm"),
    "cyst": ("367643001", "SCT", "Cyst"),
}
#: The type of each kind of segment, and the organ that it lies in.
TYPES = {EITHER_KIDNEY: KIDNEY, Mr.liver.name: LIVER} | LESIONS
ORGANS = dict.fromkeys(TYPES, KIDNEY) | {Mr.liver.name: LIVER}
ANATOMY: Code = ("123037004", "SCT", "Anatomical Structure")
ABNORMALITY: Code = ("49755003", "SCT", "Morphologically Abnormal Structure")

#: What tools give a segment that nobody has coded.
_UNCODED = {"tissue", "organ"}
_KIDNEYS = (EITHER_KIDNEY, Ct.kidney_right.name, Ct.kidney_left.name)
_NAMES = (*_KIDNEYS, *LESIONS, Mr.liver.name, BACKGROUND)
_BY_VALUE = {code[0]: name for name, code in TYPES.items()}
_TUMOR_WORDS = {"mass", "neoplasm"}
_RENAL_WORDS = {"kidney", "renal"}
_LIVER_WORDS = {"liver", "hepatic", "total", "whole"}
_PLAIN_WORDS = {"segment", "label", "lesion", "tumor", "tumour", "cyst", *_TUMOR_WORDS, *SIDES}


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
        if name == Mr.liver.name and not _words(label) <= _PLAIN_WORDS | _LIVER_WORDS:
            name = None
    if name is None:
        return BACKGROUND if (_words(label) & _words(meaning)) - _UNCODED else label
    region = _first(segment, "AnatomicRegionSequence")
    if name in LESIONS:
        return _lesion(name, label, str(region.get("CodeMeaning") or ""))
    if name not in _KIDNEYS:
        return name
    modifiers = (
        _first(kind, "SegmentedPropertyTypeModifierCodeSequence"),
        _first(region, "AnatomicRegionModifierSequence"),
    )
    said = [name, _known(meaning), *(code.get("CodeMeaning") for code in modifiers)]
    if not _known(label):
        said.append(label)
    stated = _words(" ".join(filter(None, said))) & SIDES.keys()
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


def _lesion(name: str, label: str, region: str) -> str:
    """A lesion of another organ is part of it. Where only the label hints at one, we refuse."""
    if _RENAL_WORDS & (_words(region) | _words(label)):
        return name
    if _words(region) - {"abdomen"}:
        return Mr.liver.name if _words(region) & {Mr.liver.name} else BACKGROUND
    return name if _known(label) or _words(label) <= _PLAIN_WORDS else label


def _known(text: str) -> str | None:
    name = standard_name(text)
    if name in _NAMES:
        return name
    words = _words(text) - {"primary", *_RENAL_WORDS, *SIDES}
    return "tumor" if words and words <= _TUMOR_WORDS else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def _first(item: Any, keyword: str) -> Any:
    return (item.get(keyword) or [{}])[0]
