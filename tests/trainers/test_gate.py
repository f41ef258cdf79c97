import numpy as np
import pytest

from renal_core.errors import ConflictError, NotFoundError
from renal_core.models import CT_KIDNEY_TUMOR as MODEL
from renal_core.weights import load_weights, save_weights
from renal_trainers.gate import compare, extended_split, judge
from renal_trainers.registry import SHIPPED, Registry

TRUTH = np.array([1, 1, 1, 1, 3, 3, 0, 0], np.uint8)


def verdict(live, candidate, patients=4, taught=(), new=()):
    comparison = compare(TRUTH, np.uint8(live), np.uint8(candidate), MODEL.labels)
    return judge([comparison], patients=patients, needed=4, taught=taught, new=new)


def test_a_better_candidate_is_promoted():
    result = verdict([1, 1, 1, 0, 3, 0, 0, 0], TRUTH)
    assert result.outcome == "promoted"
    assert result.dice["tumor"] == {"live": pytest.approx(2 / 3), "candidate": 1, "cases": 1}


def test_a_gain_in_one_class_does_not_excuse_a_loss_in_another():
    result = verdict([1, 0, 0, 0, 3, 3, 0, 0], [1, 1, 1, 1, 3, 0, 0, 0])
    assert (result.outcome, "tumor 0.667 against 1.000" in result.reason) == ("rejected", True)


def test_a_class_that_would_be_reported_for_the_first_time_must_have_been_learned():
    without = np.where(TRUTH == 3, 0, TRUTH)
    assert verdict(without, without).outcome == "promoted"
    assert "not learned tumor" in verdict(without, without, new=["tumor"]).reason
    assert verdict(without, TRUTH, new=["tumor"]).outcome == "promoted"
    assert verdict(without, TRUTH, new=["cyst"]).outcome == "waiting"


def test_inventing_a_class_counts_as_worse():
    assert verdict(TRUTH, [1, 1, 1, 1, 3, 3, 0, 4]).outcome == "rejected"


def test_it_waits_when_validation_cannot_tell():
    assert verdict(TRUTH, TRUTH, patients=3).outcome == "waiting"
    assert verdict(TRUTH, TRUTH, taught=["cyst"]).reason == "no validation case has a cyst"


def test_the_split_stays_fixed_as_patients_arrive():
    first = extended_split({}, "mnopmqr")
    later = extended_split(first, "abcdefmnopqr")
    assert first.items() <= later.items()
    assert sum(later.values()) == 3


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path / "models", MODEL)


def add(registry, value, outcome, parent=SHIPPED):
    path = registry.folder.parent.parent / "candidate"
    save_weights(MODEL, {"finder": {"bias": np.full(1, value)}}, {}, path)
    return registry.add(path, parent=parent, outcome=outcome, reason="")


def test_only_a_promoted_version_goes_live_and_each_can_be_rolled_back(registry):
    first = add(registry, 1, "promoted")["version"]
    rejected = add(registry, 2, "rejected", first)["version"]
    assert load_weights(MODEL, registry.path()).version == first
    registry.use(rejected)
    assert [registry.live, registry.roll_back(), registry.roll_back()] == [rejected, first, SHIPPED]
    assert len(registry.history()) == 5
    with pytest.raises(ConflictError, match="nothing to roll back"):
        registry.roll_back()
    with pytest.raises(NotFoundError, match="unknown version"):
        registry.use("../candidate")


def test_a_candidate_judged_against_another_model_does_not_go_live(registry):
    first = add(registry, 1, "promoted")["version"]
    assert add(registry, 2, "promoted", SHIPPED)["outcome"] == "waiting"
    assert registry.live == first
