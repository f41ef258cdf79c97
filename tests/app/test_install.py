"""The package as users install it, away from the checkout."""

import site
import subprocess
import sys
import venv

import pytest

from renal_core.formats.volumes import write_volume
from tests.support.server import ROOT, serving


def files(folder):
    return {
        p: p.stat().st_mtime_ns
        for p in folder.rglob("*")
        if "__pycache__" not in p.parts and p.is_file()
    }


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_segments_and_serves_without_writing_into_site_packages(
    source, tmp_path, abdomen, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    # The new environment borrows the dependencies, but not the link to the checkout.
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    (packages,) = (tmp_path / "env/lib").glob("*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    install = [
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
    ]
    subprocess.run([python, *install, package], check=True)
    for name in ("renal_core", "pydicom_seg"):
        where = subprocess.check_output([python, "-c", f"import {name}; print({name}.__file__)"])
        assert where.decode().startswith(str(packages))
    before = files(packages)

    write_volume(abdomen[0], tmp_path / "studies/a.nii.gz")
    subprocess.run([tmp_path / "env/bin/renal", "segment", "studies", "-o", "out"], check=True)
    assert (tmp_path / "out/a.json").exists()
    with serving("studies", python=python) as server:
        assert server.http.post("/infer/ct_kidney_tumor?image=a&output=json").json()["kidneys"][
            "left"
        ]
        assert "Next cases" in server.http.get("/").text
    assert files(packages) == before
