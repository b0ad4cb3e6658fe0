import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from mlp_parity.harness.matrix import report
from mlp_parity.harness.matrix.runs import EnvironmentRun, ToxStep, exit_status
from tests.harness.matrix.conftest import SOURCE
from tests.support import ROOT, run_python

PORTS = """
from tests.ports.reference_port import train as right

def wrong(X, y, params):
    return right(X, y, params | {"alpha": 9.0})
"""


@pytest.fixture
def installed_here(monkeypatch):
    """tox runs the written commands, but on the packages of this environment."""
    pytest.importorskip("tox")
    overrides = ("deps=", "allowlist_externals=mlp-parity", "pass_env=PYTHONPATH")
    monkeypatch.setenv("TOX_OVERRIDE", ";".join(f"testenv.{each}" for each in overrides))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.usefixtures("installed_here")
def test_a_written_matrix_runs(project, matrix):
    Path("my_port.py").write_text(PORTS)
    ports = ("--port", "my_port:right", "--port", "my_port:wrong")
    assert matrix("--write", "--source", SOURCE, *ports)[0] == 0
    status, said = matrix("--markdown", "out.md", "--json", "out.json")
    document, page = json.loads(Path("out.json").read_text()), Path("out.md").read_text()
    assert status == document["exit_status"] == 1
    assert [step["exit_status"] for step in document["environments"][0]["steps"]][-4:] == [
        0,
        0,
        0,
        1,
    ]
    assert all("| ok | ok | FAIL | we changed |" in each for each in (said, page))
    assert "FAIL mine/a [my_port:wrong]" in page
    assert not list(Path(".tox").iterdir())


@pytest.mark.usefixtures("installed_here")
def test_an_environment_without_its_python_is_no_pass(matrix):
    matrix("--write", "--source", SOURCE, "--python", "3.97,3.99")
    status, said = matrix("py397", "py399")
    assert (status, said.count("| not run | could not be installed |")) == (2, 2)
    assert not list(Path(".tox").iterdir())
    assert "has no environment py398" in matrix("py398")[1]


def test_an_environment_must_be_what_its_name_says(matrix):
    right = f"py3{sys.version_info.minor}-numpy{np.__version__.partition('.')[0]}"
    assert matrix("--assert-versions", right)[0] == 0
    for wrong in ("py31", "sklearn1.5", f"numpy{np.__version__}1", "lint", ""):
        assert matrix("--assert-versions", wrong)[0] == 2


@pytest.mark.parametrize(
    ("statuses", "status", "conclusion"),
    [
        ((0, 0, 0, 0, 0), 0, "parity holds"),
        ((0, 1, 0, 0, 0), 1, "the reference changed"),
        ((0, 0, 0, 1, 1), 1, "we changed"),
        ((0, 0, 1, 2, 0), 1, "we changed"),
        ((0, 1, 1, 1, 1), 1, "the reference and we changed"),
        ((0, 0, 0, 0, 1), 1, "tests fail"),
        ((0, 0, 0, -11, 0), 2, "could not be compared"),
        ((0, 0), 2, "could not be compared"),
        ((2, 0, 0, 0, 0), 2, "not the versions named"),
    ],
)
def test_the_table_says_who_changed(statuses, status, conclusion):
    names = ("versions", "golden verify", "check", "check", "tests")
    steps = [ToxStep(name, each, "") for name, each in zip(names, statuses, strict=False)]
    runs = [EnvironmentRun("torch2.9", steps, tox_status=0)]
    assert report.table(runs).endswith(f"| {conclusion} |")
    assert exit_status(runs) == status


def test_the_command_needs_only_tox(tmp_path):
    """The workflows install it with --no-deps."""
    (tmp_path / "tox.ini").touch()
    command = ("-S", "-m", "mlp_parity.cli", "matrix", "--markdown", "out.md")
    result = run_python(*command, cwd=tmp_path, PYTHONPATH=str(ROOT / "src"))
    assert "This needs tox" in result.stderr
