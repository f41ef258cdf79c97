"""A real Orthanc: the viewer, and the training list beside MONAI Label's datastore."""

import logging
import tempfile
import zipfile
from functools import partial
from io import BytesIO
from itertools import islice
from types import SimpleNamespace

from benchmarks.speed import inputs
from benchmarks.speed.clients import MODEL, browser_page, served, upload, visit
from benchmarks.speed.harness import Once, alone, timed
from benchmarks.speed.inputs import SMALL_CT, USUAL_CT, ct_title
from renal.orthanc import private_orthanc
from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal_core.formats.ct_series import ct_series
from renal_core.phantom import Phantom
from tests.support.dicom import foreign_seg

_SERIES, _LABELLED = 500, 200


def viewer(run):
    with (
        private_orthanc(run.fresh()) as orthanc,
        served(orthanc.dicomweb_url, workspace=run.fresh()) as client,
        browser_page(webgl=True) as page,
    ):
        client.post(f"/infer/{MODEL}", upload("file", inputs.scrap_ct(run)))
        known = set()
        for slices in run.sizes(SMALL_CT, USUAL_CT):
            _store(orthanc, (path.read_bytes() for path in inputs.ct_dicom(run, slices).iterdir()))
            (image,) = set(client.listed(len(known) + 1)) - known
            known.add(image)
            title, label = ct_title(slices), inputs.ct_label(run, slices)
            draft = partial(client.post, f"/infer/{MODEL}?image={image}", save_label=True)
            yield run.row("Fetch a series, and draft it", title, http=Once(draft))
            opening = partial(_open, page, client.url(f"/ohif/open?image={image}"))
            yield run.row("Open OHIF, until the draft is drawn", title, browser=Once(opening))
            page.goto("about:blank")
            save = partial(client.save, image, label)
            yield run.row("Save a label as a DICOM SEG", title, http=Once(save))


def training_list(run):
    """A local scan and label file for each labelled series."""
    series, labelled = (5, 2) if run.quick else (_SERIES, _LABELLED)
    with private_orthanc(run.fresh()) as orthanc:
        _store(orthanc, map(_as_file, _tiny_series(series, labelled)))
        ours, stock = (
            alone(_listing_twice, lister, orthanc.dicomweb_url, run.fresh(), labelled)
            for lister in (_our_lister, _stock_lister)
        )
    for state, own, other in zip(("Cold", "Warm"), ours, stock, strict=True):
        yield {
            f"Training list, {labelled} of {series} tiny series": state,
            "MONAI Label": other,
            "Renal": own,
            "Faster by": f"{other / own:.1f}×",
        }


def _open(page, url):
    visit(page, url)
    page.locator("#renal-state[data-state=draft], #renal-problem:visible").first.wait_for()
    if page.is_visible("#renal-problem"):
        raise RuntimeError(page.inner_text("#renal-problem"))
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


def _store(orthanc, files):
    while batch := list(islice(files, 300)):
        with zipfile.ZipFile(packed := BytesIO(), "w") as archive:
            for number, content in enumerate(batch):
                archive.writestr(str(number), content)
        orthanc.http.post("/instances", content=packed.getvalue(), timeout=600).raise_for_status()


def _as_file(dataset):
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _tiny_series(series, labelled):
    """The SEGs are another tool's, so that ours has no short cut."""
    phantom = Phantom(1, tumors=(("left", 60),), shape=(32, 32, 8), spacing_mm=(11, 11, 22))
    scan, label = phantom.render()
    names = ("kidney_right", "kidney_left", "tumor")
    masks = {name: label.array == value for value, name in enumerate(names, 1)}
    for number in range(series):
        yield from (datasets := ct_series(scan, f"case{number}"))
        if number < labelled:
            yield foreign_seg(datasets, masks)


def _listing_twice(lister, url, folder, labelled):
    logging.disable(logging.WARNING)
    folder.mkdir()
    tempfile.tempdir = str(folder)  # The stock datastore leaves its temporary files behind.
    listing = lister(url, folder / "kept")

    def checked():
        assert len(listing()) == labelled

    return timed(checked, 1), timed(checked)


def _our_lister(url, folder):
    store = open_datastore(Settings(studies=url, workspace=folder))

    def listing():
        store.sync()
        return [
            (store.scan_path(store.scan(label.scan)), store.label_path(label))
            for label in store.labels(tag="final")
        ]

    return listing


def _stock_lister(url, folder):
    """Its SEG reader needs NumPy 1, so it gets a quicker one that only unpacks the frames."""
    import SimpleITK
    from monailabel.datastore.dicom import DICOMwebClientX, DICOMWebDatastore

    import pydicom_seg

    def read(seg):
        return SimpleNamespace(image=SimpleITK.GetImageFromArray(seg.pixel_array))

    pydicom_seg.MultiClassReader = partial(SimpleNamespace, read=read)
    return DICOMWebDatastore(DICOMwebClientX(url=url), {"Modality": "CT"}, str(folder)).datalist
