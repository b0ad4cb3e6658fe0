"""The forward pass in NumPy: prediction needs neither torch nor a compiler."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def activate(name: str, z: np.ndarray) -> np.ndarray:
    """Apply a hidden or an output activation in place."""
    match name:
        case "relu":
            z.clip(0, np.inf, out=z)  # Unlike `maximum` against a scalar, this is vectorised.
        case "tanh":
            np.tanh(z, out=z)
        case "logistic":
            with np.errstate(over="ignore"):  # Several times faster than SciPy's `expit`.
                np.exp(np.negative(z, out=z), out=z)
            np.reciprocal(np.add(z, 1, out=z), out=z)
        case "exp":
            np.exp(z, out=z)
        case "softmax":
            z -= z.max(axis=1, keepdims=True)
            np.exp(z, out=z)
            z /= z.sum(axis=1, keepdims=True)
        case _ if name != "identity":
            raise ValueError(f"The forward pass has no activation {name!r}.")
    return z


def raw_outputs(
    X: Any, matrices: Sequence[np.ndarray], biases: Sequence[np.ndarray], activation: str
) -> np.ndarray:
    """Return the last layer's values before the output activation. `X` is dense or CSR."""
    values = X
    for layer, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        values = (activate(activation, values) if layer else values) @ matrix
        values += bias
    return values
