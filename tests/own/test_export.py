import gzip
import json

import numpy as np
import pytest

from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal_core.formats.volumes import read_volume
from tests.support import own
from tests.support.command import run_renal
from tests.support.modalities import case
from tests.support.orthanc import running_orthanc, upload_scan

DATASET = "Dataset501_Kidneys"


def exported(capsys, studies, folder, *options):
    status, _, err = run_renal(capsys, "export", "--studies", studies, "-o", folder, *options)
    assert (status, err) == (0, "")
    return (json.loads((folder / x).read_text()) for x in ("dataset.json", "splits_final.json"))


def test_cases_are_nameless_and_split_by_patient_as_ours_are(tmp_path, capsys):
    scan, label = own.small_phantom(1, tumors=(), cysts=(("left", 30),))
    names = [f"Doe{n}_visit{visit}" for n in range(6) for visit in (1, 2)]
    cases = dict.fromkeys(names, (scan, label)) | {"Doe7": (scan, None)}
    studies, folder = own.write_study(tmp_path / "studies", cases), tmp_path / "raw" / DATASET
    ours = studies / ".renal" / "models" / "ct_kidney_tumor" / "split.json"
    ours.parent.mkdir(parents=True)
    before = {f"Doe{n}": n in (0, 3) for n in range(6)}
    ours.write_text(json.dumps({"format_version": 1, "validation": before}))

    dataset, folds = exported(capsys, studies, folder, "--key", tmp_path / "key.json")
    assert dataset["labels"] == {"background": 0, "kidney_right": 1, "kidney_left": 2, "cyst": 3}
    key = json.loads((tmp_path / "key.json").read_text())["scans"]
    assert sorted(key.values()) == names and dataset["numTraining"] == 12
    patients = [{x: {key[name][:4] for name in fold[x]} for x in fold} for fold in folds]
    assert len(folds) == 5 and patients[0]["val"] == {"Doe0", "Doe3"}
    assert not any(fold["train"] & {*fold["val"], "Doe0", "Doe3"} for fold in patients)
    assert sorted(name for fold in folds for name in fold["val"]) == sorted(key)

    image = read_volume(folder / "imagesTr" / "patient0001_01_0000.nii.gz")
    written = read_volume(folder / "labelsTr" / "patient0001_01.nii.gz")
    assert np.array_equal(image.array, scan.array) and written.same_grid(scan)
    assert np.array_equal(written.array, label.array.clip(max=3))
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = path.read_bytes()
        assert b"Doe" not in bytes(path) + (
            gzip.decompress(content)[:352] if path.suffix == ".gz" else content
        )
    assert [path.name for path in folder.parent.iterdir()] == [DATASET]


def test_a_label_without_a_liver_does_not_teach_that_there_is_none(tmp_path, capsys):
    scan, label = case("mr")
    kidneys = label.with_array(label.array * (label.array < 3))
    studies = own.write_study(tmp_path / "studies", {"a1": (scan, label), "b2": (scan, kidneys)})
    dataset, _ = exported(capsys, studies, tmp_path / DATASET)
    assert (dataset["channel_names"], dataset["labels"]["ignore"]) == ({"0": "MR"}, 4)
    values = [np.unique(read_volume(x).array).tolist() for x in tmp_path.glob("Data*/labelsTr/*")]
    assert sorted(values) == [[0, 1, 2, 3], [1, 2, 4]]


@pytest.mark.parametrize(
    ("cases", "output", "cause"),
    [
        (["ct"], "kidneys", "a name such as Dataset501"),
        (["ct"], f"studies/{DATASET}", "outside the folder of scans"),
        (["ct"], "Dataset502_Taken", "exists"),
        ([], DATASET, "no scan has a final label"),
        (["ct", "mr"], DATASET, "name one with --model"),
    ],
)
def test_what_cannot_be_exported_is_refused(tmp_path, capsys, cases, output, cause):
    (tmp_path / "studies").mkdir()
    (tmp_path / "Dataset502_Taken" / "imagesTr").mkdir(parents=True)
    studies = own.write_study(tmp_path / "studies", {name: case(name) for name in cases})
    status, _, err = run_renal(capsys, "export", "--studies", studies, "-o", tmp_path / output)
    assert (status, cause in err, (tmp_path / DATASET).exists()) == (1, True, False), err


def test_an_archives_labels_are_exported_from_a_new_workspace(tmp_path, capsys):
    scan, label = case("ct")
    with running_orthanc(tmp_path / "orthanc") as orthanc:
        upload_scan(orthanc, scan, "Doe")
        store = open_datastore(Settings(studies=orthanc.dicomweb_url, workspace=tmp_path / "first"))
        store.sync()
        store.save_label(store.scans()[0], label, tag="final", author="reader1", info={})
        store.sync()
        exported(capsys, orthanc.dicomweb_url, tmp_path / DATASET, "--workspace", tmp_path / "new")
    written = read_volume(tmp_path / DATASET / "labelsTr" / "patient0001_01.nii.gz")
    assert np.array_equal(written.canonical().array, label.canonical().array)
