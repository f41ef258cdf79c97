"""Bringing the workspace's tables into line with what a folder or archive lists."""

import json
import time
from dataclasses import replace

from renal.store.records import DRAFT, FINAL, KEPT, Label, Listing, Scan
from renal.store.workspace import Workspace
from renal_core.labels import label_info_of

#: ``withdrawn`` of another tool's label whose file or SEG is gone. It counts again if that returns.
_GONE = 2


def take_in(workspace: Workspace, listing: Listing) -> None:
    with workspace.transaction():
        _take_scans(workspace, listing.scans)
        _take_labels(workspace, listing.labels)


def insert_label(workspace: Workspace, label: Label) -> Label:
    """Returns it with its version."""
    columns = vars(label) | {"info": json.dumps(label.info)}
    del columns["version"]
    ((version,),) = workspace.rows(
        f"INSERT INTO labels ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        " RETURNING version",
        *columns.values(),
    )
    return replace(label, version=version)


def put_scan(workspace: Workspace, scan: Scan) -> None:
    """Add it, or bring its row up to date."""
    workspace.rows(
        "INSERT INTO scans VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1) ON CONFLICT (id) DO"
        " UPDATE SET name = ?2, modality = ?3, fingerprint = ?4, present = 1,"
        " info = json_patch(info, ?5)",
        scan.id, scan.name, scan.modality, scan.fingerprint, json.dumps(scan.info), time.time(),
    )  # fmt: skip


def _take_scans(workspace: Workspace, scans: list[Scan]) -> None:
    rows = workspace.packed_rows(
        "id, name, fingerprint", f"scans WHERE present AND fingerprint NOT LIKE '{KEPT}%'"
    )
    known = {key: (name, fingerprint) for key, name, fingerprint in rows}
    for scan in scans:
        if known.pop(scan.id, None) != (scan.name, scan.fingerprint):
            put_scan(workspace, scan)
    for gone in known:
        workspace.rows("UPDATE scans SET present = 0 WHERE id = ?", gone)


def _take_labels(workspace: Workspace, labels: list[Label]) -> None:
    rows = workspace.packed_rows("scan, reference, version, withdrawn, found", "labels")
    known = {(scan, reference): (version, state) for scan, reference, version, state, _ in rows}
    listed = set()
    for label in labels:
        version, state = known.get((label.scan, label.reference)) or _add(workspace, label)
        listed.add(version)
        if state != 1 and state != label.withdrawn:
            workspace.set_label(version, withdrawn=label.withdrawn)
    # One that was only replaced by a later version stays a reader's valid label.
    for *_, version, state, found in sorted(rows, key=lambda row: -row[2]):
        if found and not state and version not in listed:
            workspace.rows(
                f"UPDATE labels SET withdrawn = {_GONE} WHERE version = ? AND NOT EXISTS ("
                " SELECT 1 FROM labels AS later WHERE later.scan = labels.scan AND"
                " later.tag = labels.tag AND later.time > labels.time AND NOT later.withdrawn)",
                version,
            )


def _add(workspace: Workspace, label: Label) -> tuple[int, int]:
    """The version, and its ``withdrawn``. It may be one of ours under a new reference."""
    label = replace(label, tag=DRAFT) if label.model_version and label.tag == FINAL else label
    ours = workspace.rows(
        "UPDATE labels SET reference = iif(reference IS NULL, NULL, ?) WHERE scan = ? AND tag = ?"
        " AND time = ? AND author = ? AND NOT found RETURNING version, withdrawn",
        label.reference, label.scan, label.tag, label.time, label.author,
    )  # fmt: skip
    if ours:
        return ours[0]["version"], ours[0]["withdrawn"]
    ((modality,),) = workspace.rows("SELECT modality FROM scans WHERE id = ?", label.scan)
    names = {"source_names": label.info.get("label_info"), "label_info": label_info_of(modality)}
    info = label.info | names
    return insert_label(workspace, replace(label, info=info, found=True)).version, label.withdrawn
