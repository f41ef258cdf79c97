"""``renal import``, and folders that hold labels of two codings."""

import json
import shutil

import numpy as np
import pytest

from renal import batch, terminal
from renal.tables import Rows
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import read_volume, write_volume
from tests.app.test_evaluate import AS_KITS, TUMOR, evaluated, pair, write
from tests.support.command import run_renal

NOTE = {"format_version": 1, "model": "ct_kidney_tumor", "model_version": "1"}
LABEL = pair(TUMOR)
SCAN = LABEL.with_array(np.where(LABEL.array > 0, 150, -100).astype(np.int16))


@pytest.fixture
def study(tmp_path):
    for name in ("a", "b_0000"):
        write_volume(SCAN, tmp_path / "study" / f"{name}.nii.gz")
    return tmp_path / "study"


def imported(capsys, labels, study, *options):
    return run_renal(capsys, "import", labels, "--studies", study, "--labels", "kits", *options)


def test_labels_are_recoded_and_those_that_do_not_fit_are_named(study, tmp_path, capsys):
    old = write(tmp_path / "old", AS_KITS, a=LABEL.crop(np.s_[::2, :, :]), b=LABEL, c=LABEL)
    status, text, error = imported(capsys, old, study)
    assert (status, "1 of 2 scans are labelled" in text) == (1, True)
    assert "a.nii.gz: the label" in error and "c.nii.gz: the study has no scan" in error
    assert (read_volume(study / "labels/final/b_0000.nii.gz").array == LABEL.array).all()


def test_another_final_label_is_replaced_only_when_asked(study, tmp_path, capsys):
    old = write(tmp_path / "old", AS_KITS, a=LABEL)
    assert "1 imported" in imported(capsys, old, study)[1]
    assert "1 already there" in imported(capsys, old, study)[1]
    write(old, AS_KITS, a=pair())
    assert "--overwrite" in imported(capsys, old, study)[2]
    assert "1 imported" in imported(capsys, old, study, "--overwrite")[1]


def test_a_coding_is_not_applied_to_what_renal_wrote(study, tmp_path, capsys):
    imported(capsys, write(tmp_path / "old", AS_KITS, a=LABEL), study)
    assert "1 already there" in imported(capsys, study, study, "--overwrite")[1]
    write(study / "labels" / "final", AS_KITS, b=LABEL)
    drafts = write(tmp_path / "drafts", a=LABEL, b=LABEL)
    for name in "ab":
        (drafts / f"{name}.json").write_text(json.dumps(NOTE))
    regions = evaluated(capsys, drafts, study, "--labels", "kits")["regions"]
    assert (regions["tumor"]["dice"]["n"], regions["tumor"]["dice"]["mean"]) == (2, 1)


def test_nothing_is_compared_if_most_labels_are_in_another_coding(tmp_path, capsys):
    ours = write(tmp_path / "ours", a=LABEL, b=LABEL, c=LABEL)
    theirs = write(tmp_path / "theirs", AS_KITS, a=LABEL, b=LABEL)
    shutil.copy(ours / "c.nii.gz", theirs)
    status, text, error = run_renal(capsys, "evaluate", ours, theirs)
    assert (status, text, "2 of 3" in error, "--labels kits" in error) == (1, "", True, True)


@pytest.mark.parametrize(("folders", "names"), [("ab", ["a", "b"]), ("a", ["root"])])
def test_dicom_of_several_studies_goes_by_its_subfolder(tmp_path, folders, names):
    for folder in folders:
        (tmp_path / "root" / folder).mkdir(parents=True)
        for index, dataset in enumerate(ct_series(SCAN.crop(np.s_[:8, :8, :4]))):
            dataset.save_as(tmp_path / "root" / folder / f"{index}.dcm")
    assert [source.name for source in batch.collect([tmp_path / "root"])[0]] == names


def test_a_wide_table_is_split_and_no_cell_is_broken(capsys, monkeypatch):
    monkeypatch.setattr(terminal.out, "_width", 40)
    cells = ["The first row", *(f"{n}0.5 ± 1.25" for n in range(4))]
    terminal.print_rows(Rows(("", *["A long header, mL"] * 4), [cells]))
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 40
    assert [text.count(cell) for cell in cells] == [4, 1, 1, 1, 1]
