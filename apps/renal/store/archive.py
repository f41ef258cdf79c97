"""A DICOMweb archive. A label goes there as a SEG and a report; nothing there is ever deleted."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from renal.measuring import measure_label
from renal.patients.person import dicom_person
from renal.store.archive_index import ArchiveIndex
from renal.store.catalog import Catalog, Facts
from renal.store.dicomweb import DicomWeb, series_path
from renal.store.records import FINAL, Label, Listing, Scan, dicom_scan
from renal.store.scan_cache import ScanCache
from renal.store.workspace import Workspace
from renal_core.errors import LabelError, NotFoundError, RenalError, UnreadableError
from renal_core.formats.dicom_origin import Origin
from renal_core.formats.label_files import read_label
from renal_core.formats.provenance import Provenance
from renal_core.formats.volumes import Source, dicom_sources, read_volume
from renal_core.labels import FLAT, labelled_as
from renal_core.volume import Volume

_MAX_PHASES = 999


class Archive:
    """A scan's id is its SeriesInstanceUID. Further phases in that series add _2, _3 and so on.

    Phases are found when the series is first retrieved, since a search does not show them.
    Each picture or clip of an ultrasound series counts as a phase.
    """

    remote = True

    def __init__(self, web: DicomWeb, workspace: Workspace, cache_bytes: float) -> None:
        self.web = web
        self.url, self.auth = web.url, web.auth
        self._workspace = workspace
        self._index = ArchiveIndex(web, workspace)
        #: For each series read: a frame of each phase. For those with several: the later's files.
        self._anchors, self._phases = Catalog(workspace, "anchors"), Catalog(workspace, "phases")
        self._cache = ScanCache(workspace, cache_bytes, self._retrieve)
        self._listed: object = None

    def poll(self) -> Listing | None:
        self._index.refresh()
        state = self._index.series.state(), self._phases.state()
        if state == self._listed:
            return None
        listing = _listing(self._index.series.everything(), self._phases.everything())
        self._listed = state
        return listing

    def sweep(self) -> None:
        """An archive keeps an instance whole, or not at all."""

    def scan_path(self, scan: Scan) -> Path:
        return self._cache.path(scan)

    def origin(self, scan: Scan) -> Origin:
        return self._cache.origin(scan)

    def add_scan(self, scan_id: str, file: Path) -> None:
        raise RenalError("scans come from the archive: send the DICOM series there")

    def remove_scan(self, scan: Scan) -> None:
        raise RenalError("scans are never deleted from the archive here: use its own tools")

    def fetch_label(self, scan: Scan, label: Label, image: Volume) -> Volume:
        series, instance = str(label.reference).split("/")
        facts = self._index.series.get(series)
        if not facts:
            raise NotFoundError("the SEG has left the archive")
        source = next(x.get("source") for x in facts["labels"] if x["instance"] == instance)
        uid = _split(scan.id)[0]
        if source and _scan_id(uid, _phase_of(source, self._phases.get(uid))) != scan.id:
            raise LabelError("the SEG belongs to another phase of the series")
        with self._workspace.scratch() as folder:
            path = f"{series_path(facts['study'], series)}/instances/{instance}"
            return read_label(self.web.retrieve(path, folder)[0], scan=image, series_uid=uid)

    def publishes(self, scan: Scan, tag: str) -> bool:
        """A SEG needs a place in the patient, which pictures lack."""
        return tag == FINAL and scan.modality not in FLAT

    def publish(self, scan: Scan, label: Label, file: Path) -> str:
        made, study = _provenance(label), self._facts(scan)["study"]
        seg, report = ((made.uid(k, "series"), made.uid(k, "instance")) for k in ("SEG", "SR"))
        held = [self.web.holds(study, *uids) for uids in (seg, report)]
        if not all(held):
            from renal_core.formats.sr_writer import label_documents

            volume, origin = read_volume(file), self.origin(scan)
            volume = replace(volume, modality=labelled_as(volume.modality))
            figures = measure_label(volume, person=dicom_person(origin.attributes))
            documents = label_documents(volume, figures, origin, made)
            for document, is_held in zip(documents, held, strict=True):
                if not is_held:
                    self.web.store(document)
        return "/".join(seg)

    def retract(self, scan: Scan, label: Label) -> None:
        from renal_core.formats.sr_writer import withdrawal

        series, instance = str(label.reference).split("/")
        made = Provenance(instance, label.author, label.time)
        uids = made.uid("KO", "series"), made.uid("KO", "instance")
        if not self.web.holds(self._facts(scan)["study"], *uids):
            self.web.store(withdrawal(self.origin(scan), series, instance, made))

    def _facts(self, scan: Scan) -> Facts:
        if not (facts := self._index.series.get(_split(scan.id)[0])):
            raise NotFoundError(f"the series of {scan.id} has left the archive")
        return facts

    def _retrieve(self, scan: Scan, folder: Path) -> Source:
        uid, phase = _split(scan.id)
        path = series_path(self._facts(scan)["study"], uid)
        if scan.modality == "US":
            return self._retrieve_picture(uid, phase, path, folder)
        found, damaged = dicom_sources(self.web.retrieve(path, folder), folder)
        if damaged:
            raise damaged[0]
        found = self._in_lasting_order(uid, found)
        if phase > len(found):
            raise UnreadableError("the series holds no such stack of parallel slices")
        return found[phase - 1]

    def _retrieve_picture(self, uid: str, phase: int, path: str, folder: Path) -> Source:
        """Each keeps its number for good, and once it has one, only its own file is fetched."""
        if 1 < phase <= len(known := self._anchors_of(uid)):
            path += f"/instances/{quote(known[phase - 1][0], safe='')}"
        found, damaged = dicom_sources(self.web.retrieve(path, folder), folder)
        by_part, known = {source.parts[0]: source for source in found}, self._anchors_of(uid)
        if new := [part for part in by_part if part not in known]:
            known += new
            self._anchors.update({uid: {"frames": known}})
            self._phases.update({uid: {"later": [[instance] for instance, _ in known[1:]]}})
        if phase > len(known) or known[phase - 1] not in by_part:
            raise damaged[0] if damaged else UnreadableError("the series holds no such picture")
        return by_part[known[phase - 1]]

    def _anchors_of(self, uid: str) -> list[tuple[str, int]]:
        return [(instance, at) for instance, at in self._anchors.get(uid).get("frames", ())]

    def _in_lasting_order(self, uid: str, found: list[Source]) -> list[Source]:
        """A phase that arrives later must not take the id, and so the labels, of an earlier."""
        places = {anchor: at for at, anchor in enumerate(self._anchors_of(uid))}
        found.sort(key=lambda scan: min(places.get(key, len(places)) for key in scan.parts))
        keys = [scan.parts for scan in found]
        self._anchors.update({uid: {"frames": [own[0] for own in keys]}})
        later = [sorted({instance for instance, _ in own}) for own in keys[1:]]
        if later != self._phases.get(uid).get("later", []):
            self._phases.update({uid: {"later": later}})
        return found


def _listing(series: dict[str, Facts], phases: dict[str, Facts]) -> Listing:
    withdrawn = {uid for facts in series.values() for uid in facts.get("withdrawn", ())}
    labels = [
        _label(uid, found, phases, withdrawn=found["instance"] in withdrawn)
        for uid, facts in series.items()
        for found in facts.get("labels", ())
    ]
    counts = {uid: 1 + len(facts["later"]) for uid, facts in phases.items()}
    for uid, phase in (_split(label.scan) for label in labels):
        counts[uid] = max(counts.get(uid, 1), phase)
    scans = [
        scan
        for uid, facts in series.items()
        if "info" in facts
        for scan in _scans(uid, facts, counts.get(uid, 1))
    ]
    ids = {scan.id for scan in scans}
    return Listing(scans, [label for label in labels if label.scan in ids])


def _scans(uid: str, facts: Facts, phases: int) -> Iterator[Scan]:
    fingerprint = f"{facts['size']}-{facts['revision']}"
    if facts["info"]["Modality"] == "US" and facts["size"].isdecimal():
        phases = min(max(phases, int(facts["size"])), _MAX_PHASES)
    for phase in range(1, phases + 1):
        scan_id, info = _scan_id(uid, phase), facts["info"]
        info = info | {"phase": phase} if phase > 1 else info
        yield dicom_scan(scan_id, fingerprint, info)


def _label(series: str, found: Facts, phases: dict[str, Facts], *, withdrawn: bool) -> Label:
    scan = found["scan"]
    if found.get("source"):
        uid = _split(scan)[0]
        scan = _scan_id(uid, _phase_of(found["source"], phases.get(uid, {})))
    return Label(
        scan, FINAL, found["author"], found["time"], reference=f"{series}/{found['instance']}",
        model_version=found["model_version"], withdrawn=withdrawn,
    )  # fmt: skip


def _provenance(label: Label) -> Provenance:
    return Provenance(label.scan, label.author, label.time)


def _phase_of(instance: str, phases: Facts) -> int:
    return next((n for n, uids in enumerate(phases.get("later", ()), 2) if instance in uids), 1)


def _scan_id(uid: str, phase: int) -> str:
    return uid if phase == 1 else f"{uid}_{phase}"


def _split(scan_id: str) -> tuple[str, int]:
    uid, _, phase = scan_id.partition("_")
    return uid, int(phase) if phase.isdecimal() and len(phase) <= len(str(_MAX_PHASES)) else 1
