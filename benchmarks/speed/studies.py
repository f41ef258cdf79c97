"""The commands that go through a whole study."""

from functools import partial

from benchmarks.speed import inputs
from benchmarks.speed.clients import MODEL, served
from benchmarks.speed.harness import Once
from benchmarks.speed.inputs import USUAL_CT, ct_title, named

_SLABS = "ct_kits_slabs/test"
_STEPS, _PATIENTS = 10, 4


def commands(run):
    yield run.row("Start, and print the help", "", command=["--help"])
    for title, scans, finals, coding in _studies(run):
        bare, given = inputs.study(run, scans), inputs.study(run, finals)
        labelled = inputs.study(run, scans, finals)
        with served(inputs.study(run, scans)) as client:
            yield run.row(
                "Segment a cohort",
                title,
                command=["cohort", bare, "-o", lambda: run.fresh() / "cohort.csv"],
                http=Once(partial(client.job, f"/batch/infer/{MODEL}")),
            )
        options = ["--labels", coding, "--workspace", run.fresh]
        anew = partial(inputs.study, run, scans)
        yield run.row(
            "Import labels", title, command=["import", given, "--studies", anew, *options]
        )
        yield run.row(
            "Export for nnU-Net",
            title,
            command=[
                "export", "--studies", labelled, *options,
                "-o", lambda: run.fresh() / "Dataset501_Kidneys",
            ],
        )  # fmt: skip
    for cases in run.sizes(2, 14):
        readers = (named(run.data / "kits_readers" / x, cases) for x in ("reader_1", "reader_2"))
        folders = [inputs.study(run, labels) for labels in readers]
        yield run.row(
            "Evaluate, with a report",
            f"{cases} pairs of KiTS masks",
            command=["evaluate", *folders, "--labels", "kits", "-o", run.fresh],
        )


def retraining(run):
    """From the labels to the gate's verdict."""
    steps = 1 if run.quick else _STEPS
    scans, finals = _slabs(run, _PATIENTS)
    anew = partial(inputs.study, run, scans, finals)
    with served(anew(), labels="kits", train_steps=steps) as client:
        yield run.row(
            "Retrain",
            f"{_PATIENTS} KiTS slabs, {steps} steps for each network",
            command=["train", "--studies", anew, "--labels", "kits", "--steps", steps],
            http=Once(partial(client.job, f"/train/{MODEL}")),
        )


def _slabs(run, count):
    return [named(run.data / _SLABS / part, count) for part in ("", "labels/final")]


def _studies(run):
    scans, finals = _slabs(run, 2 if run.quick else None)
    yield f"{len(scans)} KiTS slabs", scans, finals, "kits"
    if not run.quick:
        scans = inputs.copies(inputs.ct(run, USUAL_CT), 3)
        finals = [(name, inputs.ct_label(run, USUAL_CT)) for name, _ in scans]
        yield f"{len(scans)} scans of {ct_title(USUAL_CT)}", scans, finals, "renal"
