"""The one comparison behind every verdict, for the command and for pytest alike."""

from dataclasses import dataclass, field

from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.differences import Difference, differences_between, exact_part
from mlp_parity.harness.goldens.traces import (
    LOSS_CURVE,
    N_ITER,
    PREDICTIONS,
    Recording,
    Trace,
)
from mlp_parity.harness.judging.metric import OutputError, output_errors


@dataclass(frozen=True)
class Comparison:
    """`differences` are the exact tier's, in the order of the fit; `outputs` the metric tier's."""

    differences: list[Difference]
    outputs: list[OutputError]
    horizon: int | None
    n_iter: int
    not_observed: list[str] = field(default_factory=list)
    golden_loss: list[float] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)

    @property
    def first_departure(self) -> Difference | None:
        return next((each for each in self.differences if not each.holds), None)

    @property
    def worst_error(self) -> float | None:
        return max((each.error for each in self.differences), default=None)

    @property
    def is_same_model(self) -> bool:
        return self.horizon is None and bool(self.differences) and self.first_departure is None

    @property
    def holds(self) -> bool:
        metric_holds = bool(self.outputs) and all(output.holds for output in self.outputs)
        return metric_holds and self.first_departure is None


def compare(
    case: Case, golden: Recording, result: Trace, *, partial: bool = False, exact: bool = True
) -> Comparison:
    """With `partial`, as for a port, an array that `result` lacks is noted and is no failure."""
    expected = exact_part(golden.trace, golden.horizon) if exact else {}
    obtained = exact_part(result, golden.horizon)
    unseen = [name for name in expected if name not in obtained] if partial else []
    seen = {name: array for name, array in expected.items() if name not in unseen}
    return Comparison(
        differences_between(seen, obtained, case.tolerances.exact),
        output_errors(case, golden.trace[PREDICTIONS], result[PREDICTIONS]),
        golden.horizon,
        int(golden.trace.get(N_ITER, 0)),
        unseen,
        golden.trace[LOSS_CURVE].tolist() if LOSS_CURVE in golden.trace else [],
        result[LOSS_CURVE].tolist() if LOSS_CURVE in result else [],
    )
