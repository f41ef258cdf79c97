"""What the live model found in a stored slide. All of it can be made again."""

import base64
import io
import json
import shutil
import threading
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from renal.learning.summaries import summary_of
from renal.slides.cases import open_slide
from renal.slides.pictures import Pictures
from renal.slides.result import SlideResult, doubt_map
from renal.store.datastore import Datastore
from renal.store.records import Scan
from renal_core.files import name_for, replacing
from renal_core.measurements import Figures
from renal_infers.segmenter import Segmenter
from renal_scoring.regions import DoubtMap

FORMAT_VERSION = 1

_THUMBNAIL_PX = 160
_placing = threading.Lock()


@dataclass(frozen=True)
class Draft:
    folder: Path

    def file(self, suffix: str) -> Path:
        return self.folder / f"draft.{suffix}"

    @cached_property
    def figures(self) -> Figures:
        return dict(json.loads(self.file("json").read_bytes()))

    @property
    def pictures(self) -> Pictures:
        return Pictures(**json.loads(self.file("pictures").read_bytes()))

    @property
    def doubt(self) -> DoubtMap:
        cells = np.load(self.file("npz"))["cells"]
        return doubt_map(cells, self.figures["size_px"], self.figures["um_per_px"])


def draft_of(store: Datastore, scan: Scan, segmenter: Segmenter) -> Draft:
    """The one that this model made of this file, or else a new one, which replaces any other."""
    drafts = store.workspace.folder("slides") / name_for(scan.id)
    state = FORMAT_VERSION, scan.fingerprint, store.scale.um_per_px, segmenter.version
    draft = Draft(drafts / name_for(json.dumps(state)))
    if draft.folder.exists():
        return draft
    with open_slide(store, scan) as slide:
        result = SlideResult(slide, segmenter)
    with store.workspace.scratch() as scratch:
        new = Draft(scratch / "new")
        result.save(new.folder, "draft")
        new.file("pictures").write_text(json.dumps(asdict(result.pictures)))
        np.savez_compressed(new.file("npz"), cells=result.doubt.cells)
        with _placing:  # Background scoring and a request may both have made it.
            if not draft.folder.exists():
                shutil.rmtree(drafts, ignore_errors=True)
                drafts.mkdir(exist_ok=True)
                new.folder.rename(draft.folder)
    return draft


def score_slide(
    store: Datastore, scan: Scan, segmenter: Segmenter, thumbnail: Path
) -> dict[str, Any]:
    """What the worklist keeps of a slide."""
    draft = draft_of(store, scan, segmenter)
    overview = Image.open(io.BytesIO(base64.b64decode(draft.pictures.overview.partition(",")[2])))
    with replacing(thumbnail) as partial:
        ImageOps.pad(overview, (_THUMBNAIL_PX,) * 2, color="white").save(partial, "JPEG")
    figures = draft.figures
    return {
        "uncertainty": figures["uncertainty"],
        "regions": figures["doubtful_regions"],
        "summary": summary_of(figures, "SM"),
    }
