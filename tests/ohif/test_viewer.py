"""The loop in Chromium, with a real mouse, against a real Orthanc.

Pages are slow to load without a GPU, so the tests share one browser and follow on from each other.
"""

import signal
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, replace
from io import BytesIO

import numpy as np
import pydicom
import pytest
from PIL import Image
from playwright.sync_api import expect
from pydicom.encaps import encapsulate
from scipy import ndimage

from renal.server.accounts import Accounts, Role
from renal_core.formats.ct_series import ct_series
from renal_core.mr_phantom import mr_phantom
from renal_core.phantom import Phantom
from renal_core.volume import LPS_TO_RAS, Volume
from tests.support.browser import browsing
from tests.support.orthanc import running_orthanc, stored
from tests.support.server import serving, wait_for

PATIENT, PASSWORD = "<b>x</b>", "a long enough password"

#: A square on the patient's right, on one slice, and the only white on screen.
MARK_HU = 1000
MARK = np.s_[14:21, 26:33, 6]

expect.set_options(timeout=120_000)


@dataclass
class Series:
    datasets: list
    mark_lps: list

    @property
    def mark(self):
        """By file, row and column."""
        return (
            np.array([x.pixel_array + x.get("RescaleIntercept", 0) for x in self.datasets])
            == MARK_HU
        )

    @property
    def uid(self):
        return self.datasets[0].SeriesInstanceUID


def marked(turn=lambda scan: scan, patient="phantom", **attributes):
    phantom = Phantom(1, tumors=(("left", 40),), shape=(127, 90, 21), spacing_mm=(2.7, 2.9, 6))
    scan = phantom.render()[0]
    scan.array.clip(max=200, out=scan.array)
    scan.array[MARK] = MARK_HU
    scan = turn(scan)
    centre = scan.to_mm(np.argwhere(scan.array == MARK_HU).mean(axis=0))
    datasets = ct_series(scan, patient, **attributes)
    return Series(datasets, (LPS_TO_RAS[:3, :3] @ centre).tolist())


def marked_mr():
    """Coronal, with the mark in a corner."""
    upright = mr_phantom(coronal=True)[0].canonical().crop(np.s_[::-1, :, :])
    scan = Volume(upright.array.transpose(2, 0, 1), upright.affine[:, [2, 0, 1, 3]], "MR")
    values = (scan.array * (0.8 * MARK_HU / scan.array.max())).astype(np.int16)
    values[3:14, 3:14, 9] = MARK_HU
    scan = replace(scan, array=values)
    centre = LPS_TO_RAS[:3, :3] @ scan.to_mm(np.array([8, 8, 9]))
    return Series(ct_series(scan, "mr", PatientAge="040Y", PatientSize="176"), centre.tolist())


def feet_first(scan):
    """Columns run to the right, so the normal points to the feet, against the instance numbers."""
    return scan.crop(np.s_[::-1, :, :])


def tilted(scan):
    affine, angle = scan.affine.copy(), np.radians(15)
    affine[:3, 1] = np.array([0, -np.cos(angle), np.sin(angle)]) * scan.spacing_mm[1]
    return Volume(scan.array, affine)


def with_other_images(series):
    """The series' files, with a later phase that has no mark, and a scout."""
    shared = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    uids = {name: series.datasets[0].get(name) for name in shared}
    later = marked(feet_first, AcquisitionNumber=2, **uids).datasets
    for dataset in later:
        dataset.PixelData = bytes(len(dataset.PixelData))
    scout = marked(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **uids).datasets[0]
    scout.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
    return [*series.datasets, *later, scout]


def as_jpeg2000(dataset):
    packed, file = deepcopy(dataset), BytesIO()
    pixels = Image.fromarray(dataset.pixel_array.clip(min=0).astype(np.uint16))
    pixels.save(file, "JPEG2000", no_jp2=True)
    packed.PixelData, packed.PixelRepresentation = encapsulate([file.getvalue()]), 0
    packed["PixelData"].VR, packed["PixelData"].is_undefined_length = "OB", True
    packed.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
    return packed


def segments_on(series, orthanc):
    """For each name in the series' newest SEG, a mask by file, row and column."""
    segs = [
        pydicom.dcmread(BytesIO(file))
        for file in stored(
            orthanc, Modality="SEG", StudyInstanceUID=series.datasets[0].StudyInstanceUID
        )
    ]
    seg = max(segs, key=lambda seg: (seg.ContentDate, seg.ContentTime))
    names = {item.SegmentNumber: item.SegmentLabel for item in seg.SegmentSequence}
    covered = defaultdict(lambda: np.zeros_like(series.mark))
    places = np.array([dataset.ImagePositionPatient for dataset in series.datasets])
    planes = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for frame, plane in zip(seg.PerFrameFunctionalGroupsSequence, planes, strict=True):
        place = frame.PlanePositionSequence[0].ImagePositionPatient
        (file,) = np.flatnonzero(np.abs(places - place).max(axis=1) < 0.01)
        name = names[frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber]
        covered[name][file] |= plane > 0
    return covered


class Viewer:
    def __init__(self, browser, server, orthanc, folder):
        self.browser, self.server, self.orthanc, self.folder = browser, server, orthanc, folder
        self.page = browser.page
        self.state = self.page.locator("#renal-state")
        self.problem = self.page.locator("#renal-problem")
        self.axial = self.page.locator("[data-viewport-uid=axial]")

    def add(self, series, datasets=None):
        self.orthanc.upload(datasets or series.datasets)
        info = "/datastore/image/info"
        wait_for(lambda: self.server.http.get(info, params={"image": series.uid}).is_success)
        return series

    def open(self, series):
        self.page.goto(f"{self.server.url}/ohif/open?image={series.uid}")
        self.settle()

    def settle(self):
        expect(self.page.locator("#renal-progress")).to_be_hidden()
        assert not self.problem.is_visible(), self.problem.inner_text()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def choose(self, *labels):
        for label in labels:
            self.page.locator("#renal-controls label", has_text=label).first.click()

    def picture(self, view=None):
        self.page.evaluate("new Promise(r => requestAnimationFrame(() => setTimeout(r, 100)))")
        file = self.page.screenshot(clip=(view or self.axial).bounding_box())
        return np.asarray(Image.open(BytesIO(file)).convert("RGB")).astype(int)

    def keep_screenshot(self, name):
        self.page.screenshot(path=self.folder / f"{name}.png")

    def find_mark(self, series, plane="axial"):
        """Where the mark is on screen, going by the pixels alone."""
        self.page.evaluate(
            """([plane, mm]) => services.cornerstoneViewportService.getCornerstoneViewport(plane)
                .jumpToWorld(mm)""",
            [plane, series.mark_lps],
        )
        view = self.page.locator(f"[data-viewport-uid={plane}]")

        def white():
            found = ndimage.binary_erosion(self.picture(view).min(axis=2) > 228, iterations=4)
            return np.argwhere(found).tolist()

        self.page.keyboard.press("l")
        (y, x), box = np.mean(wait_for(white), axis=0), view.bounding_box()
        self.page.keyboard.press("l")
        assert x < box["width"] / 2, "the patient's right belongs on the left of the screen"
        return box["x"] + x, box["y"] + y

    def stroke(self, x, y, reach=4):
        mouse = self.page.mouse
        mouse.move(x - reach, y)
        mouse.down()
        mouse.move(x + reach, y, steps=2)
        mouse.up()

    def click_correction(self, x, y):
        with self.page.expect_response("**/infer/*_clicks?*"):
            self.page.mouse.click(x, y)
        self.settle()

    def submit(self, series):
        self.press("Submit")
        self.settle()
        expect(self.state).to_contain_text("In the archive")
        return segments_on(series, self.orthanc)


def assert_stroke(series, mask, most=25):
    """A stroke of radius 5 mm lies in the middle of the mark, and on no other slice."""
    stroke = np.argwhere(mask & ndimage.binary_dilation(series.mark, np.ones((3, 3, 3))))
    assert series.mark[tuple(stroke.T)].all()
    assert 7 <= len(stroke) <= most
    assert stroke.mean(axis=0) == pytest.approx(np.argwhere(series.mark).mean(axis=0), abs=0.5)


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ohif")
    with (
        running_orthanc(folder / "orthanc") as orthanc,
        serving(orthanc.dicomweb_url, workspace=folder / "workspace") as server,
        browsing(1100, 720) as browser,
    ):
        yield Viewer(browser, server, orthanc, folder)


@pytest.fixture(scope="module")
def first(viewer):
    """The only case, opened as the next one."""
    series = viewer.add(marked(patient=PATIENT))
    viewer.page.goto(f"{viewer.server.url}/ohif/")
    viewer.page.wait_for_url(f"**/ohif/open?image={series.uid}")
    viewer.settle()
    return series


@pytest.fixture(autouse=True)
def clean(viewer, request):
    yield
    viewer.keep_screenshot(request.node.name)
    errors, viewer.browser.errors[:] = list(viewer.browser.errors), []
    assert (viewer.browser.outside, errors) == ([], [])


def test_the_next_case_opens_with_its_draft(viewer, first):
    expect(viewer.state).to_contain_text("draft")
    expect(viewer.page.locator("#renal-panel h1")).to_have_text(PATIENT)
    assert viewer.page.locator("b").count() == 0


def test_a_doubtful_slice_is_a_click_away(viewer, first):
    button = viewer.page.locator("#renal-doubtful button", has_text="Axial").last
    button.click()
    expect(viewer.axial.locator("xpath=..")).to_contain_text(f"{button.inner_text()[6:]}/21")


def test_the_uncertainty_shows_and_leaves_the_label_alone(viewer, first):
    def yellow():
        red, green, blue = viewer.picture().T
        return np.count_nonzero(np.minimum(red, green) > blue + 4)

    before = yellow()
    viewer.choose("uncertainty")
    viewer.settle()
    assert yellow() > before
    viewer.keep_screenshot("uncertainty")
    viewer.choose("uncertainty")
    assert yellow() == before
    expect(viewer.state).to_contain_text("draft")


def test_a_stroke_arrives_in_orthanc_on_the_mark_and_under_its_name(viewer, first):
    viewer.choose("Cyst", "Brush")
    viewer.stroke(*viewer.find_mark(first))
    expect(viewer.state).to_have_text("Changes not submitted")
    assert_stroke(first, viewer.submit(first)["cyst"])
    expect(viewer.page.locator("#renal-tables")).to_contain_text("Cyst, ")
    expect(viewer.page.locator("#renal-tables")).to_contain_text("The slices are 6.0 mm apart")
    report = viewer.page.get_by_role("link", name="Report").get_attribute("href")
    assert viewer.server.http.get(report).is_success


def test_a_labelled_case_reopens_with_its_label_and_can_be_erased(viewer, first):
    viewer.open(first)
    expect(viewer.state).to_contain_text("In the archive")
    expect(viewer.page.locator("#renal-tables")).to_contain_text("Cyst, ")
    assert_stroke(first, viewer.submit(first)["cyst"])
    place = viewer.find_mark(first)
    for key in "e]]]]]]":
        viewer.page.keyboard.press(key)
    viewer.stroke(*place)
    assert not viewer.submit(first)["cyst"][first.mark].any()


def test_undo_brings_the_erased_stroke_back(viewer, first):
    viewer.page.keyboard.press("Control+z")
    expect(viewer.state).to_have_text("Changes not submitted")
    viewer.press("Redo")
    expect(viewer.state).to_contain_text("In the archive")
    viewer.press("Undo")
    assert_stroke(first, viewer.submit(first)["cyst"])


def test_clicks_add_and_remove(viewer, first):
    viewer.press("Redo")
    place = viewer.find_mark(first)
    viewer.choose("Tumour", "Click to add")
    viewer.click_correction(*place)
    viewer.keep_screenshot("click")
    middle = tuple(np.argwhere(first.mark).mean(axis=0).astype(int))
    assert viewer.submit(first)["tumor"][middle]
    viewer.choose("Click to remove")
    viewer.click_correction(*place)
    assert not viewer.submit(first)["tumor"][middle]


def test_a_quick_stroke_of_the_ball_in_a_side_view_has_no_gaps(viewer, first):
    viewer.choose("Cyst", "Brush", "3D")
    box = viewer.page.locator("[data-viewport-uid=coronal]").bounding_box()
    viewer.stroke(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, reach=60)
    boxes = ndimage.find_objects(ndimage.label(viewer.submit(first)["cyst"])[0])
    columns, rows, files = max([part.stop - part.start for part in box[::-1]] for box in boxes)
    # The radius is 11 mm by now, and voxels are 6 mm high and 2.9 mm deep.
    assert (files, rows) in ((3, 7), (4, 7))
    assert columns > 50


@pytest.mark.parametrize(
    "change", ["planes.reverse()", "planes.pop()", "planes[2].rowCosines = [-1, 0, 0]", ""]
)
def test_a_label_is_refused_unless_it_lies_on_the_slices(viewer, first, change):
    script = """async (image) => {
        const { checkSameGrid, readNifti } = await import("/ohif/renal/grid.js");
        const response = await fetch(`/datastore/label?image=${image}`);
        const label = await readNifti(await response.blob());
        const planes = services.cornerstoneViewportService.getCornerstoneViewport("axial")
            .getImageIds().map((id) => ({ ...cornerstone.metaData.get("imagePlaneModule", id) }));
        CHANGE;
        try { checkSameGrid(planes, label); return "" } catch (error) { return error.message }
    }"""
    refusal = viewer.page.evaluate(script.replace("CHANGE", change), first.uid)
    assert ("do not lie where" in refusal) == bool(change)


def test_a_flipped_series_with_a_scout_and_another_phase(viewer):
    series = marked(feet_first, PatientPosition="FFS")
    viewer.open(viewer.add(series, with_other_images(series)))
    viewer.choose("Cyst", "Brush")
    viewer.stroke(*viewer.find_mark(series))
    assert_stroke(series, viewer.submit(series)["cyst"])


def test_skipping_the_last_case_ends_the_list(viewer):
    """The second phase of the flipped series is a case of its own."""
    viewer.press("Next case")
    viewer.page.wait_for_url("**/ohif/open?image=*_2")
    viewer.settle()
    assert (viewer.picture().min(axis=2) > 100).mean() < 0.02, "this phase is all air"
    viewer.page.once("dialog", lambda dialog: dialog.accept("nothing to see"))
    viewer.press("Skip")
    expect(viewer.page.locator("#renal-notice")).to_contain_text("No case is waiting")


def test_a_coronal_mr_series_gets_its_own_model_and_labels(viewer):
    series = viewer.add(marked_mr())
    viewer.open(series)
    structures = viewer.page.locator("#renal-controls label:has([name=segment])")
    expect(structures).to_have_text(["Right kidney", "Left kidney", "Liver"])
    expect(viewer.page.locator("[name=tool]")).to_have_count(2)
    coronal = viewer.page.locator("[data-viewport-uid=coronal]").bounding_box()
    assert coronal["width"] > viewer.axial.bounding_box()["width"]
    viewer.keep_screenshot("mr_draft")
    viewer.choose("Liver", "Brush")
    viewer.stroke(*viewer.find_mark(series, "coronal"), reach=1)
    segments = viewer.submit(series)
    assert_stroke(series, segments["liver"], most=30)
    assert set(segments) == {"kidney_right", "kidney_left", "liver"}
    expect(viewer.page.locator("#renal-tables")).to_contain_text("Mayo class")
    figures = viewer.server.http.get("/report/measurements", params={"image": series.uid}).json()
    assert (figures["age_years"], figures["height_m"]) == (40, 1.76)
    study = series.datasets[0].StudyInstanceUID
    (report,) = stored(viewer.orthanc, Modality="SR", StudyInstanceUID=study)
    assert b"total_kidney" in report and b"10200004" in report


@pytest.fixture(scope="module")
def last(viewer):
    """A compressed scan under a tilted gantry, with a stroke that is not submitted."""
    series = marked(tilted)
    viewer.open(viewer.add(series, [as_jpeg2000(dataset) for dataset in series.datasets]))
    viewer.axial.dblclick()
    expect(viewer.page.locator("canvas.cornerstone-canvas")).to_have_count(1)
    viewer.choose("Cyst", "Brush")
    viewer.stroke(*viewer.find_mark(series))
    viewer.axial.dblclick()
    expect(viewer.page.locator("canvas.cornerstone-canvas")).to_have_count(3)
    expect(viewer.state).to_have_text("Changes not submitted")
    return series


def test_leaving_unsaved_work_needs_a_yes(viewer, last):
    asked = []

    def refuse(dialog):
        asked.append(dialog.type)
        dialog.dismiss()

    viewer.page.on("dialog", refuse)
    viewer.press("Next case")
    viewer.page.get_by_role("link", name="Worklist").click(no_wait_after=True)
    wait_for(lambda: viewer.page.evaluate("1") and len(asked) == 2)
    viewer.page.remove_listener("dialog", refuse)
    assert asked == ["confirm", "beforeunload"]
    expect(viewer.state).to_have_text("Changes not submitted")


def test_a_failed_submit_gives_its_cause_and_loses_nothing(viewer, last):
    viewer.page.context.set_offline(True)
    viewer.press("Submit")
    expect(viewer.problem).to_contain_text("The server does not answer")
    viewer.page.context.set_offline(False)

    Accounts(viewer.folder / "workspace").add("reader1", Role.annotator, PASSWORD)
    viewer.press("Try again")
    expect(viewer.problem).to_contain_text("logged out")
    viewer.keep_screenshot("logged_out")
    with viewer.page.context.expect_page() as opened:
        viewer.problem.get_by_role("link").click()
    opened.value.fill("[name=username]", "reader1")
    opened.value.fill("[name=password]", PASSWORD)
    with opened.value.expect_navigation():
        opened.value.press("[name=password]", "Enter")
    opened.value.close()

    viewer.orthanc.process.send_signal(signal.SIGSTOP)
    try:
        viewer.press("Try again")
        expect(viewer.state).to_contain_text("not yet in the archive")
        viewer.keep_screenshot("pending")
    finally:
        viewer.orthanc.process.send_signal(signal.SIGCONT)
    expect(viewer.state).to_contain_text("In the archive")
    assert_stroke(last, segments_on(last, viewer.orthanc)["cyst"])
