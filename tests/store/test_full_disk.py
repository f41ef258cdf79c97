"""A full disk, and what piles up over time. SQLite's own bound on pages stands for the disk."""

import errno
import gc
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from renal.learning.drafts import Drafts
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import write_volume
from tests.support.dicom import small_case, write_files

SCAN, LABEL = small_case()


@pytest.fixture
def studies(tmp_path):
    write_volume(SCAN, tmp_path / "a.nii.gz")
    return tmp_path


def fill(workspace, *changes):
    """From now on, changes such as "INSERT ON labels" find no room."""
    workspace.rows("CREATE TABLE ballast (bytes)")
    for number, change in enumerate(changes):
        workspace.rows(
            f"CREATE TEMP TRIGGER full{number} AFTER {change}"
            " BEGIN INSERT INTO ballast VALUES (zeroblob(100000)); END"
        )
    workspace.rows("PRAGMA max_page_count = 1")


def free(workspace):
    workspace.rows("PRAGMA max_page_count = 1000000")


def save(store, label=LABEL, tag="final", **options):
    return store.save_label(store.scan("a"), label, tag=tag, author="reader1", info={}, **options)


def test_a_save_without_room_is_refused_and_leaves_nothing(opened, studies):
    store = opened(studies)
    fill(store.workspace, "INSERT ON labels")
    with pytest.raises(OSError, match="disk is full") as refusal:
        save(store)
    assert refusal.value.errno == errno.ENOSPC
    assert not store.labels() and not list(store.workspace.path.glob("labels/*"))
    free(store.workspace)
    assert np.array_equal(store.read_label(save(store)).array, LABEL.array)


def test_a_save_that_is_kept_is_acknowledged_even_if_the_disk_fills_next(opened, studies):
    store = opened(studies)
    store.modality(store.scan("a"))
    fill(store.workspace, "UPDATE ON labels")
    assert save(store).pending
    free(store.workspace)
    store.sync()
    assert [(x.version, x.pending) for x in store.history(store.scan("a"))] == [(1, False)]


def test_new_scans_wait_visibly_for_room(opened, studies):
    store = opened(studies)
    fill(store.workspace, "INSERT ON scans")
    write_volume(SCAN, studies / "b.nii.gz")
    store.sync()
    assert "disk is full" in store.status()["problem"]
    free(store.workspace)
    store.sync()
    assert (store.status()["total"], store.status()["problem"]) == (2, None)


def test_a_scan_is_not_blamed_for_a_full_disk(opened, studies):
    store = opened(studies)
    fill(store.workspace, "UPDATE ON scans")
    with pytest.raises(OSError, match="disk is full"):
        store.identify_next()
    with pytest.raises(OSError, match="disk is full"):
        Drafts(store, None).score(store.scan("a"), print)
    assert not store.workspace.rows("SELECT * FROM scores")


def test_the_scan_cache_leaves_room_for_labels(opened, tmp_path, monkeypatch):
    for name in "abc":
        write_files(ct_series(SCAN), tmp_path / name)
    store = opened(tmp_path)
    paths = [store.scan_path(store.scan(name)) for name in "ab"]
    assert all(path.exists() for path in paths)
    full = SimpleNamespace(total=30 * paths[0].stat().st_size, free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    paths.append(store.scan_path(store.scan("c")))
    assert [path.exists() for path in paths] == [False, False, True]


def test_a_replaced_draft_can_be_read_by_whoever_had_looked_it_up(opened, studies, monkeypatch):
    store = opened(studies)
    old = save(store, tag="original", model_version="v1")
    new = save(store, LABEL.with_array(LABEL.array * 0), "original", model_version="v2")
    store.sync()
    assert np.array_equal(store.read_label(old).array, LABEL.array)
    monkeypatch.setattr("renal.store.label_store.REPLACED_DRAFT_SECONDS", 0)
    opened(studies, store.workspace.path)
    assert [path.name for path in store.workspace.path.glob("labels/*")] == [new.file]


def test_threads_that_come_and_go_leave_no_files_open(opened, studies, request):
    store, counts = opened(studies), []
    request.addfinalizer(gc.enable)
    gc.disable()
    for _ in range(20):
        thread = threading.Thread(target=store.status)
        thread.start()
        thread.join()
        counts.append(psutil.Process().num_fds())
    assert counts[-1] <= counts[0] + 4


def test_half_written_files_are_swept_up(opened, studies):
    store = opened(studies, studies / ".renal")
    save(store)
    for folder in ("", "labels/final", ".renal", ".renal/labels", ".renal/models/us_kidney"):
        (studies / folder).mkdir(parents=True, exist_ok=True)
        (studies / folder / ".partial-0123456789ab.nii.gz").touch()
    store.sweep()
    assert not list(studies.rglob(".partial-*"))
    assert np.array_equal(store.read_label(store.labels()[0]).array, LABEL.array)
