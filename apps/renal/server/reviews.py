"""What Slicer's Reviewer says about a label. An approved edit becomes the final label."""

import re
import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from renal.server.guard import LOCAL_USER, User
from renal.store.datastore import Datastore
from renal.store.records import DRAFT, FINAL, Label
from renal_core.errors import RenalError

#: The keys of a label's info that hold its review, and where a final label came from.
REVIEW, APPROVAL = "segmentationMeta", "approval"

_EDIT = re.compile(r"version_([0-9]{1,9})")

Short = Annotated[str, Field(max_length=200)]


class Review(BaseModel):
    """The Reviewer cannot open the datastore if one review lacks one of these."""

    status: Literal["", "approved", "flagged", "segmented", "not segmented"] = ""
    level: Short = ""
    approvedBy: Short = ""  # noqa: N815
    comment: str = Field(default="", max_length=20_000)
    editTime: Annotated[int, Field(ge=0, lt=2**34)] | Short = ""  # noqa: N815


def is_edit(tag: str) -> bool:
    return bool(_EDIT.fullmatch(tag))


def check_reviewable(tag: str) -> None:
    """The Reviewer cannot open the datastore if any other tag has a review."""
    if tag not in (FINAL, DRAFT) and not is_edit(tag):
        raise RenalError(f"only {FINAL}, {DRAFT} and version_N can be reviewed, not {tag!r}")


def reviewer_order(label: Label) -> tuple[bool, int, bool]:
    """The Reviewer takes a scan's last listed tag for the one on screen, and counts on from it."""
    edit = _EDIT.fullmatch(label.tag)
    return bool(edit), int(edit[1]) if edit else 0, label.tag == FINAL


def record_review(store: Datastore, label: Label, review: Review, user: User) -> None:
    check_reviewable(label.tag)
    label = _reviewed_version(store, label, review)
    before, after = label.info.get(REVIEW, {}), review.model_dump()
    if user is not LOCAL_USER:
        # A change of level is copied to every version, and is no new verdict.
        same = all(before.get(key) == after[key] for key in ("status", "comment"))
        after["approvedBy"] = before.get("approvedBy", user.name) if same else user.name
    if is_edit(label.tag) and review.status == "approved" != before.get("status"):
        _make_final(store, label, after, after["approvedBy"] or user.name)
    store.update_label_info(label, {REVIEW: after})


def _make_final(store: Datastore, edit: Label, review: dict[str, Any], approver: str) -> None:
    scan = store.scan(edit.scan)
    approval = {"tag": edit.tag, "version": edit.version, "by": approver, "time": int(time.time())}
    for replaced in store.labels(scan, tag=FINAL):
        approval["replaces"] = replaced.version
    store.save_label(
        scan,
        store.read_label(edit),
        tag=FINAL,
        author=edit.author,
        info={REVIEW: review, APPROVAL: approval, "labelled": edit.info.get("labelled")},
        model_version=edit.model_version,
    )


def _reviewed_version(store: Datastore, label: Label, review: Review) -> Label:
    """After an approval the Reviewer resends its old review of "final", with its old time.

    That is about the version that was replaced, and must not flag the approved one.
    """
    earlier = label
    while "editTime" in review.model_fields_set and (
        version := earlier.info.get(APPROVAL, {}).get("replaces")
    ):
        earlier = store.label(store.scan(label.scan), FINAL, version)
        if earlier.info.get(REVIEW, {}).get("editTime", "") == review.editTime:
            return earlier
    return label
