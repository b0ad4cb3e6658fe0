"""The port's data gradient at its own weights and batches, and how it relates to scikit-learn's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mlp_parity.harness.diagnosis.adam import AdamFit, Trajectory, fit_adam
from mlp_parity.harness.diagnosis.network import hidden_activations, output_activation
from mlp_parity.harness.diagnosis.runs import Run, Step
from mlp_parity.harness.diagnosis.watch import Pass

_FEWEST_STEPS, _MOST_STEPS, _MOST_WEIGHTS = 16, 128, 300


def backpropagates_by_hand(run: Run) -> bool:
    return any(layer.delta is None for layer in run.steps[0].passes[0].layers)


def _output_delta(run: Run, each: Pass, n_rows: int) -> np.ndarray | None:
    """scikit-learn's gradient at the output layer, for a pass within a batch of `n_rows`."""
    last, z = output_activation(run), each.layers[-1].output
    return last and (last.apply(z) - run.probe.y[each.rows]) * last.slope(z) / n_rows


def loss_factor(run: Run, step: Step) -> tuple[float, float] | None:
    """The multiple of scikit-learn's gradient that the loss sent back, and the share left over."""
    pairs = [(p.layers[-1].delta, _output_delta(run, p, len(step.rows))) for p in step.passes]
    if any(array is None for pair in pairs for array in pair):
        return None
    found, expected = (np.concatenate(arrays).ravel() for arrays in zip(*pairs, strict=True))
    if not (found.any() and expected.any()):
        return None
    factor = found @ expected / (expected @ expected)
    return factor, float(np.linalg.norm(found - factor * expected) / np.linalg.norm(found))


def _deltas(run: Run, each: Pass, n_rows: int) -> list[np.ndarray] | None:
    seen = [layer.delta for layer in each.layers if layer.delta is not None]
    if len(seen) == len(each.layers):
        return seen
    if (last := _output_delta(run, each, n_rows)) is None:
        return None
    deltas = [last]
    for index, activation in reversed(list(enumerate(hidden_activations(run, each)))):
        if activation is None:
            return None
        slope = activation.slope(each.layers[index].output)
        deltas.insert(0, deltas[0] @ each.layers[index + 1].weights.T * slope)
    return deltas


def _gradient(run: Run, step: Step) -> np.ndarray | None:
    total = np.zeros_like(step.parameters)
    for each in step.passes:
        if (deltas := _deltas(run, each, len(step.rows))) is None:
            return None
        layers = [
            replace(
                layer,
                weights=layer.input.T @ delta,
                bias=None if layer.bias is None else delta.sum(axis=0),
            )
            for layer, delta in zip(each.layers, deltas, strict=True)
        ]
        total += replace(each, layers=layers).parameters
    return total


def _bias_mask(each: Pass) -> np.ndarray:
    layers = [
        replace(
            layer,
            weights=0 * layer.weights,
            bias=None if layer.bias is None else 1 + 0 * layer.bias,
        )
        for layer in each.layers
    ]
    return replace(each, layers=layers).parameters.astype(bool)


@dataclass(frozen=True)
class Update:
    """A run's fitted update, and the size of its short batches if it had any."""

    run: Run
    fit: AdamFit
    short_batch: int | None


def fit_update(run: Run, divided: bool) -> Update | None:
    """The update rule that reproduces the run's first steps, or None if no Adam does.

    With `divided`, the port is taken to divide by the batch's rows after backpropagation.
    """
    count = min(max(_FEWEST_STEPS, 2 * len(run.epochs[0]) + 3), _MOST_STEPS)
    steps = run.steps[: count + 1]
    gradients = [g for step in steps[:-1] if (g := _gradient(run, step)) is not None]
    weights = np.array([step.parameters for step in steps])
    if len(gradients) < max(len(steps) - 1, 2) or not np.diff(weights, axis=0).any(axis=1).all():
        return None
    sizes = np.array([len(step.rows) for step in steps[:-1]])
    is_short = sizes < run.batch_size
    short_batch = int(sizes[is_short][0]) if is_short.any() else None
    is_bias = _bias_mask(steps[0].passes[0])
    # Of a large network, the biases, the first layer and a sample of the rest are enough.
    place = np.arange(len(is_bias))
    kept = is_bias | (place % (1 + len(place) // _MOST_WEIGHTS) == 0)
    kept |= place < steps[0].passes[0].layers[0].weights.size
    path = Trajectory(
        weights[:-1, kept],
        np.array(gradients)[:, kept] / (sizes[:, None] if divided else 1),
        np.diff(weights, axis=0)[:, kept],
        is_bias[kept],
        is_short,
    )
    unit = run.probe["alpha"] / run.batch_size
    short_ratio = run.batch_size / (short_batch or run.batch_size)
    fits = (fit_adam(path, unit, short_ratio, under_root) for under_root in (False, True))
    return next((Update(run, fit, short_batch) for fit in fits if fit.explains), None)
