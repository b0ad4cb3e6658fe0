"""What a suite may say, and which files under its root are ours."""

import json
import shutil

import numpy as np
import pytest

from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.tolerances import Tolerances
from mlp_parity.harness.judging.metric import output_errors, vacuous_outputs

CHECK = "check --engine compiled"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.mark.parametrize("place", ["team/suite", "a/b/c", "mine/inner", "."])
def test_a_suite_that_would_not_be_run_is_an_error(project, place):
    folder = project.folder / "golden" / place
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(project.suite / "suite.toml", folder)
    status, output = project.run(CHECK)
    assert status == 2
    assert "suite.toml would not be run" in output
    assert project.run(f"{CHECK} mine")[0] == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("exact = 1e9", "too loose to be called exact"),
        ("exact = 0.01", "too loose to be called exact"),
        ("rmse = -1", "finite number"),
        ('rmse = "0.1"', "finite number"),
        ("rmse = { dy = 0.1 }", "Unknown output 'dy'"),
        ("unit = 3", "unit must be text"),
        ('no_worse = "no"', "true or false"),
        ('[cases.d]\noutputs = ["y", "z"]', "1 distinct name"),
        ('[cases.d]\nmetric_only = "yes"', "true or false"),
        ('[cases.d]\nmodel = "Pipeline(["', "not a Python expression"),
    ],
)
def test_a_setting_that_makes_no_sense_is_refused(project, text, words):
    project.edit("metric = 0.2", f"metric = 0.2\n{text}")
    status, output = project.run(CHECK)
    assert status == 2
    assert words in output


def test_prune_removes_only_what_we_wrote(project):
    theirs = [project.folder / "golden/experiment/results", project.suite / "results"]
    theirs[0].mkdir(parents=True)
    for folder in theirs:
        (folder / "metrics.json").write_text(json.dumps({"format_version": 1, "rmse": 0.1}))
        for name in ("weights.npz", "run.20240101.npz", "a.20240101.npz"):
            np.savez(folder / name, np.arange(3))
    assert project.run(CHECK)[0] == 0
    project.edit('[cases.c]\nparams = { activation = "tanh" }', "")
    project.run("golden regen")
    assert project.run("golden accept --all --prune")[1].count("Deleted") == 2
    assert [len(list(folder.iterdir())) for folder in theirs] == [4, 8]


@pytest.mark.parametrize("pattern", ["results/a.json", "results/a.*.npz", "data/table.npz"])
def test_a_git_lfs_pointer_is_named_and_not_recorded_over(project, pattern):
    project.run("golden regen")
    next(project.suite.glob(pattern)).write_bytes(POINTER)
    for command in (CHECK, "golden accept"):
        status, output = project.run(command)
        assert status == 2
        assert "Git LFS pointer" in output
    assert "git lfs pull" in output


def two_outputs(**tolerances):
    """The training mean has an RMSE of 1 on each output."""
    y = np.array([[1.0, -1.0], [-1.0, 1.0]])
    stated = Tolerances.read(tolerances, ("y", "z"))
    return Case("s", "c", "MLPRegressor", {}, {}, {"y_train": y, "y_test": y}, stated, outputs="yz")


@pytest.mark.parametrize(
    ("tolerances", "rmse", "holds"),
    [
        ({"rmse": 0.02}, [0.119, 0.121], [True, False]),
        ({"rmse": 0.02, "metric": 9}, [0.081, 0.079], [True, False]),
        ({"rmse": {"z": 0.05}, "metric": 0.1}, [0.14, 0.14], [False, True]),
        ({"rmse": 0.02, "no_worse": True}, [0.0, 0.121], [True, False]),
        ({"metric": 0, "no_worse": True}, [0.05, np.nan], [True, False]),
    ],
)
def test_each_output_is_held_to_its_own_tolerance(tolerances, rmse, holds):
    case = two_outputs(**tolerances)
    truth = case.data["y_test"]
    errors = output_errors(case, truth + 0.1, truth + rmse)
    assert [each.holds for each in errors] == holds
    assert not max(errors, key=lambda each: each.share_used).holds


def test_an_error_is_told_by_name_and_in_its_unit():
    case = two_outputs(rmse=0.02, unit={"z": "mm"})
    truth = case.data["y_test"]
    assert output_errors(case, truth + 0.1, truth + 0.13)[1].describe() == (
        "held-out RMSE of z: 0.13 mm for the golden's 0.1 mm, a change of +0.03 mm, "
        "OUTSIDE the tolerance of ±0.02 mm"
    )


@pytest.mark.parametrize(
    ("tolerances", "golden_rmse", "vacuous"),
    [
        ({"metric": 0.5}, 0.1, []),
        ({"metric": 10}, 0.1, ["y", "z"]),
        ({"rmse": {"y": 0.1, "z": 0.95}}, 0.1, ["z"]),
        ({"metric": 0.01}, 3, ["y", "z"]),
    ],
)
def test_a_tolerance_that_the_mean_would_meet_is_known(tolerances, golden_rmse, vacuous):
    case = two_outputs(**tolerances)
    assert vacuous_outputs(case, case.data["y_test"] + golden_rmse) == vacuous
