"""A case's measurements as tables of text, which the terminal and the report both show."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import Formatter
from typing import TYPE_CHECKING, Any

from renal_core.measurements import is_truncated
from renal_core.measurements.undrawn import undrawn

if TYPE_CHECKING:
    from renal.visits import Visit

ABSENT = "–"

_KIDNEY_ROWS = {
    "Parenchyma, mL": "{volume_ml:ml}",
    "Length, mm": "{length_mm:.1f}",
    "Width, mm": "{width_mm:.1f}",
    "Thickness, mm": "{thickness_mm:.1f}",
    "Ellipsoid formula, mL": "{ellipsoid_volume_ml:ml}",
    "Tumour, mL": "{tumor_volume_ml:.1f}",
    "Cysts, mL": "{cyst_volume_ml:.1f}",
    "Tumour / parenchyma": "{tumor_to_kidney_ratio:.3f}",
    "Share of parenchyma, %": "{split_volume_percent:.1f}",
    "Mean HU": "{mean_hu:.0f}",
}
_MR_KIDNEY_ROWS = {
    "Length, mm": "{length_mm:.1f}",
    "Width, mm": "{width_mm:.1f}",
    "Thickness, mm": "{thickness_mm:.1f}",
    "Ellipsoid formula, mL": "{ellipsoid_volume_ml:ml}",
    "Share of the total, %": "{split_volume_percent:.1f}",
}
_VOLUME_TITLES = {
    "kidney_right": "Right kidney",
    "kidney_left": "Left kidney",
    "total_kidney": "Both kidneys",
    "liver": "Liver",
}
_VOLUME_COLUMNS = {
    "Volume, mL": "{volume_ml:ml}",
    "Observers' range, mL": "{low:ml} to {high:ml}",
    "By height, mL/m": "{by_height:.0f}",
}
_SUMMARY_COLUMNS = {
    "Right, mL": "{right}",
    "Left, mL": "{left}",
    "Tumour, mL": "{tumor:.1f}",
    "Cysts, mL": "{cyst:.1f}",
    "Liver, mL": "{liver}",
    "Mayo": "{mayo_class}",
    "Uncertainty": "{uncertainty:.2f}",
}
_SECTION_COLUMNS = {
    "View": "{view}",
    "Length, mm": "{length_mm:.1f}",
    "Width, mm": "{width_mm:.1f}",
    "Thickness, mm": "{thickness_mm:.1f}",
    "Axes, px": "{long_axis_px:.0f} × {short_axis_px:.0f}",
    "Uncertainty": "{uncertainty:.2f}",
}
_VISIT_COLUMNS = {
    "Age": "{age_years:.1f}",
    "Kidneys, mL": "{total_kidney_volume_ml:ml}{kidneys_cut}",
    "By height, mL/m": "{height_adjusted_tkv_ml_per_m:.0f}",
    "Mayo class": "{mayo_class}",
    "Liver, mL": "{liver_ml:ml}{liver_cut}",
}
_CHANGE_COLUMNS = {
    "Before, mL": "{before_ml:ml}",
    "After, mL": "{after_ml:ml}",
    "Change, mL": "{change_ml:+ml}",
    "%": "{change_percent:+.1f}",
    "% a year": "{percent_per_year:+.1f}",
}
_REMAINING = "{remaining_parenchyma_ml:.1f} ({remaining_parenchyma_percent:.0f} %)"
_TUMOR_ROWS = {
    "R.E.N.A.L.": "{total}{suffix}, {complexity}",
    "R: diameter": "{radius} ({diameter_mm:.1f} mm)",
    "E: part outside the kidney": "{exophytic} ({exophytic_fraction:.0%})",
    "N: gap to the sinus": "{nearness} ({sinus_distance_mm:.1f} mm)",
    "L: part between polar lines": "{location} ({interpolar_fraction:.0%}{midline})",
    "C-index": "{c_index:.2f}",
    "Contact area, cm²": "{contact_area_cm2:.1f}",
    "Size category": "{size_category}",
}
_LESION_COLUMNS = {
    "Side": "{side}",
    "Volume, mL": "{volume_ml:.2f}",
    "Diameter, mm": "{diameter_mm:.1f}",
    "Axial, mm": "{axial_diameter_mm:.1f}",
    "Mean HU": "{mean_hu:.0f}",
}


@dataclass(frozen=True)
class Rows:
    headers: Sequence[str]
    cells: Sequence[Sequence[str]]
    left: int = 1
    """This many columns hold text, and the rest numbers."""


class _Figures(Formatter):
    """Adds the format ``ml``: one decimal, and more under 10 mL, down to a mouse's."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.endswith("ml"):
            decimals = 1 + sum(0 < abs(value) < limit for limit in (10, 1, 0.1))
            format_spec = f"{format_spec[:-2]}.{decimals}f"
        return format(value, format_spec)


def cell(pattern: str, values: dict[str, Any] | None) -> str:
    """A pattern filled in, or a dash if one of its values is absent."""
    known = {name: value for name, value in (values or {}).items() if value is not None}
    try:
        return _Figures().vformat(pattern, (), known)
    except KeyError:
        return ABSENT


def by_row(
    headers: Sequence[str], patterns: dict[str, str], columns: Sequence[dict[str, Any] | None]
) -> Rows:
    """A row for each pattern, leaving out those that are absent throughout."""
    rows = [[title, *(cell(text, each) for each in columns)] for title, text in patterns.items()]
    return Rows(headers, [row for row in rows if set(row[1:]) - {ABSENT}])


def by_column(
    first: str, patterns: dict[str, str], rows: Sequence[tuple[str, dict[str, Any] | None]]
) -> Rows:
    """A column for each pattern, leaving out those that are absent throughout."""
    turned = by_row((first, *(title for title, _ in rows)), patterns, [x for _, x in rows])
    headers, *cells = zip(turned.headers, *turned.cells, strict=True)
    return Rows(headers, cells)


def lesion_names(lesions: Sequence[dict[str, Any]]) -> list[str]:
    """``Tumour 1``, ``Cyst 1`` and so on. Tumours come first in the measurements."""
    tumors = sum(lesion["kind"] == "tumor" for lesion in lesions)
    return [
        f"Tumour {n}" if n <= tumors else f"Cyst {n - tumors}" for n in range(1, len(lesions) + 1)
    ]


def kidney_rows(measurements: dict[str, Any]) -> Rows:
    on_mr = "liver" in measurements
    patterns = _MR_KIDNEY_ROWS if on_mr else _KIDNEY_ROWS | _remaining_row(measurements)
    return by_row(("Kidney", "Right", "Left"), patterns, list(measurements["kidneys"].values()))


def volume_rows(measurements: dict[str, Any]) -> Rows:
    """The volumes of an MR label, with the range of the model's observers if it made the label."""
    from renal_core.measurements.mr import volumes_of

    ranges = measurements.get("volume_ranges_ml") or {}
    by_height = {
        "total_kidney": measurements["height_adjusted_tkv_ml_per_m"],
        "liver": measurements["height_adjusted_liver_ml_per_m"],
    }
    rows = []
    for name, part in volumes_of(measurements).items():
        low, high = ranges.get(name) or (None, None)
        values = (part or {}) | {"low": low, "high": high, "by_height": by_height.get(name)}
        rows.append((_VOLUME_TITLES[name] + " (cut off)" * bool(values.get("truncated")), values))
    return by_column("", _VOLUME_COLUMNS, rows)


def mayo_text(measurements: dict[str, Any]) -> str | None:
    """The class, or why there is none. On CT only if an age or a height is known."""
    if measurements["mayo_class"]:
        return cell(
            "Mayo class {mayo_class}, if the disease is typical: {height_adjusted_tkv_ml_per_m:.0f}"
            " mL/m at age {age_years:.3g} and {height_m:.2f} m, which means"
            " {mayo_growth_percent_per_year:.2f} % a year since birth.",
            measurements,
        )
    if "liver" in measurements or measurements["age_years"] or measurements["height_m"]:
        return f"No Mayo class: {measurements['mayo_reason']}."
    return None


def visit_rows(visits: Sequence[Visit]) -> Rows:
    rows = []
    for visit in visits:
        liver = visit.figures.get("liver") or {}
        values = visit.figures | {
            "kidneys_cut": " *" * is_truncated(visit.figures),
            "liver_ml": liver.get("volume_ml"),
            "liver_cut": " *" * liver.get("truncated", False),
        }
        rows.append((f"{visit.day}, {visit.name}", values))
    return by_column("Visit", _VISIT_COLUMNS, rows)


def change_rows(change: dict[str, Any], most_lesions: int) -> Rows:
    """A star marks what a scan cuts off."""
    on_ct = "lesions" in change
    total, side = ("Kidneys with lesions", "parenchyma") if on_ct else ("Both kidneys", "kidney")
    rows = [(total, change["total_kidney_volume"])]
    rows += [(f"{name.capitalize()} {side}", x) for name, x in change["kidneys"].items()]
    if on_ct:
        rows += [(_lesion_title(lesion), lesion) for lesion in change["lesions"][:most_lesions]]
    else:
        rows.append(("Liver", change["liver"]))
    cells = [
        [title + " *" * x["truncated"], *(cell(text, x) for text in _CHANGE_COLUMNS.values())]
        for title, x in rows
    ]
    return Rows((f"{change['from']} to {change['to']}", *_CHANGE_COLUMNS), cells)


def _lesion_title(lesion: dict[str, Any]) -> str:
    words = [lesion["side"] or "", lesion["kind"].replace("tumor", "tumour")]
    status = "" if lesion["status"] == "matched" else f", {lesion['status']}"
    return " ".join(words).strip().capitalize() + status


def summary_rows(cases: dict[str, dict[str, Any]]) -> Rows:
    """Many CT or MR cases, a line each. A ``>`` marks what the scan cuts off."""
    rows = []
    for name, case in cases.items():
        parts = case["kidneys"] | {"liver": case.get("liver")}
        values = {
            k: x and ">" * x["truncated"] + cell("{volume_ml:ml}", x) for k, x in parts.items()
        }
        if "lesions" in case and case["total_kidney_volume_ml"]:
            for kind in {"tumor", "cyst"} - {*undrawn(case)}:
                values[kind] = sum(x["volume_ml"] for x in case["lesions"] if x["kind"] == kind)
        rows.append((name, case | values))
    return by_column("Scan", _SUMMARY_COLUMNS, rows)


def section_rows(cases: dict[str, dict[str, Any]]) -> Rows:
    """Ultrasound, a line for each picture or for each clip's best frame."""
    rows = []
    for name, case in cases.items():
        kidney = case["kidney"] or {"view": "no kidney", "truncated": False}
        rows.append((name + " (cut off)" * kidney["truncated"], case | kidney))
    return by_column("Picture", _SECTION_COLUMNS, rows)


def lesion_rows(lesions: Sequence[dict[str, Any]]) -> Rows:
    columns = {
        title: pattern
        for title, pattern in _LESION_COLUMNS.items()
        if title != "Mean HU" or any(lesion["mean_hu"] is not None for lesion in lesions)
    }
    cells = [
        [name + " (cut off)" * lesion["truncated"], *(cell(p, lesion) for p in columns.values())]
        for name, lesion in zip(lesion_names(lesions), lesions, strict=True)
    ]
    return Rows(("Lesion", *columns), cells, left=2)


def tumor_rows(measurements: dict[str, Any], most: int) -> Rows:
    """The surgical scores of the largest tumours, a column each."""
    tumors = [lesion for lesion in measurements["lesions"] if lesion["kind"] == "tumor"][:most]
    columns: list[dict[str, Any] | None] = []
    for tumor in tumors:
        score = tumor["nephrometry"] or {}
        columns.append(tumor | score | {"midline": ", midline" * score.get("crosses_midline", 0)})
    patterns = _TUMOR_ROWS | _remaining_row(measurements)
    return by_row(("Score", *lesion_names(tumors)), patterns, columns)


def _remaining_row(measurements: dict[str, Any]) -> dict[str, str]:
    return {f"Spared at a {measurements['margin_mm']:g} mm margin, mL": _REMAINING}
