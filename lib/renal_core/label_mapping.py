"""Which of our structures each class of another model is."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from renal_core.errors import LabelError
from renal_core.labels import BACKGROUND, EITHER_KIDNEY, scheme_of, standard_name

_SIDES = {"left", "right"}
_LESIONS = {"tumor", "cyst"}
_RENAL_LESIONS = [{EITHER_KIDNEY, lesion} for lesion in _LESIONS]
_SPELLINGS = {
    "tumors": "tumor", "tumours": "tumor", "cysts": "cyst", "masses": "mass", "lesions": "lesion",
    "arteries": "artery", "veins": "vein",
}  # fmt: skip

#: A name with one of these may be of a kidney.
_RENAL = re.compile(r"kidney|nephr|(?<!ad)(?<!supra)renal", re.IGNORECASE)

#: Without an organ's name, these may be part of a kidney.
_PARTS = {*_LESIONS, "mass", "lesion", "cancer", "cortex", "medulla", "parenchyma"}

#: These lie beside a kidney, and are no part of it.
_BESIDE = {"artery", "vein", "vessels", "ureter", "pelvis", "pelvicalyceal"}


def mapping_of(names: Mapping[int, str], modality: str, given: Sequence[str] = ()) -> list[str]:
    """What each value from 0 up is to us. ``given`` has ``THEIRS=OURS`` where names do not say."""
    targets = [*scheme_of(modality), EITHER_KIDNEY, BACKGROUND]
    stated = _stated(given, names, targets)
    only_renal = all(map(_is_about_kidneys, names.values()))
    found = {
        value: stated.get(value) or _by_name(name, modality, only_renal)
        for value, name in names.items()
    }
    if unclear := [names[value] for value, ours in found.items() if ours is None]:
        raise LabelError(
            f"the names do not say what {', '.join(map(repr, unclear))} should count as; add "
            f"--map 'CLASS=OURS' for each, where ours are {', '.join(targets)}"
        )
    classes = [found.get(value) or BACKGROUND for value in range(max(names) + 1)]
    if EITHER_KIDNEY not in classes and not {"kidney_right", "kidney_left"} <= {*classes}:
        listed = ", ".join(f"{value} {name}" for value, name in list(names.items())[:30])
        raise LabelError(
            "the model needs a class for kidneys, or one for each side; say which with "
            f"--map 'CLASS=kidney'. Its classes are {listed}{', …' * (len(names) > 30)}"
        )
    return classes


def classes_of_regions(regions: Mapping[str, set[int]]) -> list[str]:
    """What is left of each of nnU-Net's nested regions once the later ones are painted over it.

    KiTS23's ``masses`` without its ``tumor`` is ``cyst``.
    """
    names, classes = list(regions), []
    for at, name in enumerate(names):
        inner = [_contents(later) for later in names[at + 1 :] if regions[later] < regions[name]]
        left = _contents(name).difference(*inner)
        is_plain = inner and left in ({EITHER_KIDNEY}, {"cyst"}, {"tumor"})
        classes.append(left.pop() if is_plain else name)
    return classes


def _contents(region: str) -> set[str]:
    words = set().union(*map(_words, re.split(r"(?i)[\W_]and[\W_]|[+&]", region)))
    return words - {"mass"} | _LESIONS if "mass" in words else words


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = {
        standard_name(_SPELLINGS.get(x, x)) for x in re.findall(r"[^\W_]+", spaced.lower())
    } - {""}
    return words - {EITHER_KIDNEY} if words - _SIDES in _RENAL_LESIONS else words


def _is_about_kidneys(name: str) -> bool:
    return bool(_RENAL.search(name)) or _words(name) <= {BACKGROUND, *_PARTS, *_BESIDE, *_SIDES}


def _by_name(name: str, modality: str, only_renal: bool) -> str | None:
    """None if the name leaves it open. A bare ``tumor`` is renal only among renal classes."""
    words, is_renal = _words(name), bool(_RENAL.search(name))
    core = words - _SIDES
    kidney = f"kidney_{min(words - core)}" if len(words - core) == 1 else EITHER_KIDNEY
    if core in ({EITHER_KIDNEY}, {EITHER_KIDNEY, "parenchyma"}):
        return kidney
    if core in ({"tumor"}, {"cyst"}) and (is_renal or only_renal):
        # On MR a kidney includes its cysts.
        return core.pop() if modality == "CT" else kidney if "cyst" in core else None
    if modality == "MR" and "liver" in words:
        return "liver" if words == {"liver"} else None
    if core & _BESIDE and not core & _PARTS:
        return BACKGROUND
    return None if is_renal or core - {"and"} <= _PARTS else BACKGROUND


def _stated(given: Sequence[str], names: Mapping[int, str], targets: list[str]) -> dict[int, str]:
    stated: dict[int, str] = {}
    for pair in given:
        theirs, _, ours = (part.strip() for part in pair.rpartition("="))
        ours = standard_name(ours)
        if not theirs or ours not in targets:
            raise LabelError(f"{pair!r} is not CLASS=OURS, where ours are {', '.join(targets)}")
        values = [v for v, name in names.items() if theirs.lower() in (name.lower(), str(v))]
        if len(values) != 1:
            problem = "several classes are called" if values else "the model has no class"
            raise LabelError(f"{problem} {theirs!r}; give its name or value as the model has it")
        if stated.setdefault(values[0], ours) != ours:
            raise LabelError(f"{theirs!r} is mapped to both {stated[values[0]]} and {ours}")
    return stated
