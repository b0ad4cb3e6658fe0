"""The pytest plugin and tests/parity, run on a throwaway project."""

import shutil

import pytest

from tests.support import ROOT, run_python
from tests.test_docs import blocks

USERS_TEST = """
from tests.ports.reference_port import make_port

def test_port(parity_case):
    parity_case.check(make_port({}))
"""


def run_pytest(project, source, *options):
    (project.folder / "test_mine.py").write_text(source)
    result = run_python("-m", "pytest", "-q", *options, cwd=project.folder)
    return result.returncode, result.stdout


def test_the_manuals_example_passes_under_xdist(project):
    (project.folder / "my_port.py").write_text("from tests.ports.reference_port import train")
    status, output = run_pytest(project, *blocks(ROOT / "docs/goldens.md", "py"), "-n", "2")
    assert status == 0
    assert "4 passed" in output


def test_a_wrong_port_and_an_orphan_fail(project):
    shutil.copy(project.suite / "results/a.json", project.suite / "results/old.json")
    status, output = run_pytest(project, USERS_TEST.format("'weight-decay-alpha'"))
    assert status == 1
    for words in (
        "FAIL mine/a",
        "tolerance 1e-09",
        "penalty-scale at epoch 1, step 1",
        "Orphaned golden",
    ):
        assert words in output


@pytest.mark.parametrize("options", [(), ("-n", "1")])
def test_a_session_that_compared_nothing_fails(project, options):
    status, output = run_pytest(project, "def test_forgot_to_check(parity_case): pass", *options)
    assert status == 1
    assert "nothing was compared" in output


IDLE_TESTS = """
import pytest

def test_forgets(parity_case): pass
def test_skips_itself(parity_case): pytest.importorskip('a_port_that_moved')
@pytest.mark.skip
def test_is_skipped(parity_case): parity_case.check()
"""


def test_each_idle_test_fails_beside_one_that_compares(project):
    status, output = run_pytest(project, USERS_TEST.format("") + IDLE_TESTS)
    assert (status, "failed" in output, "test_port." in output) == (1, False, False)
    for name in ("forgets", "skips_itself", "is_skipped"):
        assert f"nothing was compared in test_mine.py::test_{name}." in output


def test_no_suites_is_a_failure_and_no_skip(project):
    shutil.rmtree(project.suite)
    status, output = run_pytest(project, "def test_port(parity_case): parity_case.check()")
    assert status == 1
    assert "There are no suites" in output


def test_an_unrelated_run_imports_nothing_heavy(project):
    source = "import sys\ndef test(): assert not {'sklearn', 'torch', 'scipy'} & set(sys.modules)"
    assert run_pytest(project, source)[0] == 0


@pytest.mark.parametrize("flag", ["--force-regen", "--regen-all"])
def test_regeneration_flags_change_no_golden_and_no_verdict(project, flag):
    project.move_golden("a", "end/coefs_0", lambda weights: weights * 1.0001)
    (project.suite / "results/b.json").unlink()
    before = project.results()
    source = (ROOT / "tests/parity/test_goldens.py").read_text()
    source += "\ndef test_compiled_other(data_regression): data_regression.check({'a': 1})"
    _, output = run_pytest(project, source, flag, "-k", "compiled", "-rA")
    for line in ("FAILED {}[mine/a/", "FAILED {}[mine/b/", "PASSED {}[mine/c/"):
        assert line.format("test_mine.py::test_golden") in output
    assert project.results() == before
    assert (project.folder / "test_mine/test_compiled_other.yml").exists()
