"""What lies around the networks of a case: scalers, target transforms, one network an output.

scikit-learn fits the wrappers around stand-ins, which only note the rows that they are given. Each
network is then a plain case of its own, for the reference, our engines and the step tier alike.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array

from mlp_parity.harness.families.mlp.calls import Calls, weight_argument
from mlp_parity.harness.families.reference import quiet_and_interruptible
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import is_frame
from mlp_parity.harness.goldens.traces import PREDICTIONS, Trace


@dataclass(frozen=True)
class WholeModel:
    """`networks` are plain cases, with the training and held-out rows as each network sees them.

    `rows_seen` takes raw rows to those of each network. `in_units` takes each network's outputs,
    as (rows, outputs), to the model's predictions.
    """

    networks: list[Case]
    rows_seen: Callable[[Any], list[Any]]
    in_units: Callable[[Sequence[np.ndarray]], np.ndarray]

    def joined(self, traces: Sequence[Trace]) -> Trace:
        """One trace from those of the networks, with the model's own predictions."""
        predictions = self.in_units([trace[PREDICTIONS] for trace in traces])
        return side_by_side(traces) | {PREDICTIONS: predictions}


def side_by_side(traces: Sequence[Trace]) -> Trace:
    """The networks' arrays but their outputs. From the second on, names end in `@networkN`."""
    return {
        f"{name}@network{number}" if number > 1 else name: array
        for number, trace in enumerate(traces, 1)
        for name, array in trace.items()
        if name != PREDICTIONS
    }


def whole_model(case: Case) -> WholeModel:
    if not case.model:
        return WholeModel([case], lambda X: [X], lambda outputs: outputs[0])
    # Loads most of scikit-learn, which a plain case has no need of.
    from mlp_parity.harness.families.mlp.expression import build

    calls, slots = Calls.of(case), []

    class Slot(_StandIn):
        def fit(self, X: Any, y: Any) -> "Slot":
            self.training_, self.answer_ = (X, np.asarray(y)), None
            slots.append(self)
            return self

    model = build(case.model, {"network": lambda **own: Slot(own), "per_output": _per_output})
    predict = "predict_proba" if case.is_classification else "predict"

    def raw(X: Any) -> Any:
        return X.copy() if is_frame(X) else calls.features(X)

    def ask(X: Any, answers: Sequence[np.ndarray | None]) -> np.ndarray:
        for slot, answer in zip(slots, answers, strict=True):
            slot.answer_ = answer
        with _as_frozen():
            return np.asarray(getattr(model, predict)(raw(X)))

    def rows_seen(X: Any) -> list[Any]:
        ask(X, [None] * len(slots))
        return [_as_network_input(slot.asked_) for slot in slots]

    def in_units(outputs: Sequence[np.ndarray]) -> np.ndarray:
        # The stand-ins ignore the rows, and scikit-learn's inverse transforms refuse NaN.
        finite = np.all([np.isfinite(each).all(axis=1) for each in outputs], axis=0)[:, None]
        answers = [np.where(finite, each, 0) for each in outputs]
        predictions = ask(case.data["X_test"][:1], answers).reshape(len(finite), -1)
        return np.where(finite, predictions, np.nan)

    _seed_steps(model, case.values.get("random_state", 0))
    with _as_frozen():
        model.fit(raw(case.data["X_train"]), case.data["y_train"].copy(order="K"))
    if not slots:
        raise ValueError("its model has no `network` in it.")
    held_out = zip(slots, rows_seen(case.data["X_test"]), strict=True)
    return WholeModel([_network(case, *each) for each in held_out], rows_seen, in_units)


class _StandIn(RegressorMixin, BaseEstimator):
    """`own` holds the parameters in which this network differs from the others of its model."""

    training_: tuple[Any, np.ndarray]
    answer_: np.ndarray | None

    def __init__(self, own: dict[str, Any]) -> None:
        self.own = own

    def predict(self, X: Any) -> np.ndarray:
        self.asked_ = X
        answer = self.training_[1][:1] if self.answer_ is None else self.answer_
        return answer[:, 0] if answer.shape[1:] == (1,) else answer

    predict_proba = predict


class _PerOutput(RegressorMixin, BaseEstimator):
    """A MultiOutputRegressor whose outputs have different models, as after a search for each."""

    def __init__(self, models: Sequence[Any]) -> None:
        self.models = models

    def fit(self, X: Any, y: np.ndarray) -> "_PerOutput":
        pairs = zip(self.models, np.asarray(y).T, strict=True)
        self.fitted_ = [model.fit(X, column) for model, column in pairs]
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.column_stack([model.predict(X) for model in self.fitted_])


def _per_output(*models: Any) -> _PerOutput:
    return _PerOutput(models)


def _network(case: Case, slot: _StandIn, X_test: Any) -> Case:
    X, y = _as_network_input(slot.training_[0]), slot.training_[1]
    data = {"X_train": X, "y_train": y[:, 0] if y.shape[1:] == (1,) else y, "X_test": X_test}
    network = replace(
        case,
        model="",
        params=slot.own | case.params,
        fit=case.fit | {"dtype": X.dtype.name, "sparse": scipy.sparse.issparse(X)},
        data=data | weight_argument(case),
    )
    if type(network.values.get("random_state")) is not int:
        raise ValueError("params need an integer random_state, or no two runs are alike.")
    return network


def _as_network_input(X: Any) -> Any:
    return check_array(X, accept_sparse="csr", dtype=(np.float64, np.float32), input_name="X")


def _seed_steps(part: Any, seed: int) -> None:
    """A step without a seed gets the case's, so that no two runs differ."""
    if isinstance(part, BaseEstimator):
        own = part.get_params(deep=False)
        if own.get("random_state", seed) is None:
            part.set_params(random_state=seed)
        part = list(own.values())
    for each in part if isinstance(part, list | tuple) else ():
        _seed_steps(each, seed)


@contextmanager
def _as_frozen() -> Iterator[None]:
    """The same wrappers, whatever the process has set in scikit-learn's global configuration."""
    plain = config_context(transform_output="default", enable_metadata_routing=False)
    with plain, quiet_and_interruptible():
        yield
