"""The families of models under the gate, and what each has to supply.

A family is a package with two modules, which load only when they are needed:

`recorder`, which runs the reference alone and imports none of our models, fits `Recorder`;
`runner`, which runs our model, or the user's own function again, fits `Runner`.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from mlp_parity.harness.goldens import FUNCTION_ESTIMATORS, MLP_ESTIMATORS, REALMLP_ESTIMATORS

if TYPE_CHECKING:
    from mlp_parity.harness.goldens.cases import Case
    from mlp_parity.harness.goldens.traces import Recording, Trace


class Recorder(Protocol):
    def record(self, case: "Case") -> "Recording":
        """Run the reference, and find how far it can be matched exactly."""

    def replay(self, case: "Case", horizon: int) -> "Trace":
        """Run the reference once, keeping the weights at epoch `horizon` unless that is 0."""


class Runner(Protocol):
    def run(self, case: "Case", engine: str, horizon: int) -> "Trace":
        """Run our model, keeping the weights at epoch `horizon` unless that is 0."""


@dataclass(frozen=True)
class Family:
    package: str
    estimators: tuple[str, ...]
    engines: tuple[str, ...]  # fastest first

    @property
    def recorder(self) -> Recorder:
        return cast(Recorder, import_module(f"{self.package}.recorder"))

    @property
    def runner(self) -> Runner:
        return cast(Runner, import_module(f"{self.package}.runner"))


FAMILIES = (
    Family(
        "mlp_parity.harness.families.mlp",
        MLP_ESTIMATORS,
        ("compiled", "torch", "lightning"),
    ),
    Family(
        "mlp_parity.harness.families.realmlp",
        REALMLP_ESTIMATORS,
        ("compiled", "torch", "lightning"),
    ),
    Family("mlp_parity.harness.families.function", FUNCTION_ESTIMATORS, ("function",)),
)
_BY_ESTIMATOR = {estimator: family for family in FAMILIES for estimator in family.estimators}
ENGINES = tuple(dict.fromkeys(engine for family in FAMILIES for engine in family.engines))


def family_of(case: "Case") -> Family:
    return _BY_ESTIMATOR[case.estimator]
