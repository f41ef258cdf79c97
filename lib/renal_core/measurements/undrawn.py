"""The figures of a label whose model has no class for some of our structures."""

from __future__ import annotations

from collections.abc import Iterable

from renal_core.measurements import Figures

#: For each structure, its title and the fields of a kidney that depend on it.
_STRUCTURES = {
    "tumor": ("tumours", ("tumor_volume_ml", "tumor_to_kidney_ratio", "tumor_fraction")),
    "cyst": ("cysts", ("cyst_volume_ml",)),
    "liver": ("the liver", ()),
}


def undrawn(figures: Figures) -> list[str]:
    """The structures that the figures say nothing about. They may well be there."""
    names = figures.get("not_drawn")
    return [name for name in _STRUCTURES if isinstance(names, list) and name in names]


def without(figures: Figures, names: Iterable[str]) -> Figures:
    """With None in place of 0 for these structures, unless someone has drawn one since."""
    if "kidneys" not in figures:
        return figures
    found = {x["kind"] for x in figures.get("lesions", ())} | {figures.get("liver") and "liver"}
    lacking = [name for name in names if name not in found]
    if not lacking:
        return figures
    unknown = dict.fromkeys(field for name in lacking for field in _STRUCTURES[name][1])
    titles = " or ".join(_STRUCTURES[name][0] for name in lacking)
    text = f"This label was made without a class for {titles}"
    text += ": any that are there count as kidney, or are left out." if unknown else "."
    return figures | {
        "kidneys": {side: x and x | unknown for side, x in figures["kidneys"].items()},
        "not_drawn": lacking,
        "flags": [*figures["flags"], {"code": "not_drawn", "side": None, "text": text}],
    }
