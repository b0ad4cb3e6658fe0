"""Running right and wrong ports of several styles through the gate, to measure it as a detector."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.tolerances import Tolerances
from mlp_parity.harness.goldens.traces import PREDICTIONS
from mlp_parity.harness.judging import review
from mlp_parity.harness.judging.gate import Trial
from mlp_parity.harness.judging.subjects import PortSubject
from mlp_parity.harness.judging.verdicts import Terms
from mlp_parity.harness.ports import Port
from tests.ports import bare_port, estimator_port, everyday_port, reference_port

# These are another stream or precision, which the step tier leaves alone.
NO_MISTAKES = {"float32", "fresh-permutation", "torch-randperm", "transposed-draws"}


@dataclass(frozen=True)
class Style:
    make_port: object
    mistakes: dict
    takes_classes: bool = True

    def port(self, case, *mistakes):
        options = {"classifier": case.is_classification} if self.takes_classes else {}
        if case.model:
            options["scales"] = "Xy" if "TransformedTarget" in case.model else "X"
        return self.make_port(*mistakes, **options)

    def can_run(self, case):
        return (
            (self.takes_classes or not case.is_classification)
            and (
                self.make_port is everyday_port.make_port
                or not (
                    case.model
                    or "sample_weight" in case.data
                    or (case.data["y_train"].ndim > 1 and case.is_classification)
                )
            )
            and not (self.mistakes is BARE and case.params.get("solver") == "sgd")
        )


def _real(mistakes):
    return {name: rule for name, rule in mistakes.items() if name not in NO_MISTAKES}


BARE = _real(bare_port.MISTAKES)
STYLES = {
    "DataLoader, float32": Style(everyday_port.make_port, everyday_port.MISTAKES),
    "Lightning class, float32": Style(estimator_port.make_port, estimator_port.MISTAKES),
    "plain loop, float64": Style(
        partial(reference_port.make_port, own_stream=True), _real(reference_port.MISTAKES), False
    ),
    "no autograd, float32": Style(
        partial(bare_port.make_port, "float32", "torch-randperm", style="by-hand"), BARE, False
    ),
}


def make_case(X, y, params, *, classes=False, model="", weight=None, metric=1e6, dtype="float64"):
    """Every fourth row is held out."""
    test = np.arange(len(y)) % 4 == 0
    data = {"X_train": X[~test], "y_train": y[~test], "X_test": X[test], "y_test": y[test]}
    if weight is not None:
        data["sample_weight"] = weight[~test]
    estimator = "MLPClassifier" if classes else "MLPRegressor"
    tolerances = Tolerances(metric=metric, exact=1e-9 if dtype == "float64" else 1e-4)
    fit = {"dtype": dtype}
    return Case(
        "planted",
        "case",
        estimator,
        {"random_state": 0} | params,
        fit,
        data,
        tolerances,
        model=model,
    )


class Bench:
    """One case and its golden."""

    def __init__(self, case):
        self.case, self.golden = case, review.record(case)

    def run(self, port, **terms):
        """The verdict, and the predictions."""
        subject = PortSubject(Port(port, "port"))
        verdict, trace = Trial(
            self.case, subject, self.golden, "", "", Terms.asked(True, **terms)
        ).run()
        return verdict, trace.get(PREDICTIONS)

    def verdict(self, port, **terms):
        return self.run(port, **terms)[0]


def causes(verdict):
    return [cause.id for cause in verdict.steps.causes] if verdict.steps else []
