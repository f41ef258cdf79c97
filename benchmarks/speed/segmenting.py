"""From a file to a written label and its measurements."""

from functools import partial
from itertools import count

import numpy as np

import renal
from benchmarks.speed import inputs
from benchmarks.speed.clients import MODEL, served
from benchmarks.speed.harness import MOST_RUNS, Once
from benchmarks.speed.inputs import LARGE_CT, SMALL_CT, USUAL_CT, ct_title, name_of
from renal_core.formats.volumes import read_volume

#: A slide's side in µm, and its cores.
SMALL_SLIDE, LARGE_SLIDE = (2000, 1), (10_000, 3)

_PAS = "pas_biopsy"


def ct(run):
    scans = {n: inputs.ct(run, n) for n in run.sizes(SMALL_CT, USUAL_CT, LARGE_CT)}
    with serving_copies(run, scans.values()) as client:
        for slices, path in scans.items():
            yield segment_row(run, client, f"NIfTI, {ct_title(slices)}", path, MODEL)
        for slices in run.sizes(SMALL_CT, LARGE_CT):
            click = _clicking(client, scans[slices])
            yield run.row("One click", ct_title(slices), http=click)
    series = {n: inputs.ct_dicom(run, n) for n in run.sizes(SMALL_CT, USUAL_CT)}
    scrap = [("scrap", inputs.scrap_ct(run))]
    for slices, path in series.items():
        with served(inputs.study(run, [("series", path), *scrap])) as client:
            (image,) = set(client.listed(2)) - {"scrap"}
            client.post(f"/infer/{MODEL}?image=scrap")
            # The server keeps a series that it has read, so only the first time counts.
            infer = Once(partial(client.post, f"/infer/{MODEL}?image={image}"))
            yield segment_row(run, client, f"DICOM, {ct_title(slices)}", path, MODEL, http=infer)


def mr(run):
    scans = {"CHAOS, axial": run.data / "mr_chaos_t2/test/chaos02.nii.gz"}
    if not run.quick:
        scans["Simulated, coronal, two kidneys of 4.5 L"] = inputs.polycystic_mr(run)
    with serving_copies(run, scans.values()) as client:
        for title, path in scans.items():
            shape = " × ".join(map(str, read_volume(path).shape))
            yield segment_row(run, client, f"{title}, {shape}", path, "mr_kidney_liver")


def slides(run):
    tile = inputs.tile(run)
    made = {size: inputs.slide(run, *size) for size in run.sizes(SMALL_SLIDE, LARGE_SLIDE)}
    with serving_copies(run, [tile, *made.values()], model=_PAS) as client:
        shape = " × ".join(map(str, read_volume(tile).shape[:2]))
        yield segment_row(run, client, f"Tile, {shape} at 1 µm", tile, _PAS, um_per_px=1)
        for size, path in made.items():
            address = f"/infer/wsi/{_PAS}?image={name_of(path)}-0"
            yield segment_row(
                run, client, slide_title(*size), path, _PAS, job="Segment a slide",
                http=partial(client.send, "POST", address),
            )  # fmt: skip


def slide_title(side_um, cores):
    area_mm2 = np.count_nonzero(inputs.tissue_mask(side_um, cores)) / 1e6
    side = f"{side_um / inputs.UM_PER_PX:,.0f}"
    return f"{side} × {side} at {inputs.UM_PER_PX} µm, with {area_mm2:.1f} mm² of tissue"


def serving_copies(run, paths, **settings):
    """Enough of each for every request to find one that the server has not read."""
    scans = [copy for path in paths for copy in inputs.copies(path, MOST_RUNS + 1)]
    return served(inputs.study(run, scans), **settings)


def segment_row(run, client, title, path, model, *, job="Segment", http=None, **scale):
    unread = (f"/infer/{model}?image={name_of(path)}-{number}" for number in count())
    options = [f"--{name.replace('_', '-')}={value}" for name, value in scale.items()]
    return run.row(
        job,
        title,
        python=lambda: renal.segment(path, model=model, **scale).save(run.fresh(), "label"),
        command=["segment", path, "-o", run.fresh, "--model", model, *options],
        http=http or (lambda: client.post(next(unread), **scale)),
    )


def _clicking(client, path):
    """In the largest lesion of a scan that is open, and each time in another place."""
    query = f"?image={name_of(path)}-0"
    figures = client.post(f"/infer/{MODEL}{query}&output=json").json()
    target = [*figures["lesions"], figures["kidneys"]["left"]][0]
    centre = read_volume(path).to_indices(np.array(target["centre_ras_mm"]))
    places = ([np.add(centre, (step, 0, 0)).tolist()] for step in count())
    return lambda: client.post(
        f"/infer/{MODEL}_clicks{query}", background=next(places), result_extension=".nrrd"
    )
