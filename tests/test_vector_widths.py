"""A quick gate run with Numba held to each width of vector that is narrower than this CPU's."""

import pytest

from mlp_parity.common.compiled.vector_math import IS_X86
from mlp_parity.common.compiled.vectors import VECTOR_BYTES
from tests.support import ROOT, run_python

TARGETS = {
    32: {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
    16: {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}
CASES = ["rules", "targets", "realmlp/pbld-selu", "realmlp/plr-relu", "realmlp/dropout-cos"]
GATE = """
import sys
from mlp_parity.cli import main
from mlp_parity.common.compiled.vectors import VECTOR_BYTES
print(VECTOR_BYTES)
sys.exit(main(["check", "--engine", "compiled", *sys.argv[1:]]))
"""


@pytest.mark.parametrize("width", TARGETS)
def test_parity_holds_on_narrower_vectors(width):
    if not IS_X86 or width >= VECTOR_BYTES:
        pytest.skip("no narrower than this CPU's, which the gate itself runs on")
    result = run_python(
        "-W", "error:mlp-parity cannot", "-c", GATE, *CASES, cwd=ROOT, **TARGETS[width]
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.split()[0] == str(width)
