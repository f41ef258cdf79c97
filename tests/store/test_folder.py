"""Study folders, as stock MONAI Label leaves them and as people change them."""

import json
import os
import shutil
import sqlite3

import numpy as np
import pytest

from renal_core.errors import ConflictError, GeometryError, RenalError
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import read_volume, write_volume
from tests.support.dicom import small_case, write_files

SCAN, LABEL = small_case()
KITS = LABEL.with_array(np.array([0, 1, 1, 2, 3], np.uint8)[LABEL.array])
EMPTY = LABEL.with_array(LABEL.array * 0)


@pytest.fixture
def studies(tmp_path):
    write_volume(SCAN, tmp_path / "studies" / "a.nii.gz")
    return tmp_path / "studies"


def save(store, label=LABEL):
    return store.save_label(store.scan("a"), label, tag="final", author="reader1", info={})


def final(store, scan="a"):
    return store.read_label(store.label(store.scan(scan), "final")).array


def test_a_stock_folder_opens_as_it_is_and_names_decide(opened, studies):
    swapped = np.array([0, 4, 3, 1, 2], np.uint8)[LABEL.array]
    write_volume(LABEL.with_array(swapped), studies / "labels" / "final" / "a.nrrd")
    names = [{"name": name} for name in ("tumor", "cyst", "left kidney", "right kidney")]
    labels = {"final": {"info": {"label_info": names, "client_id": "reader2"}}}
    (studies / "datastore_v2.json").write_text(json.dumps({"objects": {"a": {"labels": labels}}}))
    before = {path: path.read_bytes() for path in studies.rglob("*.*")}
    store = opened(studies)
    assert np.array_equal(final(store), LABEL.array)
    assert store.labels()[0].author == "reader2"
    assert store.labels()[0].info["label_info"][0] == {"name": "kidney_right", "idx": 1}
    assert before == {path: path.read_bytes() for path in studies.rglob("*.*")}


@pytest.mark.parametrize("index", ['{"objects": {"a": {"lab', '{"objects": {"a": [1]}}', "[]"])
def test_a_damaged_stock_index_is_passed_over(opened, studies, index):
    (studies / "datastore_v2.json").write_text(index)
    assert opened(studies).status()["total"] == 1


def test_a_label_is_not_read_without_the_names_in_a_damaged_index(opened, studies):
    write_volume(LABEL.with_array(np.uint8(LABEL.array == 3)), studies / "labels/final/a.nii.gz")
    labels = {"final": {"info": {"label_info": [{"name": "tumor"}]}}}
    index = json.dumps({"objects": {"a": {"labels": labels}}})
    (studies / "datastore_v2.json").write_text(index[:30])
    store = opened(studies)
    with pytest.raises(RenalError, match="json is damaged"):
        final(store)
    (studies / "datastore_v2.json").write_text(index)
    assert np.array_equal(final(store), 3 * (LABEL.array == 3))


def test_a_stock_prediction_saved_as_final_is_a_draft(opened, studies):
    write_volume(LABEL, studies / "labels" / "final" / "a.nii.gz")
    labels = {"final": {"info": {"model": "segmentation", "params": {}}}}
    (studies / "datastore_v2.json").write_text(json.dumps({"objects": {"a": {"labels": labels}}}))
    assert opened(studies).status()["label_tags"] == {"original": 1}


def test_a_label_that_a_save_replaces_is_kept_in_its_own_coding(opened, studies):
    write_volume(KITS, studies / "labels" / "final" / "a.nrrd")
    store = opened(studies, labels="kits")
    save(store, EMPTY)
    store.sync()
    old, new = store.history(store.scan("a"))
    assert np.array_equal(store.read_label(old).array, LABEL.array)
    assert not old.withdrawn
    assert [path.name for path in (studies / "labels" / "final").glob("a.*")] == ["a.nii.gz"]
    assert not store.read_label(new).array.any()


def test_our_own_files_keep_our_coding_whatever_the_setting(opened, studies):
    save(opened(studies, labels="kits"))
    assert np.array_equal(final(opened(studies, labels="kits")), LABEL.array)


def test_a_file_put_over_ours_is_the_current_label_even_if_it_is_older(opened, studies):
    store, path = opened(studies), studies / "labels" / "final" / "a.nii.gz"
    save(store, EMPTY)
    write_volume(LABEL, path)
    os.utime(path, (1e9, 1e9))
    store.sync()
    assert np.array_equal(final(store), LABEL.array)


def test_a_copied_folder_has_the_same_history(opened, studies, tmp_path):
    save(opened(studies, studies / ".renal"))
    copy = shutil.copytree(studies, tmp_path / "copy", copy_function=shutil.copyfile)
    store = opened(copy, copy / ".renal")
    assert len(store.history(store.scan("a"))) == 1
    store.withdraw(store.scan("a"), "final")
    assert opened(copy).status()["completed"] == 0


def test_a_found_label_counts_while_its_file_is_there(opened, studies, tmp_path):
    path = studies / "labels" / "final" / "a.nii.gz"
    write_volume(LABEL, path)
    store = opened(studies)
    for source, target, completed in ((path, tmp_path / "x", 0), (tmp_path / "x", path, 1)):
        source.rename(target)
        store.sync()
        assert store.status()["completed"] == completed


def test_a_label_is_not_given_out_for_a_scan_that_was_replaced(opened, studies):
    store = opened(studies)
    save(store)
    write_volume(SCAN.crop((slice(None, None, 2),) * 3), studies / "a.nii.gz")
    store.sync()
    with pytest.raises(GeometryError, match="the scan has changed"):
        final(store)
    write_volume(SCAN, studies / "a.nii.gz")
    store.sync()
    assert np.array_equal(final(store), LABEL.array)


def test_a_read_only_folder_keeps_its_labels_in_the_workspace(opened, studies, monkeypatch):
    # Permissions do not bind root, so the system's answer is stood in for.
    monkeypatch.setattr(os, "access", lambda *_, **__: False)
    store = opened(studies)
    assert not save(store).pending
    assert os.listdir(studies) == ["a.nii.gz"]  # noqa: PTH208
    assert np.array_equal(final(opened(studies, store.workspace.path)), LABEL.array)


def test_a_label_that_cannot_be_written_to_the_folder_waits_visibly(opened, studies):
    (studies / "labels").write_text("in the way")
    store = opened(studies)
    assert save(store, EMPTY).pending
    assert "not yet sent" in store.status()["problem"]
    save(store)
    (studies / "labels").unlink()
    store.sync()
    assert (store.status()["pending"], store.status()["problem"]) == (0, None)
    assert np.array_equal(read_volume(studies / "labels" / "final" / "a.nii.gz").array, LABEL.array)


def test_dicom_subfolders_come_and_go_and_match_their_labels(opened, studies):
    store, datasets = opened(studies), ct_series(SCAN)
    write_volume(LABEL, studies / "labels" / "final" / "b.nii.gz")
    for part in (datasets[:5], datasets[5:]):
        write_files(part, studies / "b" / "study" / "series")
        store.sync()
    assert np.array_equal(final(store, "b"), LABEL.array)
    shutil.rmtree(studies / "b")
    store.sync()
    assert [scan.id for scan in store.scans()] == ["a"]


def test_adding_and_removing_a_scan(opened, studies):
    store = opened(studies)
    assert store.add_scan("b", studies / "a.nii.gz", {"site": "x"}).info["site"] == "x"
    with pytest.raises(ConflictError, match="is taken"):
        store.add_scan("b", studies / "a.nii.gz", {})
    with pytest.raises(RenalError, match="cannot be an id"):
        store.add_scan("../b", studies / "a.nii.gz", {})
    save(store)
    store.remove_scan(store.scan("a"))
    assert [store.status()[name] for name in ("total", "pending", "problem")] == [1, 0, None]
    assert not (studies / "labels" / "final" / "a.nii.gz").exists()


def test_a_seg_needs_a_dicom_scan(opened, studies, tmp_path):
    store = opened(studies)
    with pytest.raises(RenalError, match="refers to DICOM files"):
        store.segmentation_file(store.scan("a"), LABEL, "model", "v1", tmp_path / "x.dcm")


def test_a_workspace_of_a_later_release_is_refused(opened, studies):
    workspace = opened(studies).workspace.path
    sqlite3.connect(workspace / "renal.sqlite").execute("PRAGMA user_version = 2").close()
    with pytest.raises(RenalError, match="has format 2"):
        opened(studies, workspace)
