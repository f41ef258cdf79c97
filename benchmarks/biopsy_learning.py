"""What short fine-tunings of pas_biopsy learn: borders of mouse tubules, and generated classes."""

from dataclasses import replace

import cv2
import numpy as np
import torch

from benchmarks.biopsy_accuracy import (
    MODEL,
    aidpath,
    count,
    f1,
    mouse_label,
    numbered,
    options,
    pairs,
    segmented,
)
from renal_core.agreement.overlap import dice
from renal_core.biopsy_phantom import biopsy_phantom
from renal_core.labels import IGNORED, Pas
from renal_core.resample import resample
from renal_core.structures import parted
from renal_core.torch_network import Network
from renal_core.weights import load_weights
from renal_infers.tiles import TileSegmenter
from renal_trainers.loop import train
from renal_trainers.pas import public
from renal_trainers.pas.cases import prepare_case
from renal_trainers.pas.recipe import RECIPE

MOUSE_CLASSES = frozenset({Pas.glomerulus, Pas.tubule, Pas.artery, Pas.interstitium})
LEAST_UM2, TOUCHING_UM = 120, 1.5


def tuned(weights, examples, steps):
    """A segmenter after the training that a site's labels get."""
    model, stage = weights.model, weights.model.segmenter
    torch.manual_seed(0)
    cases = [prepare_case(example, model, stage) for example in examples]
    source = RECIPE.site(cases, model, stage, torch.device("cpu"), np.random.default_rng(0))
    network = Network(stage.architecture)
    network.load_arrays(weights.stages[stage.name])
    schedule = replace(RECIPE.tuning[stage.name, "cpu"], steps=steps)
    train(network, source, schedule, checkpoint=None, report=lambda progress: None)
    notes = RECIPE.notes(source, weights.notes)
    return TileSegmenter(replace(weights, stages={stage.name: network.arrays()}, notes=notes))


def mouse_tubules(tile):
    """Numbered, each with its share of the borders that the source draws around them."""
    outside = (tile.label() != Pas.tubule).view(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5)
    return parted(nearest * (mouse_label(tile) == Pas.tubule))


def mouse_example(tile):
    label = mouse_label(tile)
    label[(label == Pas.tubule) & (mouse_tubules(tile) == 0)] = 0
    return public.example(tile.image(), label, tile.um_per_px, labelled=MOUSE_CLASSES)


def touching(tubules, um_per_px):
    side = 2 * round(TOUCHING_UM / um_per_px) + 1
    highest = cv2.dilate(tubules.astype(np.uint16), np.ones((side, side), np.uint8))
    meeting = (tubules > 0) & (highest != tubules)
    return np.union1d(tubules[meeting], highest[meeting])


def borders(weights, tiles, steps):
    totals, overlaps = np.zeros((2, 5), int), []
    for tile in tiles:
        segmenter = tuned(weights, [mouse_example(t) for t in tiles if t is not tile], steps)
        result = segmenter(mouse_example(tile).scan)
        (crop,) = result.crops
        plain = resample(crop.probability[Pas.tubule - 1], crop.lattice.inverse(crop.box))[0] > 0.5
        seen, least = tile.label() != IGNORED, LEAST_UM2 / tile.um_per_px**2
        truth = numbered(mouse_tubules(tile), least)
        close = touching(truth, tile.um_per_px)
        masks = Pas.tubule == result.label.array[..., 0].T, plain
        for total, mask in zip(totals, masks, strict=True):
            ours = numbered(mask & seen, least)
            found = pairs(ours, truth)[:, 1]
            total += len(found), count(ours), count(truth), np.isin(found, close).sum(), len(close)
        overlaps.append(dice(masks[0] & seen, truth > 0))
    print(f"Mouse tubules, each of {len(tiles)} tiles left out in turn, after {steps} steps:")
    for name, total in zip(("border output", "connected components"), totals, strict=True):
        print(f"  {name:21} F1 {f1(*total[:3])}; {total[3]} of {total[4]} touching ones found")
    print(f"  Mean Dice {np.mean(overlaps):.3f}", flush=True)


def simulation(weights, steps):
    examples = [public.example(*biopsy_phantom(700, 900, 100 + n)[:2], 1.0) for n in range(6)]
    segmenter = tuned(weights, examples, steps)
    colours, truth, _ = biopsy_phantom(1400, 2200, seed=200)
    label = segmented(segmenter, colours, 1.0)
    print(f"SIMULATION: another generated slide, after {steps} steps on generated tiles:")
    for kind in Pas:
        line = f"  {kind.name:21} Dice {dice(label == kind, truth == kind):.3f}"
        if kind not in (Pas.capsule, Pas.interstitium):
            ours, theirs = (numbered(each == kind, LEAST_UM2) for each in (label, truth))
            line += f", F1 {f1(len(pairs(ours, theirs)), count(ours), count(theirs))}"
        print(line, flush=True)


def memory(weights, tiles, steps):
    """Whether glomeruli are still found after training on tiles that only label tubules."""
    examples = [
        public.example(*public.training_pixels(t), t.um_per_px, labelled=frozenset({Pas.tubule}))
        for t in tiles["train"]
        if "tubule" in t.classes and t.stain == "PAS"
    ]
    print(f"After {steps} steps on {len(examples)} tiles in which only tubules are drawn:")
    aidpath(tuned(weights, examples, steps), [t for t in tiles["test"] if t.source == "aidpath"])


def main():
    parser = options(__doc__)
    parser.add_argument("part", choices=("borders", "simulation", "memory"))
    parser.add_argument("--steps", type=int, help="by default 240 for each mouse tile, or else 400")
    asked = parser.parse_args()
    weights = load_weights(MODEL, asked.weights)
    tiles = {split: public.tiles(asked.data, split) for split in ("train", "test")}
    if asked.part == "borders":
        mice = [tile for tile in tiles["test"] if tile.source == "aachen_mouse"]
        borders(weights, mice, asked.steps or 240)
    elif asked.part == "simulation":
        simulation(weights, asked.steps or 400)
    else:
        memory(weights, tiles, asked.steps or 400)


if __name__ == "__main__":
    main()
