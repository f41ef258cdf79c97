"""Our SEG and report, and the SEGs of other tools."""

import json

import highdicom as hd
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.sr.coding import Code

from renal import api
from renal_core.errors import GeometryError, LabelError, UnreadableError
from renal_core.formats.ct_series import ct_series
from renal_core.formats.dicom_origin import Origin, dataset_of
from renal_core.formats.label_files import read_label
from renal_core.formats.provenance import Provenance
from renal_core.formats.seg_writer import segmentation
from renal_core.formats.sr_writer import label_documents, withdrawal
from renal_core.formats.volumes import find_sources
from renal_core.measurements.ct import measure_ct
from renal_core.volume import Volume
from tests.support.dicom import (
    KIDNEY,
    foreign_seg,
    multi_frame,
    small_case,
    violations,
    write_files,
)

SCAN, LABEL = small_case()
SERIES = ct_series(SCAN)
NAMES = {"kidney_right": 1, "kidney_left": 2, "tumor": 3, "cyst": 4}
MASKS = {name: LABEL.array == value for name, value in NAMES.items()}
MADE = Provenance("scan", "reader1", 1.7e9)


def source_of(datasets, folder):
    write_files(datasets, folder / "series")
    (source,), _ = find_sources(folder / "series")
    return source.read(), Origin.of(source.dicom)


def ours(folder, datasets=SERIES, label=LABEL, made=MADE):
    """The paths of the SEG and the report."""
    origin = source_of(datasets, folder)[1]
    return write_files(label_documents(label, measure_ct(label), origin, made), folder)


def read(seg, folder, **options):
    return read_label(write_files([seg], folder)[0], **{"scan": SCAN} | options).array


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return ours(tmp_path_factory.mktemp("ours"))


def test_both_are_valid(written):
    assert [violations(path) for path in written] == [[], []]


def test_segments_have_their_codes_and_sides(written):
    found = []
    for segment in pydicom.dcmread(written[0]).SegmentSequence:
        kind = segment.SegmentedPropertyTypeCodeSequence[0]
        if "AnatomicRegionSequence" in segment:
            assert segment.AnatomicRegionSequence[0].CodeValue == "64033007"
            side = segment.AnatomicRegionSequence[0].AnatomicRegionModifierSequence
        else:
            side = kind.SegmentedPropertyTypeModifierCodeSequence
        found.append((segment.SegmentLabel, kind.CodeValue, side[0].CodeValue))
    right, left = "24028007", "7771000"
    assert found == [
        ("kidney_right", "64033007", right),
        ("kidney_left", "64033007", left),
        ("tumor", "108369006", right),
        ("tumor", "108369006", left),
        ("cyst", "367643001", right),
    ]


def test_highdicom_reads_the_same_voxels_on_the_patients_sides(written):
    seg = hd.seg.segread(written[0])
    masks = seg.get_pixels_by_source_instance(
        [x.SOPInstanceUID for x in SERIES], assert_missing_frames_are_empty=True
    )
    assert np.array_equal((masks * [1, 2, 3, 3, 4]).sum(-1).T, LABEL.array)
    # DICOM's x grows towards the patient's left.
    x_mm = [SERIES[0].ImagePositionPatient[0] + 6 * np.nonzero(m)[0].mean() for m in masks.T]
    assert np.sign(x_mm).tolist() == [-1, 1, -1, 1, -1]


def test_the_report_holds_the_measurements_and_points_at_the_segments(written):
    report, figures = hd.sr.srread(written[1]), measure_ct(LABEL)
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    groups = {
        g.tracking_identifier: g for g in report.content.get_volumetric_roi_measurement_groups()
    }
    left = groups["kidney_left"]
    values = {m.name.meaning: (m.value, m.unit.value) for m in left.get_measurements()}
    assert values["Volume"] == (figures["kidneys"]["left"]["volume_ml"], "mL")
    assert values["Length"] == (figures["kidneys"]["left"]["length_mm"], "mm")
    assert left.finding_sites[0].laterality.meaning == "Left"
    assert left.referenced_segment.referenced_segment_numbers == [2]
    assert left.referenced_segment.referenced_sop_instance_uid == MADE.uid("SEG", "instance")
    tumor_ml = groups["tumor_right"].get_measurements()[0].value
    assert tumor_ml == pytest.approx(figures["kidneys"]["right"]["tumor_volume_ml"])


def test_a_seg_alone_measures_as_its_label(written):
    assert api.measure(written[0]) == measure_ct(LABEL)


def test_a_cut_kidney_is_still_flagged_in_the_seg(tmp_path):
    box = slice(None), slice(None), slice(10, None)
    seg, _ = ours(tmp_path, ct_series(SCAN.crop(box)), LABEL.crop(box))
    assert api.measure(seg)["kidneys"]["left"]["truncated"]


@pytest.mark.parametrize("values", [(), (1, 4), (3,)])
def test_a_label_with_few_structures_or_none(tmp_path, values):
    label = LABEL.with_array(LABEL.array * np.isin(LABEL.array, values))
    paths = ours(tmp_path, label=label)
    assert np.array_equal(read_label(paths[0], scan=SCAN).array, label.array)
    assert [violations(path) for path in paths] == [[], []]


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_source_with_blanked_attributes_and_a_broken_code(tmp_path):
    odd = {
        "PatientSex": "U",
        "PatientBirthDate": "unknown",
        "StudyTime": "",
        "SliceThickness": None,
    }
    odd |= {"FrameOfReferenceUID": "", "ProcedureCodeSequence": [dataset_of(CodeMeaning="CT")]}
    datasets = ct_series(SCAN, "Åsa <b>x</b>", **odd)
    for dataset in datasets:
        del dataset.AccessionNumber, dataset.StudyID, dataset.ReferringPhysicianName
    for path in write_files(datasets, tmp_path / "series"):
        dataset = pydicom.dcmread(path)
        dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = ""
        dataset.save_as(path)
    made = Provenance("scan", "a\\b^c=d\n" + "é" * 99, 1.7e9)
    paths = ours(tmp_path, [], made=made)
    assert [violations(path) for path in paths] == [[], []]
    assert {pydicom.dcmread(path).PatientID for path in paths} == {"Åsa <b>x</b>"}
    assert np.array_equal(read_label(paths[0], scan=SCAN).array, LABEL.array)


def test_the_patients_name_is_copied_and_never_logged(tmp_path, caplog, recwarn):
    caplog.set_level("INFO")
    paths = ours(tmp_path, ct_series(SCAN, PatientName="Ünnamed"))
    assert [pydicom.dcmread(path).PatientName for path in paths] == ["Ünnamed"] * 2
    assert "nnamed" not in caplog.text + str([warning.message for warning in recwarn])


def test_a_label_map_seg(tmp_path):
    seg = foreign_seg(SERIES, MASKS, kind="LABELMAP", omit_empty_frames=False)
    assert np.array_equal(read(seg, tmp_path), LABEL.array)


def test_a_multi_frame_source_is_referred_to_by_frame(tmp_path):
    paths = ours(tmp_path, [multi_frame(SERIES[::-1])])
    assert [violations(path) for path in paths] == [[], []]
    first = pydicom.dcmread(paths[0]).PerFrameFunctionalGroupsSequence[0]
    assert first.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber == 20
    seg = pydicom.dcmread(paths[0])
    classes = {x.value for x in seg.iterall() if x.keyword == "ReferencedSOPClassUID"}
    assert classes == {pydicom.uid.EnhancedCTImageStorage}


def test_objects_are_dated_by_their_label_and_not_by_when_they_were_built(tmp_path):
    def times(folder):
        elements = (x for path in ours(folder, SERIES) for x in pydicom.dcmread(path).iterall())
        return [x.value for x in elements if x.VR in ("DA", "TM", "DT")]

    assert times(tmp_path / "first") == times(tmp_path / "second")


def test_a_note_of_withdrawal_is_valid(tmp_path):
    note = withdrawal(source_of(SERIES, tmp_path)[1], "1.2.3", "1.2.4", MADE)
    assert violations(write_files([note], tmp_path)[0]) == []


@settings(max_examples=15)
@given(
    shape=st.sampled_from([(23, 38, 5), (5, 3, 9), (16, 16, 2)]),
    seed=st.integers(0, 999),
    tilt=st.sampled_from([0, 0.4]),
)
def test_any_label_on_any_grid_comes_back(tmp_path_factory, shape, seed, tilt):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("any")
    affine = np.eye(4)
    affine[:3, :3] = np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.uniform(0.5, 4, 3)
    affine[:3, 2] += tilt * affine[:3, 1]
    affine[:3, 3] = rng.uniform(-900, 900, 3)
    scan, origin = source_of(ct_series(Volume(np.zeros(shape, np.int16), affine)), folder)
    kept = rng.random(shape[2]) < 0.7
    label = scan.with_array((rng.integers(0, 5, shape) * kept).astype(np.uint8))
    (path,) = write_files(segmentation(label, origin, MADE)[:1], folder)
    assert np.array_equal(read_label(path, scan=scan).array, label.array)
    if kept.all():
        assert read_label(path).same_grid(scan)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"omit_empty_frames": False},
        {"kind": "FRACTIONAL"},
        {"kind": "FRACTIONAL", "transfer_syntax_uid": pydicom.uid.RLELossless},
    ],
    ids=json.dumps,
)
def test_another_tools_seg_is_read_by_name(tmp_path, options):
    names = {
        "Cyst": "cyst",
        "Left kidney": "kidney_left",
        "Mass": "tumor",
        "Kidney R": "kidney_right",
    }
    seg = foreign_seg(SERIES, {own: MASKS[name] for own, name in names.items()}, **options)
    assert np.array_equal(read(seg, tmp_path), LABEL.array)


@pytest.mark.parametrize("order", [1, -1])
def test_odd_sized_frames_in_either_order_with_the_empty_ones_left_out(tmp_path, order):
    box = slice(10, 48), slice(15, 38), slice(None)
    scan, label = SCAN.crop(box), LABEL.crop(box).array.copy()
    label[:, :, 9] = 0
    seg = foreign_seg(ct_series(scan), {n: label == v for n, v in NAMES.items()}, kind="FRACTIONAL")
    frames = seg.pixel_array[::order] > 0
    seg.PerFrameFunctionalGroupsSequence = seg.PerFrameFunctionalGroupsSequence[::order]
    seg.update({"SegmentationType": "BINARY", "BitsAllocated": 1, "BitsStored": 1, "HighBit": 0})
    del seg.MaximumFractionalValue
    seg.PixelData = pydicom.pixels.pack_bits(frames.ravel())
    assert (seg.Rows, seg.Columns) == (23, 38)
    assert np.array_equal(read(seg, tmp_path, scan=scan), label)


def test_a_whole_kidney_without_a_side_under_its_lesions_and_beside_a_liver(tmp_path):
    liver = np.zeros(SCAN.shape, bool)
    liver[:4, :4] = True
    masks = {
        ("Segment 1", KIDNEY): LABEL.array > 0,
        ("Liver", Code("10200004", "SCT", "Liver")): liver,
        "tumour": MASKS["tumor"],
        "cyst": MASKS["cyst"],
    }
    assert np.array_equal(read(foreign_seg(SERIES, masks), tmp_path), LABEL.array)


def test_a_side_comes_from_the_code_and_must_agree_with_the_name(tmp_path):
    seg = foreign_seg(SERIES, {("Segment 1", KIDNEY): MASKS["kidney_right"]})
    kind = seg.SegmentSequence[0].SegmentedPropertyTypeCodeSequence[0]
    kind.SegmentedPropertyTypeModifierCodeSequence = [hd.sr.CodedConcept("7771000", "SCT", "Left")]
    assert np.unique(read(seg, tmp_path)).tolist() == [0, 2]
    seg.SegmentSequence[0].SegmentLabel = "right kidney"
    with pytest.raises(LabelError, match="different sides"):
        read(seg, tmp_path)


def test_another_tools_seg_alone_does_not_look_cut_off(tmp_path):
    (path,) = write_files([foreign_seg(SERIES, MASKS)], tmp_path)
    found, true = api.measure(path)["kidneys"], measure_ct(LABEL)["kidneys"]
    for side in ("right", "left"):
        assert found[side]["volume_ml"] == true[side]["volume_ml"]
        assert not found[side]["truncated"]


def test_what_is_refused(tmp_path):
    seg = foreign_seg(SERIES, MASKS)
    with pytest.raises(LabelError, match="another series"):
        read(seg, tmp_path, series_uid="1.2.3")
    with pytest.raises(GeometryError, match="do not lie on the scan's slices"):
        read(seg, tmp_path, scan=SCAN.crop((slice(None), slice(None), slice(None, None, 2))))
    with pytest.raises(GeometryError, match="do not lie on the scan's slices"):
        seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = 9
        read(seg, tmp_path, scan=Volume(SCAN.array, SCAN.affine @ np.diag([1, 1, 0.5, 1])))
    with pytest.raises(LabelError, match="unknown structure 'tumr'"):
        spleen = Code("78961009", "SCT", "Spleen")
        read(foreign_seg(SERIES, {("tumr", spleen): MASKS["tumor"]}), tmp_path)
    with pytest.raises(LabelError, match="unknown structure 'liver tumor'"):
        neoplasm = Code("108369006", "SCT", "Neoplasm")
        read(foreign_seg(SERIES, {("liver tumor", neoplasm): MASKS["tumor"]}), tmp_path)
    with pytest.raises(UnreadableError, match="DICOM CT file, and not a SEG"):
        read(SERIES[0], tmp_path)
    seg.PixelData = seg.PixelData[:-1000]
    with pytest.raises(UnreadableError, match="the SEG is cut short"):
        read(seg, tmp_path)
