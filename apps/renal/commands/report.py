"""``renal report``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from renal import terminal
from renal.commands import options
from renal.commands.measure import Margin
from renal_core.measurements import DEFAULT_MARGIN_MM


def report(
    label: Annotated[Path, typer.Argument(help="A label file.", show_default=False)],
    image: Annotated[Path | None, typer.Option(help="The label's scan, to draw it on.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder, or an .html file. Else beside the label."),
    ] = None,
    labels: options.Coding = None,
    margin_mm: Margin = DEFAULT_MARGIN_MM,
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
    from renal.label_input import read_label_and_scan
    from renal.reports import mesh_files
    from renal.reports.case import case_report
    from renal.reports.markups import markups_json
    from renal_core.formats.volumes import split_name
    from renal_core.measurements.anatomy import anatomy_of

    volume, scan = read_label_and_scan(label, labels, image)
    name = split_name(label.name)[0]
    page = output or label.parent
    if page.suffix.lower() not in (".html", ".htm"):
        page = page / f"{name}.html"
    facts = {"Label": label.name, "Made by": author or _maker(label, name)}
    _write(page, case_report(name, volume, scan, facts=facts, margin_mm=margin_mm))
    anatomy = anatomy_of(volume)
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


def _maker(label: Path, name: str) -> str:
    """From the JSON that ``renal segment`` wrote beside the label."""
    path = label.with_name(f"{name}.json")
    try:
        figures = json.loads(path.read_bytes())
        model = f"the model {figures['model']}, version {figures['model_version']}"
    except (OSError, ValueError, KeyError, TypeError):
        return "Not recorded"
    if path.stat().st_mtime_ns < label.stat().st_mtime_ns:
        return f"Changed since it was made by {model}"
    return f"{model.replace('the', 'The', 1)}; no review is recorded"
