"""The soak must notice what it is there to notice."""

import time
from dataclasses import replace

import pytest

from benchmarks.soak import vitals
from benchmarks.soak.disks import Disk
from benchmarks.soak.ledger import Ledger, Save
from benchmarks.soak.traffic import Traffic


def test_a_lost_or_changed_label_is_noticed():
    ledger, saves = Ledger(), [Save("a", "final", "reader1", digest, 1) for digest in "xy"]
    ledger.acknowledged, ledger.tried = saves, {save.unnumbered for save in saves}
    held = [saves[0], replace(saves[1], digest="z")]
    assert ledger.lost(held) == ledger.not_archived(held) == saves[1:]
    assert ledger.never_sent(held) == held[1:]
    assert ledger.lost(saves) == ledger.never_sent(saves) == []


def test_only_a_clear_refusal_during_its_outage_is_excused():
    traffic = Traffic()
    with traffic.outage("full", 507) as outage:
        for status, cause in ((507, "the disk is full"), (507, None), (500, "unexpected")):
            traffic.judge_failure("PUT", time.monotonic(), status, cause)
    traffic.judge_failure("PUT", outage.end + 1, 507, "the disk is full")
    assert (outage.refusals, len(traffic.wrong)) == ({507: 1}, 3)


@pytest.mark.parametrize(("leak", "rises"), [(0, 0), (1, 3)])
def test_a_leak_is_noticed_but_not_warming_up(leak, rises):
    samples = [
        vitals.Sample(min(20 * n, 400) + 2 * leak * n, 900, 30 + leak * n, 20 + leak * n, 0)
        for n in range(100)
    ]
    assert len(vitals.risen(vitals.by_quarter(samples))) == rises


def test_an_ordinary_folder_is_never_filled(tmp_path, monkeypatch):
    monkeypatch.delattr("os.posix_fallocate")
    with pytest.raises(RuntimeError, match="not a file system of its own"):
        Disk(tmp_path).fill()
    assert not list(tmp_path.iterdir())
