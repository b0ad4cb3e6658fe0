"""Runs the twin through the interfaces that users call."""

import warnings

from sklearn.exceptions import ConvergenceWarning, DataConversionWarning

import mlp_parity
from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.families.mlp.calls import Calls, weight_argument
from mlp_parity.harness.families.mlp.tracer import TwinTracer, layers_of
from mlp_parity.harness.families.mlp.wrappers import whole_model
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import Trace
from mlp_parity.harness.ports import linear_layers
from mlp_parity.mlp.engines import UnsupportedRequestError
from mlp_parity.mlp.observer import observed_by


def run(case: Case, engine: str, horizon: int) -> Trace:
    model = whole_model(case)
    return model.joined([_run_network(network, engine, horizon) for network in model.networks])


def _run_network(case: Case, engine: str, horizon: int) -> Trace:
    tracer = TwinTracer(horizon)
    through = _function if case.estimator == "train_residual_mlp" else _estimator
    with observed_by(tracer), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", DataConversionWarning)
        warnings.filterwarnings("ignore", "Got `batch_size`")
        try:
            return through(case, engine, tracer)
        except UnsupportedRequestError as error:
            raise CannotRunError(str(error).partition(". ")[0]) from None


def _estimator(case: Case, engine: str, tracer: TwinTracer) -> Trace:
    calls = Calls.of(case)
    params = case.values | {"engine": engine, "verbose": False}
    estimator = getattr(mlp_parity, case.estimator)(**params)
    calls.train(estimator, case)
    return tracer.trace(estimator, layers_of(estimator), calls.predictions(estimator, case))


def _function(case: Case, engine: str, tracer: TwinTracer) -> Trace:
    calls, y = Calls.of(case), case.data["y_train"]
    module = mlp_parity.train_residual_mlp(
        calls.features(case.data["X_train"]),
        y,
        case.params | {"verbose": False},
        y.size // len(y),
        engine=engine,
        **weight_argument(case),
    )
    predictions = mlp_parity.predict(module, calls.features(case.data["X_test"]))
    return tracer.trace(module, linear_layers(module) or [], predictions)
