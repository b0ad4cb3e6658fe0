"""Calling a user's port on a case, as the case calls the reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.families.mlp.calls import Calls, reference_params
from mlp_parity.harness.families.mlp.tracer import named_layers
from mlp_parity.harness.goldens import MLP_ESTIMATORS
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import PREDICTIONS, Trace
from mlp_parity.harness.ports import Port, linear_layers, port_outputs


def dense_rows(case: Case, name: str) -> Any:
    X = Calls.of(case).features(case.data[name])
    return X.toarray() if scipy.sparse.issparse(X) else X


@dataclass(frozen=True)
class PortCall:
    case: Case
    port: Port
    params: dict[str, Any]

    @classmethod
    def of(cls, case: Case, port: Port) -> "PortCall":
        if case.estimator not in MLP_ESTIMATORS:
            raise CannotRunError(f"a port stands for scikit-learn's MLP, not for {case.estimator}")
        if ((calls := Calls.of(case)).method, calls.calls) != ("fit", 1):
            raise CannotRunError("a port is one fit, and this case continues a fit")
        return cls(case, port, reference_params(case))

    def with_params(self, **params: Any) -> "PortCall":
        return PortCall(self.case.with_params(**params), self.port, self.params | params)

    def rows(self, name: str) -> Any:
        return dense_rows(self.case, name)

    def train(self, **options: Any) -> Any:
        data, classes = self.case.data, self.case.is_classification
        options |= {"classes": classes, "sample_weight": data.get("sample_weight")}
        return self.port.train(self.rows("X_train"), data["y_train"], self.params, **options)

    def predict(self, model: Any, X: Any = None) -> np.ndarray:
        """By default, for the held-out rows."""
        X = self.rows("X_test") if X is None else X
        return port_outputs(model, X, self.case.is_classification, self.case.data["y_train"])

    def end_of(self, model: Any, predictions: np.ndarray) -> Trace:
        """What a trained model shows. Beside scalers, its layers need not be the network's own."""
        layers = None if self.case.model else linear_layers(model)
        return named_layers("end", layers or []) | {PREDICTIONS: predictions}

    def run(self) -> Trace:
        model = self.train()
        return self.end_of(model, self.predict(model))
