"""The scripts in ci/."""

import runpy

import numpy as np
import pytest

from tests.support import ROOT, run_python

MATRIX = runpy.run_path(str(ROOT / "ci/matrix.py"))


def test_an_environment_must_be_what_its_name_says():
    right = f"numpy{np.__version__.partition('.')[0]}"
    assert run_python("ci/assert_versions.py", right, cwd=ROOT).returncode == 0
    wrong = run_python("ci/assert_versions.py", f"{right}-py27-sklearn1.5", cwd=ROOT)
    assert wrong.returncode == 1
    assert "not 27" in wrong.stderr
    assert "not 1.5" in wrong.stderr


@pytest.mark.parametrize(
    ("statuses", "conclusion"),
    [
        ((0, 0, 0, 0), "parity holds"),
        ((0, 1, 0, 0), "scikit-learn changed"),
        ((0, 0, 1, 1), "we changed"),
        ((0, 1, 1, 1), "scikit-learn and we changed"),
        ((0, 0, 2, 0), "could not be compared"),
        ((0, 0, 0, 1), "tests fail"),
        ((1, 0, 0, 0), "not the versions named"),
        ((), "could not be installed"),
    ],
)
def test_the_table_says_who_changed(statuses, conclusion):
    results = {"env": dict(zip(MATRIX["STEPS"], statuses, strict=False))}
    assert MATRIX["table"](results).endswith(f"| {conclusion} |")
