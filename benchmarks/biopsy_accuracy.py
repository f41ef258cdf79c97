"""Accuracy of pas_biopsy on the public test tiles, or on the held-out train slides."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cc3d
import cv2
import numpy as np

from renal_core.agreement.overlap import Overlap, dice
from renal_core.labels import IGNORED, Pas
from renal_core.models import PAS_BIOPSY as MODEL
from renal_core.weights import load_weights, shipped_path
from renal_infers.tiles import TileSegmenter
from renal_trainers.pas import public

KINDS = (Pas.glomerulus, Pas.sclerotic_glomerulus)

#: The mouse tiles' coding: the tuft, a tubule's border, an arterial lumen, and veins.
MOUSE = {13: Pas.glomerulus, 15: Pas.tubule, 16: Pas.artery, 10: 0}


def segmented(segmenter, image, um_per_px):
    scan = public.example(image, image[..., 0], um_per_px).scan
    return segmenter(scan).label.array[..., 0].T


def assessing(weights, *kinds):
    """A segmenter that draws these classes, whether or not the weights have learned them."""
    return TileSegmenter(replace(weights, notes={"assessed": [kind.name for kind in kinds]}))


def numbered(label, least=0):
    return cc3d.dust(cc3d.connected_components(np.ascontiguousarray(label), 0, 4), least, 4)


def pairs(predicted, reference):
    """The numbers of the structures that overlap by more than half of their union."""
    shared = np.zeros((predicted.max() + 1, reference.max() + 1))
    np.add.at(shared, (predicted, reference), 1)
    union = shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared
    return np.argwhere((2 * shared > union)[1:, 1:]) + 1


def count(numbers):
    return np.count_nonzero(np.unique(numbers))


def f1(found, predicted, reference):
    score = 2 * found / max(predicted + reference, 1)
    return f"{score:.3f} ({found} of {reference} found, {predicted - found} false)"


def aidpath(segmenter, tiles):
    """Its masks hold sclerotic glomeruli too."""
    truth = np.stack([tile.label() == 1 for tile in tiles])
    for um_per_px in (1.0, 0.5):
        scale = tiles[0].um_per_px / um_per_px
        images = (cv2.resize(t.image(), None, None, scale, scale, cv2.INTER_CUBIC) for t in tiles)
        labels = np.stack([segmented(segmenter, image, um_per_px) for image in images])
        wanted = truth.repeat(scale, axis=1).repeat(scale, axis=2)
        drawn = np.isin(labels, KINDS)
        each = [dice(a, b) for a, b in zip(drawn, wanted, strict=True)]
        print(
            f"AIDPATH at {um_per_px} µm: Dice {dice(drawn, wanted):.3f} pooled; "
            f"{np.mean(each):.3f}, the mean of {np.round(each, 2)}; "
            f"normal alone {dice(labels == 1, wanted):.3f}"
        )


def he2024(segmenter, tiles):
    tally = Counter()
    for tile in tiles:
        labels = segmented(segmenter, tile.image(), tile.um_per_px), tile.label()
        ours, theirs = numbered(labels[0]), numbered(labels[1], 300 / tile.um_per_px**2)
        kinds = [
            dict(zip(n[n > 0], a[n > 0], strict=True))
            for n, a in zip((ours, theirs), labels, strict=True)
        ]
        tally.update(("drawn", kind) for kind in kinds[0].values())
        tally.update(("true", kind) for kind in kinds[1].values())
        tally.update((kinds[0][a], kinds[1][b]) for a, b in pairs(ours, theirs))
        tally.update(vars(Overlap.of(ours > 0, theirs > 0)))
        tally["mm2"] += ours.size * tile.um_per_px**2 / 1e6
    print(f"he2024, {len(tiles)} regions of {tally['mm2']:.0f} mm²:")
    overlap = Overlap(tally["predicted"], tally["reference"], tally["shared"])
    print(f"  Dice of either kind: {overlap.dice:.3f}")
    for name, kinds in (("either kind", KINDS), ("normal", KINDS[:1]), ("sclerotic", KINDS[1:])):
        found = sum(tally[a, b] for a in kinds for b in kinds)
        totals = (sum(tally[side, kind] for kind in kinds) for side in ("drawn", "true"))
        print(f"  F1, {name}: {f1(found, *totals)}")
    print(f"  Normal called sclerotic: {tally[2, 1]}; sclerotic called normal: {tally[1, 2]}")


def seams(segmenter, tile):
    """The same tissue at other places on the glass, against a first place."""
    image = tile.image()
    image = cv2.resize(image, None, None, tile.um_per_px, tile.um_per_px)
    labels = []
    for shift in (0, 384, 640, 333, 517):
        glass = np.pad(image, [(256 + shift, 256)] * 2 + [(0, 0)], constant_values=240)
        labels.append(segmented(segmenter, glass, 1.0)[shift:, shift:])
        found = count(numbered(labels[-1]))
        overlap = dice(labels[-1] > 0, labels[0] > 0)
        print(f"Moved by {shift} µm: {found} glomeruli, Dice {overlap:.4f}")


def mouse_label(tile):
    table = np.arange(256, dtype=np.uint8)
    table[list(MOUSE)] = list(MOUSE.values())
    return table[tile.label()]


def unreported(weights, mice, arteries, others):
    """How well the classes that the shipped weights learned only a little of would be drawn."""
    segmenter = assessing(weights, *KINDS, Pas.tubule, Pas.artery)

    def drawn(tile):
        return segmented(segmenter, tile.image(), tile.um_per_px)

    labels, truth = np.stack([drawn(t) for t in mice]), np.stack([mouse_label(t) for t in mice])
    seen = truth != IGNORED
    tubules = Overlap.of(labels[seen] == Pas.tubule, truth[seen] == Pas.tubule)
    print(
        f"Tubules in {len(mice)} mouse tiles, if drawn: Dice {tubules.dice:.3f}, "
        f"area {tubules.predicted / tubules.reference:.2f} of the true"
    )
    both = [(numbered(drawn(t) == Pas.artery), numbered(t.label(), 100)) for t in arteries]
    totals = np.sum([(len(pairs(a, b)), count(a), count(b)) for a, b in both], axis=0)
    print(f"Arteries in {len(arteries)} held-out tiles, if drawn: F1 {f1(*totals)}")
    many = sum(count(numbered(drawn(tile) == Pas.artery)) for tile in others)
    print(f"Arteries in {len(others)} AIDPATH tiles, if drawn: {many}")


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights", type=Path, default=shipped_path(MODEL))
    return parser


def main():
    parser = options(__doc__)
    parser.add_argument("--validation", action="store_true", help="the held-out train slides")
    asked = parser.parse_args()
    weights = load_weights(MODEL, asked.weights)
    held = [t for t in public.tiles(asked.data, "train") if t.slide in public.VALIDATION]
    test = public.tiles(asked.data, "test")

    def of(source, tiles=test):
        return [tile for tile in tiles if tile.source == source]

    he2024(TileSegmenter(weights), of("he2024", held if asked.validation else test))
    if not asked.validation:
        aidpath(TileSegmenter(weights), of("aidpath"))
        seams(TileSegmenter(weights), of("he2024")[0])
        arteries = [tile for tile in held if tile.classes == "artery"]
        unreported(weights, of("aachen_mouse"), arteries, of("aidpath"))


if __name__ == "__main__":
    main()
