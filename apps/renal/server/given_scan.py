"""The scan that an inference request means: stored, in a session, or uploaded with it."""

import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Form, Request, UploadFile

from renal import api
from renal.patients.person import dicom_person
from renal.scans import NO_SCALE, Scale, identified, likely_modality, scaled
from renal.server.inputs import AUTO, Annotator, CaseParams, Scratch, TheSite, parse, save_upload
from renal.server.site import Site
from renal.store.records import Scan
from renal_core.errors import RenalError, naming
from renal_core.formats.volumes import only_source
from renal_core.measurements.mayo import Person
from renal_core.own_models import AnyModel, any_model
from renal_core.volume import Volume
from renal_infers.segmenter import Drafter


@dataclass(frozen=True)
class GivenScan:
    site: Site
    key: Hashable
    """The same for one user's requests about one scan."""
    model: AnyModel | None
    """None leaves it to the modality."""
    asked: CaseParams
    load: Callable[[], tuple[Volume, Person]]
    stored: Scan | None = None

    def read(self) -> Volume:
        return self.load()[0]

    def segmenter(self) -> Drafter:
        if self.model:
            return self.site.drafter(self.model)
        if self.stored:
            return self.site.segmenter_of(self.stored)
        return self.site.drafter(self.site.drafting(self.read().modality))

    def draft(self, segmenter: Drafter) -> api.Result:
        """The one that scoring left, or else a new one."""
        as_stored = self.stored and self.asked.scale == NO_SCALE
        if self.stored and as_stored and (ready := self.site.drafts.stored(self.stored, segmenter)):
            return self.personal(ready)
        return self.personal(api.result_of(segmenter(self.read()), segmenter))

    def personal(self, result: api.Result) -> api.Result:
        known = self.site.person(self.stored) if self.stored else self.load()[1]
        return result.of(self.asked.person | known)


def _given(
    site: TheSite,
    user: Annotator,
    scratch: Scratch,
    request: Request,
    image: str = "",
    session_id: str = "",
    file: UploadFile | None = None,
    params: Annotated[str, Form()] = "",
) -> GivenScan:
    name, asked = request.path_params.get("model", AUTO), parse(CaseParams, params)
    model = None if name == AUTO else any_model(name)
    if session_id:
        path = site.sessions.get(session_id, owner=user.name).image
        load = _loader(site, path, model, asked.scale, "the session's scan")
        return GivenScan(site, session_id, model, asked, load)
    if file:
        load = _loader(site, save_upload(file, scratch), model, asked.scale, file.filename)
        return GivenScan(site, uuid.uuid4(), model, asked, load)
    if not image:
        raise RenalError("give an image id, a session_id or a file")
    scan = site.store.scan(image)
    site.worklist.renew(scan)
    load = cache(lambda: (scaled(site.store.read_scan(scan), asked.scale), Person()))
    return GivenScan(site, (user.name, scan.id, scan.fingerprint), model, asked, load, scan)


def _loader(
    site: Site, path: Path, model: AnyModel | None, scale: Scale, name: str | None
) -> Callable[[], tuple[Volume, Person]]:
    @cache
    @naming(name)
    def load() -> tuple[Volume, Person]:
        source = only_source(path)
        scan = source.read()
        usual = site.settings.model and any_model(site.settings.model)
        fitting = usual if usual and likely_modality(scan, usual) == usual.modality else None
        scan = identified(scan, model or fitting, scale)
        return scaled(scan, site.store.scale), dicom_person(source.header or {})

    return load


TheScan = Annotated[GivenScan, Depends(_given)]
