"""The activations in NumPy. A new hidden one goes here, and in `engines/compiled/activations`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class HiddenActivation:
    """`apply` works in place, and `slope` is a function of what it gave."""

    apply: Callable[[np.ndarray], object]
    slope: Callable[[np.ndarray], Any]
    torch_layer: str
    is_curved: bool = False
    # Initial weights are uniform in ±sqrt(gain / (fan_in + fan_out)).
    gain: float = 6.0


def _logistic(z: np.ndarray) -> None:
    with np.errstate(over="ignore"):  # Several times faster than SciPy's `expit`.
        np.exp(np.negative(z, out=z), out=z)
    np.reciprocal(np.add(z, 1, out=z), out=z)


def _softmax(z: np.ndarray) -> None:
    z -= z.max(axis=1, keepdims=True)
    np.exp(z, out=z)
    z /= z.sum(axis=1, keepdims=True)


HIDDEN_ACTIVATIONS = {
    "identity": HiddenActivation(lambda z: z, lambda a: 1, "Identity"),
    "logistic": HiddenActivation(_logistic, lambda a: a * (1 - a), "Sigmoid", True, gain=2.0),
    "tanh": HiddenActivation(lambda z: np.tanh(z, out=z), lambda a: 1 - a * a, "Tanh", True),
    # Unlike `maximum` against a scalar, `clip` is vectorised.
    "relu": HiddenActivation(lambda z: z.clip(0, np.inf, out=z), lambda a: a > 0, "ReLU"),
}

# Each is paired with the loss whose gradient at the last layer is `activation(z) - y`: squared
# error, Poisson deviance, binary and multinomial log loss.
OUTPUT_ACTIVATIONS: dict[str, Callable[[np.ndarray], object]] = {
    "identity": lambda z: z,
    "exp": lambda z: np.exp(z, out=z),
    "logistic": _logistic,
    "softmax": _softmax,
}

_IN_PLACE = {name: each.apply for name, each in HIDDEN_ACTIVATIONS.items()} | OUTPUT_ACTIVATIONS

ACTIVATION_TEXT = f"""
    activation : {{{", ".join(f'"{name}"' for name in HIDDEN_ACTIVATIONS)}}}, default="relu"
        What follows each hidden layer.
"""


def activate(name: str, z: np.ndarray) -> np.ndarray:
    """Apply a hidden or an output activation in place."""
    if name not in _IN_PLACE:
        raise ValueError(f"The forward pass has no activation {name!r}.")
    _IN_PLACE[name](z)
    return z
