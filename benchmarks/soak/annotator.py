"""A simulated annotator, who makes the requests that OHIF, Slicer or Slicer's Reviewer makes."""

import json
import threading
from dataclasses import replace
from typing import Any

import nibabel
import numpy as np

from benchmarks.soak.ledger import Ledger, Save, digest_of, file_of, voxels_of
from benchmarks.soak.scanner import Study
from benchmarks.soak.traffic import Client
from renal_core.labels import Ct
from renal_core.models import DEFAULT_MODEL
from renal_core.volume import Array

#: The mean pause between two steps.
_THINK_SECONDS = 12.0
_SESSION_SECONDS = 30

_FRAMES = {"Accept": 'multipart/related; type="application/octet-stream"; transfer-syntax=*'}
_NAMES = [{"name": each.name, "idx": each.value} for each in Ct]


class Annotator:
    def __init__(
        self, name: str, seed: int, client: Client, ledger: Ledger, studies: dict[str, Study]
    ) -> None:
        self.name, self.client = name, client
        self._ledger, self._studies = ledger, studies
        self._rng = np.random.default_rng(seed)
        self._in_ohif = seed % 2 == 0
        self.leaving = threading.Event()
        """Once set, the case in hand is finished without pauses."""

    def work(self) -> None:
        """One case, and now and then something besides."""
        self._think()
        if self.leaving.is_set():
            return
        self.client.get("/info/")
        case = self.client.ask("POST", "/activelearning/random", json={}).json()
        if "id" not in case:
            return
        self._ledger.served.append(case["id"])
        self._label(case["id"], self._studies[case["id"]])
        if self.name.startswith("reviewer"):
            self._review()
        elif not self._in_ohif and self._rng.random() < 0.2:
            self._segment_a_local_file(self._studies[case["id"]])

    def _label(self, scan: str, study: Study) -> None:
        (self._open_in_ohif if self._in_ohif else self._open_in_slicer)(scan, study)
        self._think()
        self._click(scan, study)
        for _ in range(2):
            self._think()
            self._save(scan, "final", self._brushed(study.label.array))
        self._think()
        self.client.get("/report" if self._in_ohif else "/report/measurements", image=scan)

    def _open_in_ohif(self, scan: str, study: Study) -> None:
        self.client.get("/ohif/open", image=scan)
        self.client.get(f"/proxy/dicom/{study.series}/metadata")
        for instance in study.instances:
            path = f"/proxy/dicom/{study.series}/instances/{instance}/frames/1"
            self.client.ask("GET", path, headers=_FRAMES)
        self.client.ask("POST", "/activelearning/hold", params={"image": scan}, json={})
        self._infer(DEFAULT_MODEL, {"image": scan}, {"result_extension": ".nii.gz"})

    def _open_in_slicer(self, scan: str, study: Study) -> None:
        file = self.client.get("/datastore/image", image=scan).content
        if not np.array_equal(voxels_of(file), study.scan.array):
            raise ValueError("a downloaded scan is not the one that was sent")
        draft = {"label": scan, "tag": "original"}
        self.client.ask("GET", "/datastore/label", params=draft, also=[404])
        self._infer(DEFAULT_MODEL, {"image": scan}, {"result_extension": ".nrrd"})

    def _click(self, scan: str, study: Study) -> None:
        click = self._rng.choice(np.argwhere(study.label.array == Ct.tumor)).tolist()
        params = {"label": "tumor", "foreground": [click], "whole": self._in_ohif}
        drawn = {"label": ("label.nii.gz", file_of(study.label.array, study.label.affine))}
        self._infer(
            f"{DEFAULT_MODEL}_clicks", {"image": scan}, params | {"label_info": _NAMES},
            files=drawn if self._in_ohif else None,
        )  # fmt: skip

    def _save(self, scan: str, tag: str, voxels: Array) -> None:
        save = Save(scan, tag, self.name, digest_of(voxels))
        file = file_of(voxels, self._studies[scan].label.affine)
        self._ledger.tried.add(save)
        self._ledger.saving.set()
        answer = self.client.ask(
            "PUT", "/datastore/label", params={"image": scan, "tag": tag},
            data={"params": json.dumps({"label_info": _NAMES})},
            files={"label": ("label.nii.gz", file)},
        )  # fmt: skip
        self._ledger.acknowledged.append(replace(save, version=answer.json()["version"]))

    def _review(self) -> None:
        """Edit a finished label, and approve the edit, which makes it final."""
        objects = self.client.get("/datastore/", output="all").json()["objects"]
        scan = str(self._rng.choice([key for key, x in objects.items() if "final" in x["labels"]]))
        tag = f"version_{self._rng.integers(1, 10**9)}"
        voxels = self._brushed(voxels_of(self.client.get("/datastore/label", label=scan).content))
        self._save(scan, tag, voxels)
        approved = Save(scan, "final", self.name, digest_of(voxels))
        self._ledger.tried.add(approved)
        self.client.ask(
            "PUT", "/datastore/updatelabelinfo", params={"label": scan, "tag": tag},
            data={"params": json.dumps({"segmentationMeta": {"status": "approved"}})},
        )  # fmt: skip
        self._ledger.acknowledged.append(approved)

    def _segment_a_local_file(self, study: Study) -> None:
        """Slicer never closes the session. It may have expired by the end of an outage."""
        files = {"files": ("scan.nii.gz", file_of(study.scan.array, study.scan.affine))}
        expiry = {"expiry": _SESSION_SECONDS}
        session = self.client.ask("PUT", "/session/", params=expiry, files=files).json()
        self._infer(DEFAULT_MODEL, {"session_id": session["session_id"]}, {}, also=[404])

    def _infer(self, task: str, query: dict[str, str], params: Any, **options: Any) -> None:
        data = {"params": json.dumps(params)}
        self.client.ask("POST", f"/infer/{task}", params=query, data=data, **options)

    def _brushed(self, voxels: Array) -> Array:
        """With a few voxels of kidney erased, so that no two saves are alike."""
        brushed = voxels.copy()
        kidney = np.argwhere(np.isin(voxels, (Ct.kidney_right, Ct.kidney_left)))
        brushed[tuple(self._rng.choice(kidney, 4, replace=False).T)] = 0
        return brushed

    def _think(self) -> None:
        self.leaving.wait(self._rng.uniform(0, 2 * _THINK_SECONDS))


def measure_a_large_file(client: Client, study: Study) -> None:
    """An upload of over 1 MiB passes through the server's temporary folder."""
    voxels = np.pad(study.label.array, ((0, 100), (0, 100), (0, 20)))
    file = nibabel.Nifti1Image(voxels, study.label.affine).to_bytes()
    data = {"params": json.dumps({"labels": "renal", "model": DEFAULT_MODEL})}
    client.ask("POST", "/infer/measure", data=data, files={"label": ("label.nii", file)})
