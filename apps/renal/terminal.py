"""What the command line prints. Users' text is never read as markup."""

from __future__ import annotations

from typing import Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from renal.tables import ABSENT, Rows, kidney_rows, lesion_rows, tumor_rows

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_LESIONS_SHOWN = 12
_TUMORS_SHOWN = 3
_NAMES_SHOWN = 10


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


def print_rows(rows: Rows) -> None:
    result = table(*rows.headers, left=rows.left)
    for row in rows.cells:
        result.add_row(*map(Text, row))
    out.print(result)
    out.print()


def print_warning(message: str) -> None:
    out.print(message, style="yellow", soft_wrap=True)


def print_measurements(name: str, measurements: dict[str, Any]) -> None:
    """One case in full."""
    out.print(Text(name, style="bold"))
    if any(measurements["kidneys"].values()):
        print_rows(kidney_rows(measurements))
        out.print(f"Kidneys with their lesions: {measurements['total_kidney_volume_ml']:.1f} mL\n")
    if lesions := measurements["lesions"]:
        print_rows(lesion_rows(lesions[:_LESIONS_SHOWN]))
        if len(lesions) > _LESIONS_SHOWN:
            out.print(f"The JSON has {len(lesions) - _LESIONS_SHOWN} more.\n")
    if (scores := tumor_rows(measurements, _TUMORS_SHOWN)).cells:
        print_rows(scores)
        out.print("The sinus and the polar lines are estimated from the label.")
    for flag in measurements["flags"]:
        print_warning(flag["text"])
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
            *(f"{'>' * k['truncated']}{k['volume_ml']:.1f}" if k else ABSENT for k in kidneys),
            *(
                f"{sum(each['volume_ml'] for each in case['lesions'] if each['kind'] == kind):.1f}"
                if any(kidneys) or case["lesions"]
                else ABSENT
                for kind in ("tumor", "cyst")
            ),
            f"{case['uncertainty']:.2f}",
        )
    out.print(summary)
    if cut:
        out.print("> marks a kidney that the scan cuts off.")


def print_written(path: object) -> None:
    out.print(f"Wrote {path}", soft_wrap=True)


def print_some(title: str, names: list[str]) -> None:
    """A warning with the first few of some names, if there are any."""
    if names:
        more = ", …" * (len(names) > _NAMES_SHOWN)
        print_warning(f"{title} ({len(names)}): {', '.join(names[:_NAMES_SHOWN])}{more}")
