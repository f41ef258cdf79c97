"""A biopsy's measurements as tables of text, which the terminal and the report both show."""

from collections.abc import Mapping, Sequence

from renal.tables import Rows, cell
from renal_core.measurements import Figures

NOT_ASSESSED = "not assessed"

#: Under each title, the figure's dotted name and its format.
_ROWS = {
    "Tissue, mm²": ("tissue_area_mm2", ".2f"),
    "Adequacy": ("banff.adequacy", "s"),
    "Glomeruli": ("glomeruli.count", "d"),
    "Sclerotic": ("glomeruli.sclerotic", "d"),
    "Sclerotic, %": ("glomeruli.sclerotic_percent", ".1f"),
    "Empty Bowman's spaces": ("glomeruli.empty_bowman_spaces", "d"),
    "Mean glomerular diameter, µm": ("glomeruli.mean_diameter_um", ".0f"),
    "Mean glomerular area, µm²": ("glomeruli.mean_area_um2", ",.0f"),
    "Arteries and arterioles": ("arteries.count", "d"),
    "Arteries for Banff": ("arteries.banff_count", "d"),
    "Tubules": ("tubules.count", "d"),
    "Mean tubular diameter, µm": ("tubules.mean_diameter_um", ".0f"),
    "Tubular atrophy, %": ("tubular_atrophy_percent", ".1f"),
    "ct, estimated": ("banff.ct_estimate", "d"),
    "Interstitium, %": ("interstitium_percent", ".1f"),
    "ci, estimated": ("banff.ci_estimate", "d"),
}
_SUMMARY = ("Tissue, mm²", "Glomeruli", "Sclerotic, %", "Arteries for Banff", "Adequacy")
_SIZES = {
    "Area, µm²": "{area_um2:,.0f}",
    "Diameter, µm": "{diameter_um:.0f}",
    "Length, µm": "{length_um:.0f}",
    "Width, µm": "{width_um:.0f}",
    "Centre, px": "{centre_px[0]}, {centre_px[1]}",
}


def biopsy_rows(figures: Figures) -> Rows:
    return Rows(("Biopsy", ""), [[title, _text(figures, title)] for title in _ROWS])


def biopsy_summary(cases: Mapping[str, Figures]) -> Rows:
    cells = [[name, *(_text(case, title) for title in _SUMMARY)] for name, case in cases.items()]
    return Rows(("Biopsy", *_SUMMARY), cells)


def structure_rows(structures: Sequence[Figures]) -> Rows:
    cells = [
        [structure_name(number, each), *(cell(pattern, each) for pattern in _SIZES.values())]
        for number, each in enumerate(structures, start=1)
    ]
    return Rows(("Structure", *_SIZES), cells)


def structure_name(number: int, structure: Figures) -> str:
    return f"{number}. {class_title(structure['kind'])}{' (cut off)' * structure['truncated']}"


def class_title(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("bowman", "Bowman's")


def _text(figures: Figures, title: str) -> str:
    name, form = _ROWS[title]
    group, _, key = name.rpartition(".")
    value = (figures[group] if group else figures)[key]
    return NOT_ASSESSED if value is None else format(value, form)
