"""What the command line prints. Users' text is never read as markup."""

from __future__ import annotations

from typing import Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_KIDNEY_ROWS = {
    "volume_ml": ("Parenchyma, mL", ".1f"),
    "length_mm": ("Length, mm", ".1f"),
    "width_mm": ("Width, mm", ".1f"),
    "thickness_mm": ("Thickness, mm", ".1f"),
    "ellipsoid_volume_ml": ("Ellipsoid formula, mL", ".1f"),
    "tumor_volume_ml": ("Tumour, mL", ".1f"),
    "cyst_volume_ml": ("Cysts, mL", ".1f"),
    "tumor_to_kidney_ratio": ("Tumour / parenchyma", ".3f"),
    "split_volume_percent": ("Share of parenchyma, %", ".1f"),
}
_LESIONS_SHOWN = 12
_ABSENT = "–"


def print_error(message: str) -> None:
    """One line on standard error."""
    err.print(f"error: {' '.join(message.split())}", style="red", soft_wrap=True)


def progress_bar() -> Progress:
    """On standard error, and only on a terminal."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=err, transient=True, disable=not err.is_terminal)


def table(*headers: str, left: int = 1) -> Table:
    """A table whose first ``left`` columns hold text and the rest numbers."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        result.add_column(header, justify="left" if index < left else "right", overflow="fold")
    return result


def print_measurements(name: str, measurements: dict[str, Any]) -> None:
    """One case in full."""
    out.print(Text(name, style="bold"))
    kidneys = measurements["kidneys"]
    if measurements["total_kidney_volume_ml"] is None:
        out.print("No kidney was found.\n")
        return
    figures = table("Kidney", "Right", "Left")
    for field, (title, style) in _KIDNEY_ROWS.items():
        figures.add_row(
            title, *(format(k[field], style) if k else _ABSENT for k in kidneys.values())
        )
    out.print(figures)
    out.print(f"Both kidneys with their lesions: {measurements['total_kidney_volume_ml']:.1f} mL")
    for side, kidney in kidneys.items():
        if kidney and kidney["truncated"]:
            out.print(
                f"The scan cuts off the {side} kidney: its figures are too low.", style="yellow"
            )
    if measurements["lesions"]:
        out.print()
        out.print(_lesion_table(measurements["lesions"]))
    if "uncertainty" in measurements:
        out.print(f"Uncertainty: {measurements['uncertainty']:.2f}")
    out.print()


def print_summary(cases: dict[str, dict[str, Any]]) -> None:
    """Many cases, a line each."""
    summary = table("Scan", "Right, mL", "Left, mL", "Tumour, mL", "Cysts, mL", "Uncertainty")
    cut = False
    for name, case in cases.items():
        kidneys = case["kidneys"].values()
        cut |= any(k and k["truncated"] for k in kidneys)
        summary.add_row(
            Text(name),
            *(f"{'>' * k['truncated']}{k['volume_ml']:.1f}" if k else _ABSENT for k in kidneys),
            *(
                f"{sum(each['volume_ml'] for each in case['lesions'] if each['kind'] == kind):.1f}"
                if any(kidneys) or case["lesions"]
                else _ABSENT
                for kind in ("tumor", "cyst")
            ),
            f"{case['uncertainty']:.2f}",
        )
    out.print(summary)
    if cut:
        out.print("> marks a kidney that the scan cuts off.")


def _lesion_table(lesions: list[dict[str, Any]]) -> Table:
    result = table("Lesion", "Side", "Volume, mL", "Diameter, mm", "Axial, mm", left=2)
    for lesion in lesions[:_LESIONS_SHOWN]:
        result.add_row(
            lesion["kind"].replace("tumor", "tumour"),
            lesion["side"] or _ABSENT,
            f"{lesion['volume_ml']:.2f}",
            f"{lesion['diameter_mm']:.1f}",
            f"{lesion['axial_diameter_mm']:.1f}",
        )
    if len(lesions) > _LESIONS_SHOWN:
        result.caption = f"and {len(lesions) - _LESIONS_SHOWN} more in the JSON"
    return result
