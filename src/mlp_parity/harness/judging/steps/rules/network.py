"""The rules of the network: its shape, its start, its input and its loss."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammaincc

from mlp_parity.harness.judging.steps.findings import Fault, Rule, Seen
from mlp_parity.harness.judging.steps.network import activation_between
from mlp_parity.harness.judging.steps.problem import SINGLE
from mlp_parity.harness.judging.steps.rows import Scaling
from mlp_parity.mlp.rules.activations import HIDDEN_ACTIVATIONS

if TYPE_CHECKING:
    from mlp_parity.harness.judging.steps.fit import WatchedFit
    from mlp_parity.harness.judging.steps.reading import Reading

# How unlikely a sample must be, under the right distribution, to be called wrong.
IMPLAUSIBLE = 1e-9
# A scaler in float32 adds up its means with about this error.
_SAME_SCALING = 1e-4


def _layers(fit: WatchedFit, reading: Reading) -> Seen:
    network, units, asked = reading.network, fit.problem.units, fit.problem["activation"]
    if network.units[-1] != units[-1]:
        yield Fault(f"the network has {network.units[-1]} outputs where it should have {units[-1]}")
    elif network.units != units:
        yield Fault(f"hidden layers {units[1:-1]} are built as {network.units[1:-1]}")
    if not all(network.has_bias):
        yield Fault("a layer has no bias")
    for name in set(network.activations) - {asked}:
        words = {
            None: "something else (another activation, dropout, scaling or normalisation)",
            "identity": "no activation",
        }
        yield Fault(
            f"with activation={asked!r}, a hidden layer is followed by {words.get(name, name)}"
        )


def output_activation(fit: WatchedFit) -> str | None:
    """The activation, if any, that a regressor's port puts after its last layer."""
    if not (fit.returned and fit.returned.seen) or fit.problem.output != "identity":
        return None
    raw, predictions = fit.returned.seen.layers[-1].output, fit.returned.predictions
    name = activation_between(raw, predictions, "identity")
    return None if name == "identity" else name


def _output_layer(fit: WatchedFit) -> Seen:
    if name := output_activation(fit):
        yield Fault(f"the output layer is followed by {name}")


def initial_values(fit: WatchedFit, activation: str) -> dict[str, np.ndarray]:
    """Each initial array over scikit-learn's bound for it: uniform on (-1, 1) if right."""
    assert fit.first is not None
    arrays = {}
    for number, layer in enumerate(fit.first.layers, start=1):
        bound = np.sqrt(HIDDEN_ACTIVATIONS[activation].gain / sum(layer.weights.shape))
        arrays[f"layer {number}'s weights"] = layer.weights.ravel() / bound
        if layer.bias is not None:
            arrays[f"layer {number}'s biases"] = layer.bias / bound
    return arrays


def _distribution_faults(arrays: dict[str, np.ndarray]) -> Iterator[str]:
    kinds = {
        kind: [a for name, a in arrays.items() if kind in name] for kind in ("weights", "biases")
    }
    pooled = {f"the {kind}": np.concatenate(parts) for kind, parts in kinds.items() if parts}
    for name, values in (arrays | pooled).items():
        reach = float(np.abs(values).max())
        if reach == 0:
            yield f"{name} start at zero"
        elif not reach <= 1 + 1e-6 or reach ** len(values) < IMPLAUSIBLE:
            yield f"{name} reach {reach:.2f} times scikit-learn's bound"
        elif not (is_uniform((values + 1) / 2) and is_uniform(np.abs(values))):
            yield f"{name} are not spread uniformly between scikit-learn's bounds"
        elif len(values) > 2 and np.ptp(values) == 0:
            yield f"{name} all start at one value"


def narrowness(starts: Sequence[dict[str, np.ndarray]]) -> tuple[float, str]:
    """The chance that the weights, or the biases, would stay this far inside their bounds."""
    chances = []
    for kind in ("weights", "biases"):
        arrays = [array for start in starts for name, array in start.items() if kind in name]
        shortfall = sum(-len(array) * np.log(np.abs(array).max()) for array in arrays)
        chances.append((float(gammaincc(len(arrays), max(shortfall, 0))) if arrays else 1, kind))
    return min(chances)


def is_uniform(values: np.ndarray) -> bool:
    """On (0, 1), by the Dvoretzky–Kiefer–Wolfowitz bound."""
    n = len(values)
    gap = np.abs(np.sort(values) - (np.arange(n) + 0.5) / n).max() + 0.5 / n
    return bool(2 * np.exp(-2 * n * gap**2) >= IMPLAUSIBLE)


def _start(fit: WatchedFit, reading: Reading) -> Seen:
    if fit.n_steps > 1:
        return
    # A port that builds the wrong activation may well take its bound from that one.
    names = [fit.problem["activation"], *filter(None, reading.network.activations[:1])]
    faults = [
        next(_distribution_faults(initial_values(fit, name)), None) for name in dict.fromkeys(names)
    ]
    if all(faults):
        yield Fault(f"with activation={names[0]!r}, {faults[0]}")


def _loss(fit: WatchedFit, reading: Reading) -> Seen:
    if reading.delta is not None and reading.slope is None:
        loss = {"identity": "squared error", "exp": "Poisson deviance"}.get(fit.problem.output)
        weighted = "weighted " * (fit.problem.weight is not None)
        yield Fault(
            f"the gradient at the output is not that of the {weighted}{loss or 'log loss'} against "
            "the targets of the batch's rows",
            unless=("architecture",),
        )


def own_scalings(fit: WatchedFit) -> dict[str, float]:
    """How far the port's X and y are from the reference's, where that is more than rounding."""

    def beyond_rounding(scaling: Scaling, values: np.ndarray, rounding: np.ndarray) -> float:
        distance, spread = scaling.distance(values), values.std(axis=0)
        allowed = _SAME_SCALING + 4 * rounding / np.where(spread > 0, spread, 1)
        return float(distance[distance > allowed].max(initial=0))

    X, y = fit.rows.X, fit.problem.targets
    distances = {
        "X": beyond_rounding(fit.rows.scaling, X, fit.rows.rounding(fit.rows.scaling)),
        "y": beyond_rounding(fit.targets.scaling, y, 16 * SINGLE * np.abs(y).max(axis=0)),
    }
    return {name: distance for name, distance in distances.items() if distance}


def _scalers(fit: WatchedFit) -> Seen:
    if fit.problem.raw is not None:
        for name, distance in own_scalings(fit).items():
            yield Fault(
                f"your network trains on {name} scaled otherwise than the reference's, by up to "
                f"{distance:.2g} standard deviations"
            )


RULES = (
    Rule(
        "loss-function",
        "descends the squared error, or for classes the log loss, with each row's sample weight",
        "use that loss on the last layer's own output, with no smoothing, clamp or class weights; "
        "keep y aligned with X, and in the shape of the output",
        each_step=_loss,
    ),
    Rule(
        "architecture",
        "has a linear layer with a bias and then the activation for each of hidden_layer_sizes, "
        "and a linear output; two classes have one output",
        "build just those layers, from hidden_layer_sizes and activation",
        each_step=_layers,
        at_end=_output_layer,
    ),
    Rule(
        "init",
        "draws weights and biases uniformly within sqrt(6 / (fan_in + fan_out)), with 2 for 6 "
        "when the activation is logistic",
        "fill each layer's weights and biases by nn.init.uniform_(p, -bound, bound); for the very "
        "same model, draw rng.uniform(-bound, bound, (fan_in, fan_out)) and then the biases from "
        "rng = np.random.RandomState(random_state)",
        each_step=_start,
    ),
    Rule(
        "scaling",
        "fits the model's own scalers on all the rows that fit is given, and StandardScaler "
        "divides by the standard deviation with ddof=0",
        "scale just what the frozen model scales, in the same way, before the validation split; "
        "torch's std needs correction=0",
        at_end=_scalers,
    ),
)
