"""The scan that an inference request means: stored, in a session, or uploaded with it."""

import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated

from fastapi import Depends, UploadFile

from renal import api
from renal.server.inputs import Annotator, Scratch, TheSite, save_upload
from renal.server.site import Site
from renal.store.records import Scan
from renal_core.errors import RenalError
from renal_core.formats.volumes import read_volume
from renal_core.volume import Volume
from renal_infers.segmenter import Segmenter


@dataclass(frozen=True)
class GivenScan:
    site: Site
    key: Hashable
    """The same for one user's requests about one scan."""
    read: Callable[[], Volume]
    stored: Scan | None = None

    def draft(self, segmenter: Segmenter) -> api.Result:
        """The one that scoring left, or else a new one."""
        if self.stored and (ready := self.site.drafts.stored(self.stored, segmenter)):
            return ready
        return api.result_of(segmenter(self.read()), segmenter)


def _given(
    site: TheSite,
    user: Annotator,
    scratch: Scratch,
    image: str = "",
    session_id: str = "",
    file: UploadFile | None = None,
) -> GivenScan:
    if session_id:
        path = site.sessions.get(session_id, owner=user.name).image
        return GivenScan(site, session_id, cache(partial(read_volume, path)))
    if file:
        return GivenScan(
            site, uuid.uuid4(), cache(partial(read_volume, save_upload(file, scratch)))
        )
    if not image:
        raise RenalError("give an image id, a session_id or a file")
    scan = site.store.scan(image)
    site.worklist.renew(scan)
    key = user.name, scan.id, scan.fingerprint
    return GivenScan(site, key, cache(partial(site.store.read_scan, scan)), scan)


TheScan = Annotated[GivenScan, Depends(_given)]
