"""Renal beside other tools, each in a process of its own."""

import time
import traceback

import numpy as np

import renal
from benchmarks.speed import inputs, pipelines
from benchmarks.speed.harness import FAILED, alone, timed
from benchmarks.speed.inputs import SMALL_CT, USUAL_CT, ct_title
from benchmarks.speed.segmenting import LARGE_SLIDE, SMALL_SLIDE, slide_title
from renal_core.formats.volumes import read_volume

#: Each with the slices that it is given. On the usual number, the last needs over 24 GB.
_CT_PEERS = {
    "Koukoutegos et al. (2024), at 1.5 mm": (pipelines.koukoutegos, USUAL_CT),
    "nnU-Net v2, as TotalSegmentator at 3 mm": (pipelines.total_segmentator, USUAL_CT),
    f"MONAI Label's radiology app, on {SMALL_CT} slices": (pipelines.radiology_app, SMALL_CT),
}
_HEADLINE_RUNS = 7

#: nnU-Net's window on slides, in pixels of 1 µm, and the widths that its planner gives it.
_WINDOW, _WIDTHS = 512, (32, 64, 128, 256, 512, 512, 512, 512)


def ct(run):
    scrap = inputs.scrap_ct(run)

    def scan_of(slices):
        return scrap if run.quick else inputs.ct(run, slices)

    device, ours, network, reading = alone(_renal_on_ct, scan_of(USUAL_CT), run.fresh())
    title = "A scrap" if run.quick else ct_title(USUAL_CT)
    column, totals = f"{title}, on {device.upper()}", []
    yield {column: "Renal, with its measurements", "Whole pipeline": ours, "Network": network}
    for name, (pipeline, slices) in _CT_PEERS.items():
        try:
            given = scan_of(slices)
            warm_up = None if run.quick else given if device == "cuda" else scrap
            whole, share = alone(_peer_on_ct, pipeline, device, warm_up, given, run.fresh())
        except Exception:
            traceback.print_exc()
            yield {column: name, "Whole pipeline": FAILED}
        else:
            totals.append(whole)
            slower = f"{whole / ours:.1f}×"
            yield {column: name, "Whole pipeline": whole, "Network": share, "Slower by": slower}
    floor = reading + network
    yield (
        f"The floor is {floor:.2f} s: {reading:.2f} s to read the file, and {network:.2f} s in our "
        f"networks. Renal takes {ours / floor:.2f}× the floor (target: at most 2×)."
    )
    if len(totals) == len(_CT_PEERS):
        yield f"It is {min(totals) / ours:.1f}× faster than the fastest peer (target: 20×)."


def slides(run):
    size = run.sizes(SMALL_SLIDE, LARGE_SLIDE)[-1]
    path = inputs.slide(run, *size)
    row = run.row("Segment a slide", slide_title(*size), command=["segment", path, "-o", run.fresh])
    yield row
    windows = np.count_nonzero(inputs.tissue_mask(*size)[:: _WINDOW // 2, :: _WINDOW // 2])
    peer = windows * alone(_nnunet_on_a_window, 1 if run.quick else 5)
    yield (
        f"One fold of a 2D nnU-Net needs {peer:.0f} s for its {windows} windows on that tissue, "
        f"{peer / row['Command']:.0f} times as long. That is its network alone, from a sample."
    )


def metrics(run):
    slices = run.sizes(20, USUAL_CT)[-1]
    ours, theirs = alone(_metrics, inputs.ct_label(run, slices))
    for name in theirs:
        yield {ct_title(slices): name, "Renal": ours[name], "MONAI": theirs[name]}


def _renal_on_ct(path, output):
    """The device, and seconds in all, in the networks and for reading alone."""
    from renal_infers import runtime

    load, calls, shares = runtime.load_network, [], []

    def load_timed(*arguments):
        network = load(*arguments)

        def call(*given):
            start = time.perf_counter()
            result = network(*given)
            calls.append(time.perf_counter() - start)
            return result

        return call

    def segment():
        calls.clear()
        renal.segment(path).save(output, "label")
        shares.append(sum(calls))

    runtime.load_network = load_timed
    segment()
    assert calls, "the networks were not timed"
    whole = timed(segment, _HEADLINE_RUNS, np.inf)
    reading = timed(lambda: read_volume(path), _HEADLINE_RUNS, np.inf)
    return runtime.resolve_device("auto"), whole, float(np.median(shares[1:])), reading


def _peer_on_ct(pipeline, device, warm_up, path, folder):
    """Seconds in all, and in the network."""
    folder.mkdir()
    network, segment = pipeline(device, folder)
    calls = pipelines.watch(network)
    if warm_up:
        segment(warm_up)
    calls.clear()
    written = []
    whole = timed(lambda: written.append(segment(path)), 1)
    assert read_volume(written[0]).same_grid(read_volume(path)), "the label is on another grid"
    return whole, sum(calls)


def _nnunet_on_a_window(runs):
    import torch
    from monai.networks.nets import DynUNet

    strides = [1] + [2] * (len(_WIDTHS) - 1)
    network = DynUNet(2, 3, 9, [3] * len(_WIDTHS), strides, strides[1:], _WIDTHS).eval()
    window = torch.rand(1, 3, _WINDOW, _WINDOW)
    with torch.inference_mode():
        return timed(lambda: network(window), runs, np.inf)


def _metrics(path):
    """Of a label against itself, moved by two pixels and a slice."""
    import torch
    from monai import metrics

    from renal.evaluation.case import REGIONS, region_scores

    reference, region = read_volume(path), REGIONS["kidney_and_masses"]
    predicted = reference.with_array(np.roll(reference.array, (2, 1), axis=(0, 2)))
    pair = [torch.from_numpy(label.array[None, None] > 0) for label in (predicted, reference)]
    options = {"include_background": True, "spacing": predicted.spacing_mm.tolist()}
    functions = {
        "dice": lambda: metrics.compute_dice(*pair),
        "mean_surface_distance_mm": lambda: metrics.compute_average_surface_distance(
            *pair, symmetric=True, **options
        ),
        "hausdorff95_mm": lambda: metrics.compute_hausdorff_distance(
            *pair, percentile=95, **options
        ),
        "surface_dice": lambda: metrics.compute_surface_dice(
            *pair, [region[2]], use_subvoxels=True, **options
        ),
    }
    ours, theirs = {}, {}
    ours["seconds"] = timed(lambda: ours.update(region_scores(predicted, reference, *region)))
    theirs["seconds"] = timed(lambda: theirs.update({k: f().item() for k, f in functions.items()}))
    return ours, theirs
