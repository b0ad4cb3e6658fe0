"""Turning what a fit shows into a trace, in the same way for the reference and for us."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlp_parity.harness.goldens.traces import LOSS_CURVE, N_ITER, PREDICTIONS, Trace

_STEPS = 2
Layers = Sequence[tuple[np.ndarray, np.ndarray]]


class TwinTracer:
    """Is shown flat vectors, every matrix and then every bias. An L-BFGS evaluation is an epoch."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self.losses: list[float] = []
        self._start: dict[str, np.ndarray] = {}
        self._at_horizon: np.ndarray | None = None
        self._gradients_seen = 0

    @property
    def wants_gradient(self) -> bool:
        return self._gradients_seen <= _STEPS

    def on_gradient(self, weights: np.ndarray, gradient: np.ndarray) -> None:
        step = self._gradients_seen
        self._start[f"step_{step}" if step else "initial"] = weights.copy()
        if step < _STEPS:
            # For float32 input, the reference's gradient takes the dtype of y.
            self._start[f"gradient_{step + 1}"] = gradient.astype(weights.dtype)
        self._gradients_seen += 1

    def on_epoch(self, weights: np.ndarray, loss: float) -> None:
        self.losses.append(float(loss))
        if len(self.losses) == self.horizon:
            self._at_horizon = weights.copy()

    def trace(self, fitted: Any, layers: Layers, predictions: np.ndarray) -> Trace:
        trace: Trace = {}
        for stage, flat in self._start.items():
            trace |= named_layers(stage, _split(flat, layers))
        trace[LOSS_CURVE] = np.array(self.losses)
        if getattr(fitted, "validation_scores_", None):
            trace["curve/validation_score"] = np.array(fitted.validation_scores_, np.float64)
        if self._at_horizon is not None:
            trace |= named_layers("horizon", _split(self._at_horizon, layers))
        trace[N_ITER] = np.array(fitted.n_iter_, np.int64)
        return trace | named_layers("end", layers) | {PREDICTIONS: predictions}


def layers_of(estimator: Any) -> Layers:
    return list(zip(estimator.coefs_, estimator.intercepts_, strict=True))


def named_layers(stage: str, layers: Layers) -> Trace:
    trace = {}
    for index, (matrix, bias) in enumerate(layers):
        trace[f"{stage}/coefs_{index}"], trace[f"{stage}/intercepts_{index}"] = matrix, bias
    return trace


def _split(flat: np.ndarray, like: Layers) -> Layers:
    shapes = [matrix.shape for matrix, _ in like] + [bias.shape for _, bias in like]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    parts = [part.reshape(s) for part, s in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
    return list(zip(parts[: len(like)], parts[len(like) :], strict=True))
