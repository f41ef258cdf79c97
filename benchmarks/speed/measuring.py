"""Measuring one label, reporting on it, and saving it."""

from functools import partial

import renal
from benchmarks.speed import inputs
from benchmarks.speed.clients import browser_page, served, upload, visit
from benchmarks.speed.inputs import SMALL_CT, USUAL_CT, ct_title
from renal.label_input import read_case
from renal_core.measurements.ct import measure_ct

_MASKS = {
    "case_00010": "A usual KiTS mask, 3 mm slices",
    "case_00135": "A KiTS mask with a ragged 520 mL tumour, 0.5 mm slices",
}


def labels(run):
    sizes = run.sizes(SMALL_CT, USUAL_CT)
    scans = {f"ct{n}": inputs.ct(run, n) for n in sizes}
    finals = {f"ct{n}": inputs.ct_label(run, n) for n in sizes}
    with served(inputs.study(run, scans.items())) as client, browser_page() as page:
        yield from _masks(run, client)
        for slices, (image, label) in zip(sizes, finals.items(), strict=True):
            title, scan = f"{ct_title(slices)}, with its scan", scans[image]
            yield run.row("Save a label", title, http=partial(client.save, image, label))
            yield run.row(
                "Measure",
                title,
                python=partial(renal.measure, label, image=scan),
                command=["measure", label, "--image", scan, "--json"],
                http=partial(client.post, f"/infer/measure?image={image}"),
            )
            yield run.row(
                "Report",
                title,
                command=["report", label, "--image", scan, "-o", run.fresh],
                http=partial(client.get, f"/report?image={image}"),
                browser=partial(visit, page, client.url(f"/report?image={image}")),
            )
            yield run.row("Mesh", title, http=partial(client.get, f"/report/mesh?image={image}"))


def _masks(run, client):
    for name, title in run.sizes(*_MASKS.items()):
        path = run.data / "kits_masks" / f"{name}.nii.gz"
        label = read_case(path, coding="kits").label
        yield run.row("Measure, in memory", title, python=partial(measure_ct, label))
        yield run.row(
            "Find the sides, and measure",
            title,
            python=partial(renal.measure, path, labels="kits"),
            command=["measure", path, "--labels", "kits", "--json"],
            http=partial(client.post, "/infer/measure", upload("label", path), labels="kits"),
        )
