"""Runs a user's port, which shows only its final weights and its predictions."""

from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.families.mlp.calls import Calls, reference_params
from mlp_parity.harness.families.mlp.tracer import named_layers
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import PREDICTIONS, Trace
from mlp_parity.harness.ports import Port, linear_layers, port_predictions


def run_port(case: Case, port: Port) -> Trace:
    if case.estimator not in ("train_residual_mlp", "MLPRegressor"):
        raise CannotRunError(f"a port stands for MLPRegressor, and this is a {case.estimator}")
    calls = Calls.of(case)
    if calls != Calls(dtype=calls.dtype) or "sample_weight" in case.data:
        raise CannotRunError("train(X, y, params) is one fit of dense rows without weights")
    X, y = calls.features(case.data["X_train"]), case.data["y_train"]
    module = port.train(X, y, reference_params(case))
    predictions = port_predictions(module, calls.features(case.data["X_test"]))
    return named_layers("end", linear_layers(module) or []) | {PREDICTIONS: predictions}
