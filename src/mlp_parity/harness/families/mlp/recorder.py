"""Runs scikit-learn, and nothing of ours."""

import inspect
from dataclasses import replace
from importlib.metadata import version
from itertools import starmap
from typing import Any

import numpy as np
from sklearn import neural_network

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.families.mlp.calls import Calls, reference_params
from mlp_parity.harness.families.mlp.tracer import TwinTracer, layers_of
from mlp_parity.harness.families.mlp.wrappers import whole_model
from mlp_parity.harness.families.nudging import agree, moved_by_one_ulp, n_agreeing, raw_data_moved
from mlp_parity.harness.families.reference import quiet_and_interruptible
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import FROZEN
from mlp_parity.harness.goldens.traces import PREDICTIONS, Recording, Trace, is_start

_SAMPLED_WEIGHTS = 4096


def record(case: Case) -> Recording:
    """The horizon of a model is the least of its networks'."""
    versions = {package: version(package) for package in ("scikit-learn", "numpy", "scipy")}
    if FROZEN in case.data:
        return Recording({PREDICTIONS: case.data[FROZEN]}, 0, versions)
    model = nudged = whole_model(case)
    if case.model:
        # A step such as PCA can amplify rounding before the network sees a row.
        nudged = whole_model(replace(case, data=raw_data_moved(case.data)))
    pairs = zip(model.networks, nudged.networks, strict=True)
    traces, horizons = zip(*starmap(_stable_part, pairs), strict=True)
    if "PowerTransformer(" in case.model:
        # Its search for an exponent stops anywhere within 1e-8 of the best, or further where the
        # optimum is flat. Another release lands elsewhere, and a nudge does so only by luck.
        whole = model.joined(traces)
        moved = ("gradient_", "step_")
        return Recording({n: a for n, a in whole.items() if not n.startswith(moved)}, 0, versions)
    horizon = min((each for each in horizons if each is not None), default=None)
    return Recording(replay(case, horizon) if horizon else model.joined(traces), horizon, versions)


def replay(case: Case, horizon: int) -> Trace:
    model = whole_model(case)
    return model.joined([_run(network, TwinTracer(horizon)) for network in model.networks])


def _stable_part(network: Case, twin: Case) -> tuple[Trace, int | None]:
    """Run the reference twice, once with its rounding disturbed, to see where it parts from itself.

    The second run has its input moved by one ulp, and also its tanh or logistic values: maths
    libraries round these differently, and in a saturated unit Adam amplifies that at once.
    """
    dtype = Calls.of(network).dtype
    first, second = _SamplingTracer(0), _SamplingTracer(0)
    trace = _run(network, first)
    if not all(np.isfinite(array).all() for array in trace.values()):
        raise ValueError("its fit diverges. Scale the data, or lower learning_rate_init.")
    rng = np.random.default_rng(0)
    X = moved_by_one_ulp(twin.data["X_train"].astype(dtype), rng)
    nudged = _run(replace(twin, data=twin.data | {"X_train": X}), second, rng)

    unstable = [name for name in trace if not agree(trace[name], nudged[name], dtype)]
    unstable_start = [name for name in unstable if is_start(name)]
    # In float32 a ReLU can flip in any epoch, whatever two runs happened to show.
    if unstable_start or dtype == "float32":
        return {name: array for name, array in trace.items() if name not in unstable_start}, 0
    horizon = n_agreeing(first.samples, second.samples, dtype)
    return trace, None if horizon == len(first.samples) and not unstable else horizon


class _SamplingTracer(TwinTracer):
    """Keeps an even sample of each epoch's weights, so that memory stays bounded."""

    def __init__(self, horizon: int) -> None:
        super().__init__(horizon)
        self.samples: list[np.ndarray] = []

    def on_epoch(self, weights: np.ndarray, loss: float) -> None:
        super().on_epoch(weights, loss)
        self.samples.append(weights[:: 1 + len(weights) // _SAMPLED_WEIGHTS].copy())


def _run(case: Case, tracer: TwinTracer, rounding: np.random.Generator | None = None) -> Trace:
    if case.is_classification and (labels := case.data["y_train"]).dtype.kind == "U":
        # The model is the same, and older releases crash on text labels with early stopping.
        case = replace(
            case, data=case.data | {"y_train": np.unique(labels, return_inverse=True)[1]}
        )
    calls, estimator = Calls.of(case), _watched_reference(case, tracer, rounding)
    with quiet_and_interruptible():
        calls.train(estimator, case)
    return tracer.trace(estimator, layers_of(estimator), calls.predictions(estimator, case))


def _watched_reference(case: Case, tracer: TwinTracer, rounding: np.random.Generator | None) -> Any:
    reference: Any = (
        neural_network.MLPClassifier if case.is_classification else neural_network.MLPRegressor
    )

    class Watched(reference):
        def _forward_pass(self, activations: list[Any]) -> list[Any]:
            activations = super()._forward_pass(activations)
            if rounding:
                # The outputs too, or input of zeros and ones would go undisturbed.
                smooth = self.activation in ("tanh", "logistic")
                for values in activations[1:] if smooth else activations[-1:]:
                    values[:] = moved_by_one_ulp(values, rounding)
            return activations

        def _backprop(self, *arguments: Any) -> Any:
            loss, matrix_gradients, bias_gradients = super()._backprop(*arguments)
            if tracer.wants_gradient:
                gradient = np.concatenate(matrix_gradients + bias_gradients, axis=None)
                tracer.on_gradient(self._flat(), gradient)
            if self.solver == "lbfgs":
                tracer.on_epoch(self._flat(), loss)
            return loss, matrix_gradients, bias_gradients

        def _update_no_improvement_count(self, *arguments: Any) -> None:
            tracer.on_epoch(self._flat(), self.loss_)
            super()._update_no_improvement_count(*arguments)

        def _flat(self) -> np.ndarray:
            return np.concatenate(self.coefs_ + self.intercepts_, axis=None)

    params = reference_params(case) | {"verbose": False}
    if params.get("loss") == "squared_error":
        del params["loss"]
    has_weights = "sample_weight" in inspect.signature(reference.fit).parameters
    if not has_weights and ("loss" in params or "sample_weight" in case.data):
        raise CannotRunError("sample weights and Poisson loss need scikit-learn 1.7")
    refuse_unknown(params, reference().get_params(), "scikit-learn parameter")
    return Watched(**params)
