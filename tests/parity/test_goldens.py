"""The gate: every suite, case and engine against its golden."""

import pytest

from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.differences import exact_part, scale_of
from mlp_parity.harness.judging.verdicts import Status
from mlp_parity.harness.reports.text import explain


@pytest.mark.parity(engines=True)
def test_golden(parity_case, ndarrays_regression, tmp_path):
    verdict, result = parity_case.run()
    tables = ""
    if verdict.comparison:
        try:
            hold_against_a_copy(parity_case, result, ndarrays_regression, tmp_path / "golden.npz")
        except AssertionError as error:
            tables = str(error).replace("To update values, use --force-regen option.\n\n", "")
        except pytest.fail.Exception:
            tables = "--force-regen does not apply to goldens."
    if verdict.status is not Status.PASS or tables:
        pytest.fail(f"{explain(verdict)}\n\n{tables}", pytrace=False)


def hold_against_a_copy(parity_case, result, regression, copy):
    """pytest-regressions adds element-by-element tables. Its flags can rewrite only the copy."""
    golden = parity_case.store.read(parity_case.case)
    expected = exact_part(golden.trace, golden.horizon)
    copy.write_bytes(npz.to_bytes(expected))
    tolerance = parity_case.case.tolerances.exact
    regression.check(
        {name: a for name, a in exact_part(result, golden.horizon).items() if name in expected},
        fullpath=copy,
        tolerances={n: {"atol": tolerance * scale_of(a), "rtol": 0} for n, a in expected.items()},
    )
