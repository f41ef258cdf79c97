"""Generated CT studies, which keep arriving in the archive."""

import threading
import zipfile
from dataclasses import dataclass
from io import BytesIO

from benchmarks.soak.programs import Archive
from renal_core.formats.ct_series import ct_series
from renal_core.phantom import Phantom
from renal_core.volume import Volume

_GRID = {"shape": (88, 64, 20), "spacing_mm": (4.0, 4.0, 7.0)}
_PHANTOMS = [
    Phantom(seed, (side,), tumors=((side, 30 + 3 * seed),), **_GRID)
    for seed, side in enumerate(("left", "right") * 2)
]


@dataclass(frozen=True)
class Study:
    scan: Volume
    label: Volume
    series: str
    """Its DICOMweb path."""
    instances: list[str]


class Scanner:
    def __init__(self, archive: Archive) -> None:
        self.studies: dict[str, Study] = {}
        self.sending = threading.Lock()
        """Held while the archive is out of order, as a scanner would keep its studies."""
        self._archive = archive
        self._rendered = [phantom.render() for phantom in _PHANTOMS]

    def send(self) -> None:
        number = len(self.studies)
        scan, label = self._rendered[number // 3 % len(self._rendered)]
        datasets, packed = ct_series(scan, f"phantom{number}"), BytesIO()
        with zipfile.ZipFile(packed, "w") as files:
            for dataset in datasets:
                file = BytesIO()
                dataset.save_as(file, enforce_file_format=True)
                files.writestr(dataset.SOPInstanceUID, file.getvalue())
        uid, instances = datasets[0].SeriesInstanceUID, [x.SOPInstanceUID for x in datasets]
        series = f"studies/{datasets[0].StudyInstanceUID}/series/{uid}"
        self.studies[uid] = Study(scan, label, series, instances)
        # A connection that is kept open may be closed by Orthanc just as it is used again.
        self._archive.orthanc.http.post(
            "/instances", content=packed.getvalue(), headers={"Connection": "close"}
        ).raise_for_status()
