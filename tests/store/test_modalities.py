"""CT, MR, ultrasound and slides in one folder or archive."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
from PIL import Image

from renal.learning.examples import example_of, judged_classes, reference_of
from renal.learning.groups import patient_of
from renal.learning.worklist import Worklist
from renal.store.records import Scan
from renal_core.errors import LabelError
from renal_core.formats.ct_series import ct_series
from renal_core.formats.slide import Slide
from renal_core.formats.volumes import write_volume
from renal_core.labels import IGNORED, Mr, Pas
from renal_core.models import MR_KIDNEY_LIVER, PAS_BIOPSY, US_KIDNEY
from renal_core.pictures import frames_of, picture
from renal_core.volume import Volume
from renal_trainers import gate
from renal_trainers.cases import Example
from tests.support.dicom import write_files
from tests.support.modalities import MODALITY_OF, case, mixed_folder, write_case
from tests.support.orthanc import stored
from tests.support.slides import write_dicom_slide, write_slide
from tests.support.ultrasound import region, write_dicom

FRAMES = np.random.default_rng(0).integers(1, 200, (3, 40, 50), np.uint8)


def save(store, name, label, **info):
    return store.save_label(store.scan(name), label, tag="final", author="reader1", info=info)


def final(store, name):
    return store.read_label(store.label(store.scan(name), "final"))


def test_files_are_listed_unread_and_their_modality_is_found_once(opened, tmp_path):
    store = opened(mixed_folder(tmp_path))
    assert store.modalities() == {None: 4}
    assert {scan.id: store.modality(scan) for scan in store.scans()} == MODALITY_OF
    again = opened(tmp_path, store.workspace.path)
    assert {scan.id: scan.modality for scan in again.scans()} == MODALITY_OF


def test_a_preview_does_not_take_the_place_of_a_scan_or_of_its_label(opened, tmp_path):
    write_case(tmp_path / "ct.nii.gz", "ct")
    write_volume(case("ct")[1], tmp_path / "labels/final/ct.nii.gz")
    for folder in (tmp_path, tmp_path / "labels/final"):
        write_case(folder / "ct.png", "frame")
    assert np.array_equal(final(opened(tmp_path), "ct").array, case("ct")[1].array)


def test_the_model_setting_settles_only_what_that_model_takes(opened, tmp_path):
    write_volume(Volume(FRAMES, np.eye(4)), tmp_path / "sweep.nii.gz")
    store = opened(mixed_folder(tmp_path))
    assert {store.modality(scan) for scan in store.scans() if scan.id == "sweep"} != {"US"}
    store = opened(tmp_path, store.workspace.path, model="us_kidney")
    store.adopt_settings()
    found = {scan.id: store.modality(scan) for scan in store.scans()}
    assert found == MODALITY_OF | {"sweep": "US"}


def test_a_coding_applies_to_the_modalities_that_it_describes(opened, tmp_path):
    mixed_folder(tmp_path)
    truth = case("mr")[1]
    chaos = truth.with_array(np.array([0, 2, 3, 1], np.uint8)[truth.array])
    write_volume(chaos, tmp_path / "labels/final/mr.nii.gz")
    write_volume(case("frame")[1], tmp_path / "labels/final/frame.png")
    store = opened(tmp_path, labels="chaos")
    for name in ("mr", "frame"):
        assert np.array_equal(final(store, name).array, case(name)[1].array)


def test_a_tiles_label_is_a_png_that_outlives_the_workspace_and_a_change_of_scale(opened, tmp_path):
    store, truth = opened(mixed_folder(tmp_path)), case("tile")[1]
    save(store, "tile", truth, labelled=["artery"])
    assert np.array_equal(Image.open(tmp_path / "labels/final/tile.png"), frames_of(truth)[0])
    for workspace in (store.workspace.path, None):
        later = opened(tmp_path, workspace, um_per_px=0.5, mm_per_px=0.3)
        label = final(later, "tile")
        assert np.array_equal(label.array, truth.array) and label.spacing_mm[0] == 0.0005
        assert later.label(later.scan("tile"), "final").info["labelled"] == ["artery"]


def test_a_tumour_saved_on_mr_by_the_first_release_does_not_become_the_liver(opened, tmp_path):
    store = opened(mixed_folder(tmp_path))
    label = save(store, "mr", case("mr")[1])
    write_volume(case("mr")[1], store.label_path(label))  # It stated no modality.
    assert final(store, "mr").modality == "CT"
    with pytest.raises(LabelError, match="tumor"):
        example_of(store, store.scan("mr"), label, MR_KIDNEY_LIVER)


def test_each_ultrasound_file_in_a_folder_is_a_case_with_its_own_scale(opened, tmp_path):
    (tmp_path / "visit").mkdir()
    for name, cm in (("near.dcm", 0.02), ("visit/a", 0.04), ("visit/b", 0.05)):
        write_dicom(tmp_path / name, FRAMES, [region((0, 0, 49, 39), cm)])
    store = opened(tmp_path)
    found = {scan.id: store.read_scan(scan).spacing_mm[0] for scan in store.scans()}
    assert found == pytest.approx({"near": 0.2, "visit_a": 0.4, "visit_b": 0.5})


def test_the_next_case_is_of_the_modality_asked_for_and_a_slide_only_then(opened, tmp_path):
    write_slide(mixed_folder(tmp_path) / "biopsy.tif", frames_of(case("tile")[0])[0], shrinks=[1])
    worklist = Worklist(opened(tmp_path), 60)
    assert worklist.take("varied", "reader1", ["MR"]).id == "mr"
    assert worklist.take("varied", "reader1", ["MR"]) is None
    others = {scan.id for scan in iter(lambda: worklist.take("varied", "reader1"), None)}
    assert others == {"ct", "frame", "tile"}
    assert worklist.take("varied", "reader1", ["SM"]).id == "biopsy"


def test_an_mr_label_comes_back_from_the_archive_with_its_liver(opened, orthanc):
    scan, truth = (volume.crop(np.s_[::3, ::3, ::2]) for volume in case("mr"))
    scan = replace(scan, modality="MR")
    orthanc.upload(ct_series(scan, PatientAge="040Y", PatientSize="1.75"))
    orthanc.upload(ct_series(scan, SeriesDescription="localizer")[:3])
    store = opened(orthanc)
    (listed,) = store.scans()
    save(store, listed.id, truth)
    store.sync()
    found = final(opened(orthanc), listed.id)
    assert found.modality == "MR" and np.array_equal(found.array, truth.array)
    assert b"Mayo" in stored(orthanc, Modality="SR")[0]


def test_ultrasound_in_an_archive_keeps_its_ids_and_its_labels_stay_here(opened, orthanc, tmp_path):
    def send(number):
        uids = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.4"}
        path = write_dicom(tmp_path / "a.dcm", FRAMES[[number]], InstanceNumber=number, **uids)
        orthanc.upload([pydicom.dcmread(path)])

    def pictures():
        store.sync()
        return [frames_of(store.read_scan(scan))[0] for scan in store.scans()]

    send(1), send(2)
    store = opened(orthanc)
    assert np.array_equal(pictures(), FRAMES[1:])
    save(store, "1.2.4_2", picture(FRAMES[[2]] % 3))
    send(0)
    store.sync()
    assert np.array_equal(pictures(), FRAMES[[1, 2, 0]])
    assert np.array_equal(frames_of(final(store, "1.2.4_2")), FRAMES[[2]] % 3)
    assert not store.read_scan(store.scan("1.2.4")).calibrated
    assert store.status()["pending"] == 0 and not stored(orthanc, Modality="SEG")


def test_a_dicom_slide_is_one_case_with_all_its_levels(opened, orthanc, tmp_path):
    files = write_dicom_slide(tmp_path / "biopsy", frames_of(case("tile")[0])[0])
    for number, file in enumerate(files):
        (dataset := pydicom.dcmread(file)).PatientID, dataset.InstanceNumber = "p1", number
        orthanc.upload([dataset])
    for store in (opened(tmp_path), opened(orthanc)):
        (scan,) = store.scans()
        assert store.is_slide(scan) and len(list(store.scan_path(scan).parent.iterdir())) == 3
        with Slide(store.scan_path(scan)) as slide:
            assert (slide.size, slide.um_per_px) == ((640, 512), (0.5, 0.5))


def test_a_kept_case_stays_listed_beside_the_folders(opened, tmp_path):
    store = opened(tmp_path)
    store.add_case("cut", picture(FRAMES, (0.2, 0.2), "US"), {"group": "clip"})
    write_files(ct_series(case("ct")[0]), tmp_path / "ct")
    store.sync()
    assert [(scan.id, scan.modality) for scan in store.scans()] == [("ct", "CT"), ("cut", "US")]
    assert np.array_equal(frames_of(store.read_scan(store.scan("cut"))), FRAMES)
    store.remove_scan(store.scan("cut"))
    assert len(store.scans()) == 1


def test_a_label_teaches_and_judges_only_the_classes_that_it_uses(opened, tmp_path):
    store = opened(mixed_folder(tmp_path), um_per_px=1)
    truth = case("mr")[1]
    label = save(store, "mr", truth.with_array(np.array([0, 2, 1, 0], np.uint8)[truth.array]))
    example = example_of(store, store.scan("mr"), label, MR_KIDNEY_LIVER)
    assert example.labelled == {Mr.kidney_right, Mr.kidney_left}
    assert np.array_equal(example.label.array, truth.array % 3)
    assert judged_classes(MR_KIDNEY_LIVER, example.labelled) == {"kidneys": [1, 2]}

    truth = case("tile")[1]
    drawn = truth.with_array(np.where(truth.array == Pas.tubule, truth.array, 0))
    drawn.array[:100] = IGNORED
    example = example_of(store, store.scan("tile"), save(store, "tile", drawn), PAS_BIOPSY)
    classes = judged_classes(PAS_BIOPSY, example.labelled)
    compared = gate.compare(reference_of(example), 0 * truth.array, truth.array, classes)
    assert compared == {"tubule": (True, 0, 1)}


def test_frames_that_nobody_drew_do_not_count_against_a_model():
    seen = picture(FRAMES % 3, modality="US")
    drawn = replace(seen, array=seen.array * np.array([0, 1, 0], np.uint8))
    classes = judged_classes(US_KIDNEY, frozenset({1, 2}))
    compared = gate.compare(reference_of(Example(seen, drawn)), seen.array, seen.array, classes)
    assert compared == dict.fromkeys(["kidney", "central_complex"], (True, 1, 1))


@pytest.mark.parametrize(
    ("ids", "groups"),
    [
        (["biopsy_x0_y512", "biopsy_tile3", "biopsy-patch-0_0_512_512", "biopsy [x=0,y=9]"], 1),
        (["S_4_ROI_1", "S_4_ROI_2", "S_5_ROI_1"], 2),
        (["clip7_frame001", "clip7_f12", "clip7_0040"], 1),
        (["frame_1", "frame_2", "kidney_1", "kidney_2"], 4),
    ],
)
def test_tiles_of_a_slide_and_frames_of_a_clip_stay_together(ids, groups):
    assert len({patient_of(Scan(key, "", "SM", "", {})) for key in ids}) == groups
