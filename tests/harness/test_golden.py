"""`mlp-parity golden`."""

import os
import sys

import numpy as np
import pytest

from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.suites import select_suites
from mlp_parity.harness.judging.spread import metric_tolerance
from tests.support import ROOT, run_python

CHECK = "check --engine compiled"


def test_only_accept_changes_goldens_and_it_changes_all_that_moved(project):
    before = project.results()
    project.edit("max_iter = 5", "max_iter = 6")
    assert project.run("golden regen")[0] == 0
    status, output = project.run("golden diff")
    assert status == 0
    for words in ("mine/a: case changed", "was: 5 epochs", "now: 6 epochs", "held-out RMSE"):
        assert words in output
    assert project.results() == before
    assert project.run(CHECK)[0] == 2
    assert project.run("golden accept")[1].count("Accepted") == 3
    assert project.run(CHECK)[0] == 0
    assert len(project.results()) == 6
    assert project.run("golden accept")[0] == project.run("golden diff")[0] == 2


def test_regenerating_one_case_leaves_the_others(project):
    before = project.results()
    project.edit("max_iter = 5", "max_iter = 6")
    project.run("golden regen mine/b")
    project.run("golden accept")
    assert {name[0] for name, _ in before.items() - project.results().items()} == {"b"}
    assert "Orphan" not in project.run(CHECK)[1]


def test_drift_within_tolerance_is_kept_unless_asked(project):
    recorded = project.results()
    project.move_golden("a", "end/coefs_0", lambda weights: np.nextafter(weights, 9))
    drifted = project.results()
    project.run("golden regen")
    assert "mine/a: within tolerance, largest drift" in project.run("golden diff")[1]
    assert "Kept 3" in project.run("golden accept")[1]
    assert project.results() == drifted != recorded
    project.run("golden regen")
    project.run("golden accept --all")
    assert project.results() == recorded


def test_verify_notices_a_reference_that_changed(project):
    assert project.run("golden verify")[0] == 0
    project.move_golden("c", "initial/coefs_0", lambda weights: weights * 1.5)
    status, output = project.run("golden verify")
    assert status == 1
    assert "next: mlp-parity golden regen mine/c" in output
    project.run("golden regen")
    assert "mine/c: moved" in project.run("golden diff")[1]


def test_a_proposal_for_an_earlier_version_of_a_case_is_refused(project):
    project.run("golden regen")
    project.edit("alpha = 1.0", "alpha = 2.0")
    status, output = project.run("golden accept")
    assert status == 2
    assert "proposal for mine/a is stale" in output


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ("alhpa = 1.0", "Did you mean 'alpha'"),
        ("dropout = 0.5", "Unknown scikit-learn parameter 'dropout'"),
        ('solver = "sgd", learning_rate_init = 1e9, early_stopping = true', "cannot fit mine/a"),
    ],
)
def test_what_the_reference_cannot_fit_is_not_recorded(project, params, words):
    project.edit("alpha = 1.0", params)
    status, output = project.run("golden regen")
    assert status == 2
    assert words in output


@pytest.mark.parametrize("renames_before_the_cut", range(6))
def test_an_interrupted_accept_loses_nothing(project, monkeypatch, renames_before_the_cut):
    project.edit("max_iter = 5", "max_iter = 6")
    project.run("golden regen")
    allowed, rename = iter(range(renames_before_the_cut)), os.replace

    def rename_until_cut(source, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", rename_until_cut)
        assert project.run("golden accept")[0] == 130
    output = project.run(CHECK)[1]
    assert output.count("is stale") + output.count(" ok ") == 3  # each is whole, old or new
    assert project.run("golden accept")[0] == project.run(CHECK)[0] == 0
    assert len(project.results()) == 6


def test_goldens_recorded_with_one_thread_pass_with_two(project):
    for threads, command in (("1", "golden regen"), ("1", "golden accept --all"), ("2", CHECK)):
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
        result = run_python("-m", "mlp_parity.cli", *command.split(), cwd=project.folder, **limits)
        assert result.returncode == 0


def test_the_recorder_imports_none_of_our_models(project):
    script = (
        "import sys; from mlp_parity.cli import main; assert main(['golden', 'regen']) == 0;"
        "assert not {'mlp_parity.mlp', 'mlp_parity.realmlp', 'torch'} & set(sys.modules)"
    )
    assert run_python("-c", script, cwd=project.folder).returncode == 0


def test_npz_bytes_depend_on_the_arrays_alone(monkeypatch):
    a, b = np.arange(6.0).reshape(2, 3), np.array(["x"])
    here = npz.to_bytes({"a": a, "b": b})
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr("time.time", lambda: 2e9)
    assert npz.to_bytes({"b": b, "a": np.asfortranarray(a)}) == here


def test_a_shipped_tolerance_is_the_references_spread():
    (case,) = select_suites(ROOT / "golden", ["rules/adam-epsilon"])[0].cases
    assert metric_tolerance(case, 30) == case.tolerances.metric
