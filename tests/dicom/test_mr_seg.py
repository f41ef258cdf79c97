from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest
from pytest import approx

from renal_core.formats.ct_series import ct_series
from renal_core.formats.dicom_origin import Origin
from renal_core.formats.label_files import read_label
from renal_core.formats.provenance import Provenance
from renal_core.formats.sr_writer import label_documents
from renal_core.formats.volumes import only_source
from renal_core.labels import Mr
from renal_core.measurements.mayo import Person, with_mayo
from renal_core.measurements.mr import measure_mr
from renal_core.volume import Volume
from tests.support.dicom import foreign_seg, violations, write_files
from tests.support.shapes import kidneys_and_liver

UPRIGHT = kidneys_and_liver(1.6, spacing=(6, 9, 6))
#: Columns run to the left, rows to the feet and slices to the back.
LABEL = Volume(UPRIGHT.array.transpose(0, 2, 1), UPRIGHT.affine[:, [0, 2, 1, 3]], "MR").crop(
    np.s_[::-1, ::-1, ::-1]
)
SCAN = replace(LABEL, array=100 * LABEL.array.astype("i2"))
SERIES = ct_series(SCAN, PatientAge="040Y", PatientSize="1.76")
FIGURES = with_mayo(measure_mr(LABEL), Person(40, 1.76))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mr")
    write_files(SERIES, folder / "scan")
    origin = Origin.of(only_source(folder / "scan").dicom)
    made = Provenance(SERIES[0].SeriesInstanceUID, "reader1", 1.7e9)
    return write_files(label_documents(LABEL, FIGURES, origin, made), folder)


def test_both_objects_are_valid(files):
    assert [violations(path) for path in files] == [[], []]


def test_the_seg_codes_the_liver_and_comes_back_whole(files):
    seg = hd.seg.segread(files[0])
    kinds = [seg.get_segment_description(n).segmented_property_type.value for n in (1, 2, 3)]
    assert kinds == ["64033007", "64033007", "10200004"]
    for scan in (None, SCAN):
        label = read_label(files[0], scan=scan)
        assert label.modality == "MR" and label.same_grid(LABEL)
        assert np.array_equal(label.array, LABEL.array)


def test_the_report_holds_the_volumes_and_the_class(files):
    content = hd.sr.srread(files[1]).content
    groups = [
        *content.get_volumetric_roi_measurement_groups(),
        *content.get_image_measurement_groups(),
    ]
    named = {group.tracking_identifier: group for group in groups}
    liver, total = (
        [x.value for x in named[k].get_measurements()] for k in ("liver", "total_kidney")
    )
    assert liver == [FIGURES["liver"]["volume_ml"]]
    assert named["liver"].finding_sites[0].value.meaning == "Liver"
    assert total == approx([1415, 1415 / 1.76], rel=0.02)
    assert named["total_kidney"].get_qualitative_evaluations()[-1].value.meaning == "Class 1C"


def test_another_tools_cysts_count_as_their_kidney(tmp_path):
    cysts = (LABEL.array < Mr.liver) & (LABEL.array > 0) & (np.arange(LABEL.shape[2]) == 10)
    masks = {x.name: (LABEL.array == x) & ~cysts for x in Mr} | {"Cyst": cysts}
    (path,) = write_files([foreign_seg(SERIES, masks)], tmp_path)
    assert cysts.any() and np.array_equal(read_label(path, scan=SCAN).array, LABEL.array)
