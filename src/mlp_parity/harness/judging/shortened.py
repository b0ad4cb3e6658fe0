"""Judging a port that cannot be watched, on a fit so short that rounding cannot grow in it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.families.mlp import recorder
from mlp_parity.harness.families.mlp.calls import Calls
from mlp_parity.harness.families.mlp.port import PortCall
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.differences import Difference, differences_between
from mlp_parity.harness.goldens.tolerances import Tolerances
from mlp_parity.harness.goldens.traces import LOSS_CURVE, PREDICTIONS, Recording, Trace
from mlp_parity.harness.ports import reference_defaults

# Where the golden gives no horizon to go by.
_FIRST_TRY = 16
# scikit-learn must be this much nearer to itself than a port is asked to be.
_MARGIN = 10


class ShortenedFit(NamedTuple):
    words: str
    differences: list[Difference]


def shortened_fit(call: PortCall, golden: Recording) -> ShortenedFit | None:
    """None if scikit-learn does not reproduce even its own first epoch."""
    if Calls.of(call.case).dtype == "float32":
        return _in_float32(call)
    if golden.horizon and (stable := _longest_stable(call, golden.horizon)):
        _refuse_another_reference(stable[1], golden, call.case)
        return _judged(*stable)
    return _on_scaled_rows(call)


def _longest_stable(call: PortCall, epochs: int) -> tuple[PortCall, Trace] | None:
    epochs = min(epochs, call.params.get("max_iter", reference_defaults()["max_iter"]))
    while epochs:
        short = call.with_params(max_iter=epochs)
        if (recording := recorder.record(short.case)).horizon is None:
            return short, recording.trace
        epochs //= 2
    return None


def _refuse_another_reference(expected: Trace, golden: Recording, case: Case) -> None:
    """The installed scikit-learn stands in for the golden only as far as it repeats it."""
    epochs = min(len(expected[LOSS_CURVE]), golden.horizon or 0)
    recorded, now = ({LOSS_CURVE: each[LOSS_CURVE][:epochs]} for each in (golden.trace, expected))
    if not differences_between(recorded, now, case.tolerances.exact)[0].holds:
        raise HarnessError(
            "the port cannot be watched, and the installed scikit-learn no longer starts as the "
            "golden does, so no shortened fit can stand in. Run: "
            f"mlp-parity golden verify {case.id}"
        )


def _judged(call: PortCall, expected: Trace, how: str = "") -> ShortenedFit:
    obtained = call.run()
    shown = {name: array for name, array in expected.items() if name in obtained}
    differences = differences_between(shown, obtained, call.case.tolerances.exact)
    return ShortenedFit(f"a fit cut to max_iter={call.params['max_iter']}{how}", differences)


def _on_scaled_rows(call: PortCall) -> ShortenedFit | None:
    """Saturated units can amplify rounding within one epoch. On scaled rows they do not."""
    if call.case.model:
        return None
    X, X_test = call.rows("X_train"), call.rows("X_test")
    mean, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    scaled = _on_rows(call, (X - mean) / spread, (X_test - mean) / spread)
    stable = _longest_stable(scaled, _FIRST_TRY)
    return stable and _judged(*stable, ", on scaled rows")


def _on_rows(call: PortCall, X: np.ndarray, X_test: np.ndarray) -> PortCall:
    case = replace(
        call.case,
        data=call.case.data | {"X_train": X, "X_test": X_test},
        fit=call.case.fit | {"dtype": "float64", "sparse": False},
    )
    return replace(call, case=case)


def _in_float32(call: PortCall) -> ShortenedFit | None:
    """float32 hides small mistakes, so a port that follows its input's dtype gets float64 too."""
    wide = _on_rows(call, call.case.data["X_train"], call.case.data["X_test"])
    wide = replace(
        wide,
        case=replace(wide.case, tolerances=replace(wide.case.tolerances, exact=Tolerances.exact)),
    )
    narrow = list(_first_epochs(call, wide))
    if failed := next((fit for fit in narrow if not all(d.holds for d in fit.differences)), None):
        return failed
    if _keeps_float64(wide.with_params(max_iter=1)):
        if stable := _longest_stable(wide, _FIRST_TRY):
            return _judged(*stable, ", in float64")
        return _on_scaled_rows(wide)
    return narrow[0] if len(narrow) == 2 else None


def _keeps_float64(call: PortCall) -> bool:
    """Whether a change in X that float32 would round away reaches the port's predictions."""
    X, X_test = call.rows("X_train"), call.rows("X_test")
    if not isinstance(X, np.ndarray):
        return call.run()[PREDICTIONS].dtype == np.float64
    X = X.astype(np.float32).astype(np.float64)
    first, second = (_on_rows(call, X * k, X_test).run()[PREDICTIONS] for k in (1, 1 + 1e-9))
    return first.dtype == np.float64 and not np.array_equal(first, second)


def _first_epochs(call: PortCall, wide: PortCall) -> Iterator[ShortenedFit]:
    """In float32, as given and with a penalty as strong as the data's gradient."""
    tolerance = call.case.tolerances.exact
    start = recorder.replay(wide.with_params(max_iter=1).case, 0)
    rows = min(200, len(call.case.data["y_train"]))
    strong = rows * start["gradient_1/coefs_0"].std() / start["initial/coefs_0"].std()
    for params, how in (({}, ""), ({"alpha": float(f"{strong:.2g}")}, ", with a strong penalty")):
        short, exact = (each.with_params(max_iter=2, **params) for each in (call, wide))
        expected, truth = (recorder.replay(each.case, 0)[PREDICTIONS] for each in (short, exact))
        if np.abs(expected - truth).max() * _MARGIN <= tolerance * np.abs(truth).max():
            obtained = {PREDICTIONS: short.run()[PREDICTIONS].astype(expected.dtype)}
            differences = differences_between({PREDICTIONS: expected}, obtained, tolerance)
            yield ShortenedFit(f"a fit cut to max_iter=2, in float32{how}", differences)
