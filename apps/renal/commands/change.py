"""``renal change``."""

import json
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

from renal import terminal
from renal.commands import options
from renal.commands.measure import AsJson
from renal.tables import Rows, cell
from renal_core.errors import RenalError

_COLUMNS = {
    "Before, mL": "{before_ml:.1f}",
    "After, mL": "{after_ml:.1f}",
    "Change, mL": "{change_ml:+.1f}",
    "%": "{change_percent:+.1f}",
    "% a year": "{percent_per_year:+.1f}",
}
_LESIONS_SHOWN = 20


def change(
    visits: Annotated[
        list[Path], typer.Argument(help="One patient's labels, one a visit.", show_default=False)
    ],
    dates: Annotated[
        list[datetime],
        typer.Option("--date", formats=["%Y-%m-%d"], help="Each label's date, in the same order."),
    ],
    labels: options.Coding = None,
    as_json: AsJson = False,
) -> None:
    """Show how the kidneys and each lesion changed from visit to visit."""
    from renal.label_input import read_label_and_scan
    from renal_core.measurements.change import visit_change
    from renal_core.measurements.ct import FORMAT_VERSION, measure_ct

    if len(visits) < 2 or len(dates) != len(visits):
        raise RenalError(
            f"give two or more labels and a --date for each; got {len(visits)} and {len(dates)}"
        )
    measured = [
        (date.date(), measure_ct(*read_label_and_scan(path, labels)))
        for date, path in sorted(zip(dates, visits, strict=True), key=lambda visit: visit[0])
    ]
    pairs = [*pairwise(measured), *[(measured[0], measured[-1])] * (len(measured) > 2)]
    changes = [
        {"from": str(start), "to": str(end)} | visit_change(before, after, (end - start).days)
        for (start, before), (end, after) in pairs
    ]
    if as_json:
        listed = [{"date": str(date), "measurements": figures} for date, figures in measured]
        result = {"format_version": FORMAT_VERSION, "visits": listed, "changes": changes}
        print(json.dumps(result, indent=2))
    else:
        for each in changes:
            _print(each)


def _print(change: dict[str, Any]) -> None:
    rows = [("Kidneys with lesions", change["total_kidney_volume"])]
    rows += [(f"{side.capitalize()} parenchyma", x) for side, x in change["kidneys"].items()]
    rows += [(_title(lesion), lesion) for lesion in change["lesions"][:_LESIONS_SHOWN]]
    cells = [
        [title + " *" * values["truncated"], *(cell(text, values) for text in _COLUMNS.values())]
        for title, values in rows
    ]
    terminal.out.print(f"{change['from']} to {change['to']}: {change['days']} days", style="bold")
    terminal.print_rows(Rows(("", *_COLUMNS), cells))
    if len(change["lesions"]) > _LESIONS_SHOWN:
        terminal.out.print(f"--json has {len(change['lesions']) - _LESIONS_SHOWN} more lesions.")
    if any(values["truncated"] for _, values in rows):
        terminal.print_warning("* A scan cuts it off, so this is not the true change.")


def _title(lesion: dict[str, Any]) -> str:
    words = [lesion["side"] or "", lesion["kind"].replace("tumor", "tumour")]
    status = "" if lesion["status"] == "matched" else f", {lesion['status']}"
    return " ".join(words).strip().capitalize() + status
