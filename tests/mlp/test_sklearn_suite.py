"""scikit-learn's own tests of its MLP, from the installed package, with our classes swapped in."""

import re

import pytest
import sklearn

from tests.support import run_python

SWAP = """
import sklearn.neural_network as theirs, mlp_parity as ours
theirs.MLPRegressor, theirs.MLPClassifier = ours.MLPRegressor, ours.MLPClassifier
"""
REACH_INTO_PRIVATE_STATE = {
    "test_gradient",
    "test_learning_rate_warmstart",
    "test_adaptive_learning_rate",
}
EXPECTS_SILENT_DIVERGENCE = {"test_mlp_diverging_loss"}


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9"), reason="the twin follows 1.9")
def test_scikit_learns_tests_pass(tmp_path):
    (tmp_path / "swap.py").write_text(SWAP)
    target = ["--pyargs", "sklearn.neural_network.tests.test_mlp"]
    options = ["-p", "swap", "-p", "no:cacheprovider", "-v", "--tb=line"]
    output = run_python("-m", "pytest", *options, *target, cwd=tmp_path).stdout
    failed = set(re.findall(r"::(\w+)\S* (?:FAILED|ERROR)", output))
    assert failed == REACH_INTO_PRIVATE_STATE | EXPECTS_SILENT_DIVERGENCE, output
    assert output.count(" PASSED") == 55, output
