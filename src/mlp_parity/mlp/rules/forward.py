"""The forward pass in NumPy: prediction needs neither torch nor a compiler."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

# Rows go through the network in blocks whose widest layer stays in a core's cache.
_BLOCK_ELEMENTS = 1 << 15
_SMALLEST_BLOCK = 256


def activate(name: str, z: np.ndarray) -> np.ndarray:
    """Apply a hidden or an output activation in place."""
    match name:
        case "relu":
            np.maximum(z, 0, out=z)
        case "tanh":
            np.tanh(z, out=z)
        case "logistic":
            expit(z, out=z)
        case "exp":
            np.exp(z, out=z)
        case "softmax":
            z -= z.max(axis=1, keepdims=True)
            np.exp(z, out=z)
            z /= z.sum(axis=1, keepdims=True)
    return z


def raw_outputs(
    X: Any, matrices: Sequence[np.ndarray], biases: Sequence[np.ndarray], activation: str
) -> np.ndarray:
    """Return the last layer's values before the output activation. `X` is dense or CSR."""
    n_rows = X.shape[0]
    block = max(_SMALLEST_BLOCK, _BLOCK_ELEMENTS // max(len(bias) for bias in biases))
    outputs = np.empty((n_rows, len(biases[-1])), np.result_type(X.dtype, matrices[0].dtype))
    for start in range(0, n_rows, block):
        values = X if n_rows <= block else X[start : start + block]
        for matrix, bias in zip(matrices[:-1], biases[:-1], strict=True):
            values = values @ matrix
            values += bias
            activate(activation, values)
        np.add(values @ matrices[-1], biases[-1], out=outputs[start : start + block])
    return outputs
