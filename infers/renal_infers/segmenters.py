"""The segmenter of each modality. Each is imported only when it is used."""

from __future__ import annotations

from renal_core.weights import Weights
from renal_infers.segmenter import Segmenter


def segmenter_for(weights: Weights, *, device: str = "auto") -> Segmenter:
    match weights.model.modality:
        case "CT":
            from renal_infers.ct import CtSegmenter

            return CtSegmenter(weights, device=device)
        case "MR":
            from renal_infers.mr import MrSegmenter

            return MrSegmenter(weights, device=device)
        case "US":
            from renal_infers.ultrasound import UsSegmenter

            return UsSegmenter(weights, device=device)
        case _:
            from renal_infers.tiles import TileSegmenter

            return TileSegmenter(weights, device=device)
