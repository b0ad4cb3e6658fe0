"""Read the port's network off its passes: the `architecture` and `dtype` rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mlp_parity.harness.diagnosis.findings import Cause, Finding
from mlp_parity.harness.diagnosis.runs import Run
from mlp_parity.harness.diagnosis.watch import Pass


class Activation(NamedTuple):
    name: str
    apply: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]


_IDENTITY = Activation("identity", lambda z: z, np.ones_like)
_ACTIVATIONS = (
    _IDENTITY,
    Activation("relu", lambda z: np.maximum(z, 0), lambda z: z > 0),
    Activation("tanh", np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    Activation("logistic", expit, lambda z: expit(z) * expit(-z)),
)


def _identify(before: np.ndarray, after: np.ndarray, asked: str) -> Activation | None:
    """The activation that turns `before` into `after`; the one asked for, if rounding allows."""
    if before.shape != after.shape:
        return None
    scale = max(np.abs(before).max(), np.abs(after).max())
    errors = {f: np.abs(f.apply(before) - after).max() for f in _ACTIVATIONS}
    best = min(errors, key=lambda f: errors[f] - 1e-5 * scale * (f.name == asked))
    return best if errors[best] <= 1e-4 * scale + 1e-7 else None


def hidden_activations(run: Run, each: Pass) -> list[Activation | None]:
    """What stands between each layer and the next; None if it is none of scikit-learn's four."""
    return [_identify(a.output, b.input, run.probe["activation"]) for a, b in pairwise(each.layers)]


def output_activation(run: Run) -> Activation | None:
    if run.returned is None or run.predictions is None:
        return _IDENTITY
    if len(run.returned.rows) != len(run.predictions):
        return None
    return _identify(run.returned.layers[-1].output, run.predictions[run.returned.rows], "identity")


def predictions_at(run: Run, passes: Sequence[Pass], rows: np.ndarray) -> np.ndarray | None:
    """The port's predictions for `rows`, at the weights that all of `passes` were made with."""
    last = output_activation(run)
    if not passes or last is None:
        return None
    outputs = np.full(run.probe.y.shape, np.nan)
    for each in passes:
        if not each.trained:
            outputs[each.rows] = each.layers[-1].output
    if not np.isnan(outputs[rows]).any():
        return last.apply(outputs[rows])
    values = run.probe.X[rows]
    activations = [*hidden_activations(run, run.returned or passes[0]), last]
    for layer, activation in zip(passes[0].layers, activations, strict=False):
        if activation is None:
            return None
        values = activation.apply(layer.apply(values))
    return values


def check_architecture(run: Run) -> Iterator[Finding]:
    if run.predictions is not None and run.predictions.shape != run.probe.y.shape:
        outputs = run.predictions.shape[1], run.probe.y.shape[1]
        yield Cause("architecture", f"the network has {outputs[0]} outputs, and y has {outputs[1]}")
        return
    if run.predictions is not None and not np.isfinite(run.predictions).all():
        return
    asked = tuple(run.probe["hidden_layer_sizes"]), run.probe["activation"]
    for each in [step.passes[0] for step in run.steps[:1]] + list(filter(None, [run.returned])):
        if each.widths[:-1] != asked[0]:
            yield Cause("architecture", f"hidden layers {asked[0]} are built as {each.widths[:-1]}")
        if any(layer.bias is None for layer in each.layers):
            yield Cause("architecture", "a layer has no bias")
        for activation in hidden_activations(run, each):
            if activation is None or activation.name != asked[1]:
                yield Cause(
                    "architecture",
                    f"with activation={asked[1]!r}, a hidden layer is followed by "
                    f"{_describe(activation)}",
                )
    if (last := output_activation(run)) is not _IDENTITY:
        yield Cause("architecture", f"the output layer is followed by {_describe(last)}")


def _describe(activation: Activation | None) -> str:
    if activation is None:
        return "something else (another activation, dropout, scaling or normalisation)"
    return "no activation" if activation is _IDENTITY else activation.name


def check_dtype(run: Run) -> Iterator[Finding]:
    narrow = [str(each.dtype) for each in run.passes if each.dtype.itemsize < 8]
    if run.predictions is not None and run.predictions.itemsize < 8:
        narrow.append(str(run.predictions.dtype))
    if narrow:
        name = narrow[0].removeprefix("torch.")
        yield Cause("dtype", f"given float64 data, your port computes in {name}")
    elif run.steps:
        first = run.steps[0].passes[0]
        if not np.array_equal(first.layers[0].input, run.probe.X[first.rows]):
            yield Cause("dtype", "X is rounded to float32 on its way to a float64 network")
