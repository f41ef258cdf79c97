"""The benchmark command's harness. No timing is judged."""

from benchmarks import __main__ as command
from benchmarks.speed import harness, studies


def test_a_failure_loses_no_other_figure(data, monkeypatch, capsys):
    def breaking(run):
        yield run.row("Start", "nothing", python=lambda: 1 / 0, command=["--version"])
        yield run.row("Measure", "no file", command=["measure", run.fresh])
        raise RuntimeError("the group broke")

    monkeypatch.setattr(studies, "commands", breaking)
    monkeypatch.setattr(studies, "retraining", lambda _: ["A note."])
    assert command.main([str(data), "--quick", "--only", "studies", "retraining"]) == 1
    out, err = capsys.readouterr()
    head, _, start, measure = (
        [x.strip() for x in y.split("|")[1:-1]] for y in out.split("\n")[2:6]
    )
    assert head == ["Job", "Input", "Python", "Command", "Peak MB"]
    assert start[2] == "failed" and float(start[3]) > 0 and int(start[4]) > 0
    assert measure == ["Measure", "no file", "", "failed", ""]
    assert out.endswith("## Retraining\n\nA note.\n\n")
    assert "ZeroDivisionError" in err and "the group broke" in err


def test_only_the_first_job_of_a_kind_is_warmed_up(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "timed", lambda action, runs: action() or 0.0)
    run, calls = harness.Run(tmp_path, tmp_path, tmp_path, quick=False), []
    for size in ("small", "large"):
        run.row("Job", size, python=lambda size=size: calls.append(size))
    run.row("Other", "", http=harness.Once(lambda: calls.append("once")))
    assert calls == ["small", "small", "large", "once"]


def test_every_group_can_be_imported():
    for _, function in (command.GROUPS | command.EXTRAS).values():
        assert callable(harness.group_named(function))
