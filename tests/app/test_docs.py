"""The README's study runs as it is written, and the manual's links lead somewhere."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from renal.server.app import create_app
from renal.server.site import Site
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import write_volume
from renal_core.phantom import Phantom
from tests.app.test_evaluate import AS_KITS, write
from tests.support.command import run_renal
from tests.support.server import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("lib/*/shipped/*.md")]
SOURCES = ("apps", "benchmarks", "infers", "lib", "scoring", "trainers")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_code_names_only_pages_that_exist():
    files = [x for top in SOURCES for x in (ROOT / top).rglob("*") if x.suffix in (".py", ".html")]
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_readmes_study(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RENAL_TRAIN_STEPS", "1")
    worklists = []

    def serve_one_page(settings, *_, **__):
        site = Site(settings)
        http = TestClient(create_app(site), "http://127.0.0.1", client=("127.0.0.1", 1))
        worklists.append(http.get("/").text)

    monkeypatch.setattr("renal.server.run.run", serve_one_page)
    phantom = Phantom(1, tumors=(("left", 40),), shape=(120, 90, 36), spacing_mm=(2.8, 2.8, 5))
    scan, label = phantom.render()
    write_volume(scan, Path("study/a.nii.gz"))
    write_volume(scan, Path("study/b.nii.gz"))
    Path("study/c").mkdir()
    for index, dataset in enumerate(ct_series(scan)):
        dataset.save_as(f"study/c/{index}.dcm")
    write(Path("old_labels"), AS_KITS, c=label)

    block = re.search(r"## A whole study.*?```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    for _, *arguments in (shlex.split(line, comments=True) for line in block[1].splitlines()):
        status, _, error = run_renal(capsys, *arguments)
        assert status == 0, (arguments, error)

    assert ["1 of 3 scans labelled" in page for page in worklists] == [True]
    assert "waiting" in run_renal(capsys, "models", "history", "--studies", "study")[1]
    makers = [row["made_by"] for row in csv.DictReader(Path("cohort.csv").read_text().splitlines())]
    assert sorted(makers) == ["ct_kidney_tumor", "ct_kidney_tumor", "imported"]
    regions = json.loads(Path("agreement/evaluation.json").read_text())["regions"]
    assert regions["kidney_left"]["dice"]["mean"] > 0.8
