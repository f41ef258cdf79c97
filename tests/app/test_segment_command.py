import json
import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK

import renal
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.models import MODELS
from tests.support.command import run_renal


def run(*arguments, python=()):
    command = [sys.executable, *python, "-m", "renal", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"COLUMNS": "120"}
    )


@pytest.fixture
def scan(tmp_path, abdomen):
    write_volume(abdomen[0], tmp_path / "in" / "[b]scan.nii.gz")
    return tmp_path / "in" / "[b]scan.nii.gz"


def test_a_scan_gives_a_label_and_measurements_without_heavy_imports(scan, tmp_path, capsys):
    done = run("segment", scan, "-o", tmp_path / "out", python=["-X", "importtime"])
    assert done.returncode == 0
    assert "[b]scan" in done.stdout and "Parenchyma, mL" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "openvino" in imported
    assert not imported & {
        "monai",
        "monailabel",
        "open3d",
        "pandas",
        "fastapi",
        "openvino_telemetry",
    }

    label = tmp_path / "out" / "[b]scan.nii.gz"
    figures = json.loads((tmp_path / "out" / "[b]scan.json").read_text())
    assert read_volume(label).same_grid(read_volume(scan))
    assert figures == renal.segment(scan).measurements
    measured = json.loads(run_renal(capsys, "measure", label, "--image", scan, "--json")[1])
    assert measured.items() <= figures.items()


def test_a_bad_file_gets_one_line_and_the_others_finish(scan, tmp_path):
    (tmp_path / "cut.nii.gz").write_bytes(scan.read_bytes()[:9000])
    SimpleITK.WriteImage(SimpleITK.ReadImage(scan), tmp_path / "[b]scan.mha")
    inputs = [
        tmp_path / "cut.nii.gz",
        tmp_path / "absent.nrrd",
        scan.parent,
        tmp_path / "[b]scan.mha",
    ]
    done = run("segment", *inputs, "-o", tmp_path / "out")
    assert done.returncode == 1
    absent, cut = done.stderr.splitlines()
    assert "absent.nrrd: no such file" in absent and "cut.nii.gz: not a readable NIfTI" in cut
    one, other = (read_volume(path).array for path in (tmp_path / "out").glob("*.nii.gz"))
    assert one.any() and np.array_equal(one, other)


def test_neither_a_scan_nor_an_edited_label_is_written_over(scan, tmp_path, capsys):
    before = scan.read_bytes()
    errors = run_renal(capsys, "segment", scan, "-o", scan.parent, "--overwrite")[2]
    assert "would replace the scan" in errors and scan.read_bytes() == before

    label = tmp_path / "out" / scan.name
    assert [run_renal(capsys, "segment", scan, "-o", label.parent)[0] for _ in range(2)] == [0, 0]
    label.write_bytes(b"edited")
    assert "--overwrite" in run_renal(capsys, "segment", scan, "-o", label.parent)[2]
    assert label.read_bytes() == b"edited"


def test_an_unknown_model_is_one_line(scan, tmp_path, capsys):
    status, _, errors = run_renal(capsys, "segment", scan, "-o", tmp_path, "--model", "liver")
    assert status == 1
    assert errors == f"error: unknown model 'liver'; the models are {', '.join(MODELS)}\n"


def test_the_demo_prints_measurements_of_its_phantoms(capsys):
    status, text, _ = run_renal(capsys, "demo", "--no-serve")
    assert status == 0 and "generated phantoms" in text and "Parenchyma, mL" in text
