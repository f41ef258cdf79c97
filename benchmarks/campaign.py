"""A simulated annotation campaign on the KiTS slabs: which order of cases teaches fastest?

A starting model learns from BTCV and a few slabs. The other train patients are the pool. Each
round, a strategy picks cases by the current model, their true labels are revealed, and the
starting model is fine-tuned on all labels so far for a fixed number of steps. It is scored on the
test and validation patients. It needs a GPU, which the runs share.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.uncertainty import mean_entropy
from renal_core.agreement.overlap import dice
from renal_core.formats import nifti
from renal_core.labels import Ct
from renal_core.models import CT_KIDNEY_TUMOR as MODEL
from renal_core.torch_network import Network
from renal_core.weights import Weights
from renal_infers.ct import CtSegmenter
from renal_scoring.strategies import choose
from renal_scoring.uncertainty import uncertainty
from renal_scoring.variety import features
from renal_trainers.cases import prepare
from renal_trainers.ct import public
from renal_trainers.ct.patches import CtPatches
from renal_trainers.loop import Schedule, train
from renal_trainers.public import is_validation, patient

ORDERS = ("varied", "uncertainty", "entropy", "shuffle")
LABELS = (12, 24, 48)
START_SLABS = 8
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def slabs(paths):
    return [
        public.from_kits(nifti.read(p), nifti.read(p.parent / "labels/final" / p.name))
        for p in paths
    ]


def split(data):
    """The paths of the starting, pool and judging slabs; no patient is in two."""
    train_paths = sorted((data / "ct_kits_slabs/train").glob("*.nii.gz"))
    judged = [p for p in train_paths if is_validation(p)]
    rest = [p for p in train_paths if p not in judged]
    start = {patient(p) for p in rest[:START_SLABS]}
    return (
        [p for p in rest if patient(p) in start],
        [p for p in rest if patient(p) not in start],
        judged + sorted((data / "ct_kits_slabs/test").glob("*.nii.gz")),
    )


def fit(stage, cases, arrays, schedule, seed):
    torch.manual_seed(seed)
    network = Network(stage.architecture)
    if arrays:
        network.load_arrays(arrays)
    source = CtPatches(cases, MODEL, stage, DEVICE, np.random.default_rng(seed))
    train(network, source, schedule, checkpoint=None, report=lambda _: None)
    return network.arrays()


def starting_stage(data, stage, steps):
    examples = slabs(split(data)[0]) + list(public.btcv_examples(data))
    patch = (6, 64, 64) if stage.name == "finder" else (6, 96, 96)
    schedule = Schedule(batch=16, patch=patch, learning_rate=3e-3, steps=steps)
    return fit(stage, [prepare(e, MODEL, stage) for e in examples], None, schedule, 0)


def tumor_dice(segmenter, examples):
    pairs = ((segmenter(e.scan).label.array, e.label.array) for e in examples)
    return float(np.mean([dice(ours == Ct.tumor, true == Ct.tumor) for ours, true in pairs]))


def campaign(data, start, order, seed, steps):
    """Mean tumour Dice after each round. Each seed sees its own nine tenths of the pool."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(seed)
    first, pool, judged = split(data)
    pool = [pool[i] for i in rng.permutation(len(pool))[: len(pool) * 9 // 10]]
    first, pool, judged = slabs(first), slabs(pool), slabs(judged)
    segmenter, chosen = CtSegmenter(Weights(MODEL, start, {}, "")), []
    curve = [tumor_dice(segmenter, judged)]
    for total in LABELS:
        drafts = [segmenter(example.scan) for example in pool]
        doubt = np.array([(mean_entropy if order == "entropy" else uncertainty)(d) for d in drafts])
        kinds = np.array([features(draft) for draft in drafts])
        left = [i for i in range(len(pool)) if i not in chosen]
        picks = choose(
            "uncertainty" if order == "entropy" else order, total - len(chosen),
            uncertainty=doubt[left], features=kinds[left], known=kinds[chosen], rng=rng,
        )  # fmt: skip
        chosen += [left[pick] for pick in picks]
        cases = [prepare(e, MODEL, MODEL.segmenter) for e in first + [pool[i] for i in chosen]]
        schedule = Schedule(batch=12, patch=(4, 96, 96), learning_rate=2e-3, steps=steps)
        tuned = fit(MODEL.segmenter, cases, start["segmenter"], schedule, seed)
        segmenter = CtSegmenter(Weights(MODEL, start | {"segmenter": tuned}, {}, ""))
        curve.append(tumor_dice(segmenter, judged))
        print(order, seed, total, f"{curve[-1]:.3f}", flush=True)
    return curve


def plot(curves, path):
    """The mean over seeds, with its 95 % interval."""
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes, labels = figure.subplots(), np.array([0, *LABELS])
    for number, (order, runs) in enumerate(curves.items()):
        mean, half = np.mean(runs, axis=0), stats.sem(runs) * stats.t.ppf(0.975, len(runs) - 1)
        axes.errorbar(labels + 0.5 * number - 0.75, mean, half, marker="o", capsize=2, label=order)
        print(f"{order:12}", *(f"{m:.2f} ± {h:.2f} " for m, h in zip(mean, half, strict=True)))
    axes.set(xlabel="Slabs labelled", ylabel="Mean tumour Dice", xticks=labels)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="the picture to write")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--start-steps", type=int, default=500)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--workers", type=int, default=12)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as workers:
        starts = {
            stage.name: workers.submit(starting_stage, options.data, stage, options.start_steps)
            for stage in MODEL.stages
        }
        start = {name: future.result() for name, future in starts.items()}
        runs = {
            (order, seed): workers.submit(campaign, options.data, start, order, seed, options.steps)
            for order, seed in product(ORDERS, range(options.seeds))
        }
        curves = {o: [runs[o, seed].result() for seed in range(options.seeds)] for o in ORDERS}
    plot(curves, options.out)


if __name__ == "__main__":
    main()
