import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from mlp_parity.cli import main
from mlp_parity.harness.diagnosis import RULES
from tests.harness.steps.test_tiers import DISPCRAFTS
from tests.support import run_python

DOCS = Path(__file__).parents[3] / "docs" / "diagnosis.md"


@pytest.fixture
def diagnose(tmp_path, monkeypatch, capsys):
    """Run the command on a module with this source; give its status, output and JSON."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(source):
        Path("users_port.py").write_text(source)
        status = main(["diagnose", "users_port:train", "--json", "out/result.json"])
        return status, capsys.readouterr(), json.loads(Path("out/result.json").read_text())

    yield run
    sys.modules.pop("users_port", None)


def test_it_names_the_cause_with_its_size_and_fix(diagnose):
    status, output, result = diagnose(
        "from tests.ports.reference_port import make_port\ntrain = make_port('weight-decay-alpha')"
    )

    assert (status, result["passed"], output.err) == (1, False, "")
    assert output.out.startswith("penalty-scale: your L2 term is 200 times scikit-learn's\n")
    assert "fix: use alpha / batch size" in output.out
    (cause,) = result["causes"]
    assert list(cause) == ["id", "found", "expected", "fix"]


@pytest.mark.parametrize("engine", ["auto", "torch", "lightning"])
def test_our_own_port_passes(diagnose, engine):
    status, output, result = diagnose(
        "import functools, mlp_parity\n"
        f"train = functools.partial(mlp_parity.train_residual_mlp, engine={engine!r})"
    )

    assert (status, result["passed"], result["causes"], result["unverified"]) == (0, True, [], [])
    assert output.out.startswith("users_port:train breaks no rule")


def test_a_port_that_raises_shows_its_own_traceback(diagnose):
    status, output, result = diagnose("def train(X, y, params):\n    return 1 / 0\n")

    assert (status, output.out, result["passed"]) == (2, "", False)
    assert 'users_port.py", line 2, in train' in output.err
    assert output.err.count("File ") == 1
    assert "ZeroDivisionError" in result["error"]


@pytest.mark.skipif(not importlib.util.find_spec("dispcraft"), reason="dispcraft is not installed")
def test_dispcraft_departs_as_the_docs_show(tmp_path):
    command = [
        sys.executable,
        "-m",
        "mlp_parity.cli",
        "diagnose",
        "dispcraft.ml:train_residual_mlp",
    ]
    done = subprocess.run([*command, "--json", "r.json"], cwd=tmp_path, capture_output=True)

    found = {cause["id"] for cause in json.loads((tmp_path / "r.json").read_text())["causes"]}
    assert done.returncode == 1
    assert found == set(DISPCRAFTS.split(","))
    assert all(f"\n{rule}: " in DOCS.read_text(encoding="utf-8") for rule in found)


def test_the_docs_list_every_cause():
    text = DOCS.read_text(encoding="utf-8")
    assert [rule for rule in RULES if f"| `{rule}` |" not in text] == []


def test_a_killed_diagnosis_leaves_no_earlier_pass_standing(tmp_path):
    (tmp_path / "out.json").write_text('{"passed": true}')
    (tmp_path / "dies.py").write_text("import os\ndef train(X, y, params): os._exit(9)")
    command = ("-m", "mlp_parity.cli", "diagnose", "dies:train", "--json", "out.json")
    assert run_python(*command, cwd=tmp_path).returncode == 9
    assert (tmp_path / "out.json").read_text() == ""
