"""The next slide, or the next region of one, as QuPath's plugin asks for them."""

import threading
from typing import Annotated, Any

from pydantic import BaseModel, Field

from renal.server.guard import LOCAL_USER, User
from renal.server.site import Site
from renal.slides import places
from renal.store.records import Scan
from renal_core.errors import ConflictError, NotFoundError
from renal_core.formats.volumes import PICTURE_SUFFIXES
from renal_core.models import PAS_BIOPSY

Side = Annotated[int, Field(ge=1, lt=10_000_000)]

_PATCH_PX = (1024, 1024)
_MOST_RANKED = 100_000
_handing_out = threading.Lock()


class QuPathAsks(BaseModel):
    image: str = ""
    """The open slide, if a region of it is wanted."""
    patch_size: tuple[Side, Side] | None = None
    image_size: tuple[int, int] = (0, 0)


def next_sample(
    site: Site, user: User, strategy: str, holder: str, asked: QuPathAsks
) -> dict[str, Any]:
    """The plugin cannot take an empty reply, so it is told that nothing is left by a refusal."""
    if asked.image:
        scan = site.store.scan(asked.image)
        return {"id": scan.id} | _next_region(
            site, scan, strategy, asked.patch_size or _PATCH_PX, asked.image_size
        )
    # It opens the path if that exists on its own machine, and else downloads the file of that name.
    local = user is LOCAL_USER
    with _handing_out:
        scan = _next_file(site, strategy, local=local)
        site.worklist.hold(scan, holder)
    path = site.store.scan_path(scan)
    place = {"id": scan.id, "path": str(path) if local and path.name == scan.name else scan.name}
    return scan.info | site.worklist.score(scan) | place


def _next_file(site: Site, strategy: str, *, local: bool) -> Scan:
    """Tiles are downloaded as NIfTI, which QuPath does not open, so it gets only a folder's own."""
    store, kinds = site.store, [PAS_BIOPSY.modality, None]
    for scan in map(store.scan, site.worklist.ranked(strategy, _MOST_RANKED, kinds)):
        is_picture = scan.modality and scan.name.lower().endswith(PICTURE_SUFFIXES)
        if (local and is_picture) or store.is_slide(scan):
            return scan
    raise NotFoundError("no slide is waiting")


def _next_region(
    site: Site, scan: Scan, strategy: str, size: tuple[int, int], slide_size: tuple[int, int]
) -> dict[str, Any]:
    from renal.slides.stored import draft_of

    with site.scans_at_once:
        draft = draft_of(site.store, scan, site.segmenter(PAS_BIOPSY.name))
    own = draft.figures["size_px"]
    if any(slide_size) and list(slide_size) != own:
        raise ConflictError(
            f"the server's slide of that name has {own[0]}×{own[1]} px, and yours "
            f"{slide_size[0]}×{slide_size[1]}"
        )
    doubt = draft.doubt.shuffled() if strategy == "shuffle" else draft.doubt
    site.worklist.renew(scan)
    with _handing_out:
        for proposal in doubt.propose(size, 1, places.taken(site.store, scan)):
            places.hold(site.store, scan, proposal.region, 60 * site.settings.lease_minutes)
            return {"bbox": proposal.region}
    raise NotFoundError("no region of that size is left in this slide's tissue")
