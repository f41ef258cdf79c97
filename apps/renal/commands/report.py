"""``renal report``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from renal import terminal
from renal.commands import options
from renal_core.measurements import DEFAULT_MARGIN_MM

if TYPE_CHECKING:
    from renal.label_input import Case
    from renal.visits import Visit


def report(
    visits: Annotated[
        list[Path],
        typer.Argument(help="A label file, or one of each visit of a patient.", show_default=False),
    ],
    image: Annotated[
        Path | None, typer.Option(help="The (latest) label's scan, to draw it on.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder, or an .html file. Else beside the label."),
    ] = None,
    labels: options.Coding = None,
    model: options.LabelModel = None,
    margin_mm: options.Margin = DEFAULT_MARGIN_MM,
    dates: options.Dates = None,
    age: options.LatestAge = None,
    height: options.Height = None,
    patients: options.Patients = None,
    date_order: options.DateOrder = None,
    author: Annotated[str | None, typer.Option(help="Who made the label.")] = None,
    stl: Annotated[
        bool, typer.Option("--stl", help="Also write a mesh of each structure.")
    ] = False,
    glb: Annotated[bool, typer.Option("--glb", help="Also write one coloured mesh.")] = False,
    markups: Annotated[
        bool, typer.Option("--markups", help="Also write the axes as lines for 3D Slicer.")
    ] = False,
) -> None:
    """Write a one-file HTML report of a label, and meshes or markups if asked."""
    from renal.label_input import name_of
    from renal.measuring import measure_case
    from renal.patients.lookup import entries_of
    from renal.patients.person import typed_person
    from renal.reports import mesh_files
    from renal.reports.case import case_report
    from renal.reports.markups import markups_json
    from renal.visit_files import read_visits, read_volume_case
    from renal_core.measurements.anatomy import anatomy_of

    entries, person = entries_of(visits, patients, date_order), typed_person(age, height)
    reading: dict[str, Any] = {"model": model, "coding": labels, "image": image}
    if len(visits) == 1:
        history: list[Visit] = []
        case = read_volume_case(visits[0], **reading)
        figures = measure_case(case, person | entries[0].person, margin_mm)
    else:
        history, case = read_visits(
            visits, entries, dates or (), person, margin_mm=margin_mm, **reading
        )
        figures = history[-1].figures
    label, name = case.path, name_of(case.path)
    page = output or label.parent
    if page.suffix.lower() not in (".html", ".htm"):
        page = page / f"{name}.html"
    facts = {"Label": label.name, "Made by": author or _maker(case)}
    _write(page, case_report(name, case.label, case.scan, figures, facts=facts, visits=history))
    anatomy = anatomy_of(case.label)
    if markups:
        _write(page.with_suffix(".mrk.json"), markups_json(anatomy))
    if kinds := ["stl"] * stl + ["glb"] * glb:
        meshes = mesh_files.structure_meshes(anatomy.label)
        for kind in kinds:
            for path in mesh_files.WRITERS[kind](meshes, page.parent, page.stem):
                terminal.print_written(path)


def _write(path: Path, text: str) -> None:
    from renal.reports.pages import write_text

    write_text(path, text)
    terminal.print_written(path)


def _maker(case: Case) -> str:
    if not case.noted:
        return "Not recorded"
    model = f"the model {case.noted['model']}, version {case.noted['model_version']}"
    if case.json_path.stat().st_mtime_ns < case.path.stat().st_mtime_ns:
        return f"Changed since it was made by {model}"
    return f"{model.replace('the', 'The', 1)}; no review is recorded"
