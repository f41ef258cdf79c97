"""What holds for labels in a folder and in an archive alike."""

import numpy as np
import pydicom
import pytest

from renal_core.errors import LabelError, RenalError
from renal_core.formats.ct_series import ct_series
from renal_core.formats.label_files import read_label
from tests.support.dicom import small_case, violations, write_files

SCAN, LABEL = small_case()


def only(*values):
    return LABEL.with_array(LABEL.array * np.isin(LABEL.array, values))


def save(store, label=LABEL, author="reader1", tag="final", **options):
    saved = store.save_label(store.scans()[0], label, tag=tag, author=author, info={}, **options)
    store.sync()
    assert store.status()["pending"] == 0
    return saved


def final(store):
    return store.read_label(store.label(store.scans()[0], "final")).array


@pytest.fixture(params=["folder", "archive"])
def studies(request, tmp_path):
    """With one DICOM series."""
    if request.param == "folder":
        write_files(ct_series(SCAN), tmp_path / "case")
        return tmp_path
    orthanc = request.getfixturevalue("orthanc")
    orthanc.upload(ct_series(SCAN))
    return orthanc


def test_the_scan_and_its_patient_are_listed_without_the_name(opened, studies):
    store = opened(studies)
    (scan,) = store.scans()
    assert (scan.modality, scan.info["PatientID"]) == ("CT", "phantom")
    assert "PatientName" not in scan.info
    assert np.array_equal(store.read_scan(scan).array, SCAN.array)
    assert store.read_scan(scan).same_grid(SCAN)


@pytest.mark.parametrize("values", [(1, 2, 3, 4), (1, 4), ()])
def test_the_last_final_label_comes_back_without_the_workspace(opened, studies, values):
    first = opened(studies)
    save(first, only(2, 3))
    saved = save(first, only(*values), "reader2")
    store = opened(studies)
    assert np.array_equal(final(store), only(*values).array)
    (found,) = store.labels()
    assert (found.author, found.time) == ("reader2", saved.time)
    assert not list(store.workspace.path.glob("tmp/*"))


def test_every_save_is_one_version_also_after_a_restart(opened, studies):
    first = opened(studies)
    for value, reader in enumerate(("reader1", "reader2", "reader1"), start=1):
        save(first, only(value), reader)
    store = opened(studies, first.workspace.path)
    history = store.history(store.scans()[0])
    assert [label.author for label in history] == ["reader1", "reader2", "reader1"]
    assert [store.read_label(label).array.max() for label in history] == [1, 2, 3]


def test_a_saved_case_is_labelled_at_once(opened, studies):
    store = opened(studies)
    store.save_label(store.scans()[0], LABEL, tag="final", author="reader1", info={})
    assert (store.scans(labelled=False), store.status()["completed"]) == ([], 1)


def test_reopening_survives_the_loss_of_the_workspace(opened, studies):
    store = opened(studies)
    save(store, only(1))
    save(store, only(2))
    store.withdraw(store.scans()[0], "final")
    store.sync()
    assert store.status()["pending"] == 0
    assert [store.read_label(x).array.max() for x in store.history(store.scans()[0])] == [1, 2]
    assert [x.status()["completed"] for x in (store, opened(studies))] == [0, 0]
    save(store, only(3))
    assert np.array_equal(final(opened(studies)), only(3).array)


def test_a_draft_is_never_final(opened, studies):
    store = opened(studies)
    with pytest.raises(LabelError, match="draft cannot be saved as final"):
        save(store, model_version="v1")
    for version in ("v1", "v2"):
        save(store, tag="original", model_version=version)
    assert [x.model_version for x in store.history(store.scans()[0])] == ["v2"]
    assert [x.status()["completed"] for x in (store, opened(studies))] == [0, 0]


def test_a_tag_never_becomes_a_path(opened, studies):
    with pytest.raises(RenalError, match="cannot be a tag"):
        save(opened(studies), tag="../x")


def test_a_models_label_as_a_seg(opened, studies, tmp_path):
    store, path = opened(studies), tmp_path / "result.dcm"
    store.segmentation_file(store.scans()[0], LABEL, "ct_kidney_tumor", "v1", path)
    assert "ct_kidney_tumor" in pydicom.dcmread(path).ImageComments
    assert np.array_equal(read_label(path, scan=SCAN).array, LABEL.array)
    assert violations(path) == []
