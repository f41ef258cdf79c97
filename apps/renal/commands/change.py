"""``renal change``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import tables, terminal
from renal.commands import options

if TYPE_CHECKING:
    from renal.visits import Visit
    from renal_core.measurements import Figures

_LESIONS_SHOWN = 20


def change(
    visits: Annotated[
        list[Path], typer.Argument(help="One patient's labels, one a visit.", show_default=False)
    ],
    dates: options.Dates = None,
    labels: options.Coding = None,
    model: options.LabelModel = None,
    age: options.LatestAge = None,
    height: options.Height = None,
    patients: options.Patients = None,
    date_order: options.DateOrder = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how the kidneys, the liver and each lesion changed from visit to visit."""
    from renal.patients.lookup import entries_of
    from renal.patients.person import typed_person
    from renal.visit_files import read_visits
    from renal.visits import changes_of
    from renal_core.measurements.ct import FORMAT_VERSION

    entries, person = entries_of(visits, patients, date_order), typed_person(age, height)
    measured, _ = read_visits(visits, entries, dates or (), person, model=model, coding=labels)
    changes = changes_of(measured)
    if as_json:
        listed = [{"date": str(visit.day), "measurements": visit.figures} for visit in measured]
        result = {"format_version": FORMAT_VERSION, "visits": listed, "changes": changes}
        print(json.dumps(result, indent=2))
    else:
        _print(measured, changes)


def _print(visits: list[Visit], changes: list[Figures]) -> None:
    terminal.print_rows(tables.visit_rows(visits))
    if text := tables.mayo_text(visits[-1].figures):
        terminal.out.print(f"{text}\n")
    is_cut = False
    for each in changes:
        rows = tables.change_rows(each, _LESIONS_SHOWN)
        terminal.print_rows(rows)
        if (more := len(each.get("lesions", ())) - _LESIONS_SHOWN) > 0:
            terminal.out.print(f"--json has {more} more lesions.")
        is_cut |= any(title.endswith("*") for title, *_ in rows.cells)
    if is_cut:
        terminal.print_warning("* A scan cuts it off, so this is not the true change.")
