"""What the command line prints. Users' text is never read as markup."""

from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from renal import tables
from renal.tables import Rows

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_GAP = 3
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
    """No cell is broken. Headers wrap if need be, and then columns move to a further table."""
    columns = list(zip(rows.headers, *rows.cells, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    if _span(widths) > out.width:
        widths = [max(map(cell_len, [*head.split(" "), *cells])) for head, *cells in columns]
        widths[0] = min(widths[0], max(out.width - _GAP - max(widths[1:], default=0), _GAP))
    for part in _parts(widths):
        result = table(*(rows.headers[at] for at in part), left=sum(at < rows.left for at in part))
        for column, at in zip(result.columns, part, strict=True):
            column.width = widths[at]
        for row in rows.cells:
            result.add_row(*(Text(row[at]) for at in part))
        out.print(result)
        out.print()


def _span(widths: list[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _parts(widths: list[int]) -> list[list[int]]:
    """The columns of each table that fits the terminal. Every one starts with the first."""
    parts = [[0]]
    for column in range(1, len(widths)):
        if len(parts[-1]) > 1 and _span([widths[at] for at in (*parts[-1], column)]) > out.width:
            parts.append([0])
        parts[-1].append(column)
    return parts


def print_warning(message: str) -> None:
    out.print(message, style="yellow", soft_wrap=True)


def print_measurements(name: str, measurements: dict[str, Any]) -> None:
    """One case in full."""
    if "frames" in measurements:
        print_summary({name: measurements})
        return
    out.print(Text(name, style="bold"))
    if "glomeruli" in measurements:
        from renal.slides.tables import biopsy_rows

        print_rows(biopsy_rows(measurements))
    else:
        (_print_mr if "liver" in measurements else _print_ct)(measurements)
        if text := tables.mayo_text(measurements):
            out.print(text)
    for flag in measurements["flags"]:
        print_warning(flag["text"])
    if measurements.get("uncertainty") is not None:
        out.print(f"Uncertainty: {measurements['uncertainty']:.2f}")
    out.print()


def _print_mr(measurements: dict[str, Any]) -> None:
    if measurements["total_kidney_volume_ml"] or measurements["liver"]:
        print_rows(tables.volume_rows(measurements))
    if measurements["total_kidney_volume_ml"]:
        print_rows(tables.kidney_rows(measurements))


def _print_ct(measurements: dict[str, Any]) -> None:
    if any(measurements["kidneys"].values()):
        print_rows(tables.kidney_rows(measurements))
        total = tables.cell("{total_kidney_volume_ml:ml}", measurements)
        out.print(f"Kidneys with their lesions: {total} mL\n")
    if lesions := measurements["lesions"]:
        print_rows(tables.lesion_rows(lesions[:_LESIONS_SHOWN]))
        if len(lesions) > _LESIONS_SHOWN:
            out.print(f"The JSON has {len(lesions) - _LESIONS_SHOWN} more.\n")
    if (scores := tables.tumor_rows(measurements, _TUMORS_SHOWN)).cells:
        print_rows(scores)
        out.print("The sinus and the polar lines are estimated from the label.")


def print_summary(cases: dict[str, dict[str, Any]]) -> None:
    """Many cases, a line each, in a table for each kind."""
    volumes, sections, biopsies = (
        {name: case for name, case in cases.items() if key in case}
        for key in ("kidneys", "frames", "glomeruli")
    )
    if volumes:
        print_rows(rows := tables.summary_rows(volumes))
        if any(text.startswith(">") for row in rows.cells for text in row[1:]):
            out.print("> marks an organ that the scan cuts off.")
    if sections:
        print_rows(tables.section_rows(sections))
        if not all(case["mm_per_px"] for case in sections.values()):
            print_warning("Without a scale there are no millimetres: pass --mm-per-px.")
    if biopsies:
        from renal.slides.tables import biopsy_summary

        print_rows(biopsy_summary(biopsies))


def print_written(path: object) -> None:
    out.print(f"Wrote {path}", soft_wrap=True)


def print_some(title: str, names: list[str]) -> None:
    """A warning with the first few of some names, if there are any."""
    if names:
        more = ", …" * (len(names) > _NAMES_SHOWN)
        print_warning(f"{title} ({len(names)}): {', '.join(names[:_NAMES_SHOWN])}{more}")
