"""The forward pass in NumPy: prediction needs neither torch nor a compiler."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mlp_parity.common.threads import one_blas_thread, thread_share

# Rows go through the network in blocks whose widest layer stays in a core's cache.
_BLOCK_ELEMENTS = 1 << 16
_SMALLEST_BLOCK = 256
_BLOCKS_IN_A_TASK = 8
# NumPy holds the GIL between its loops, so only a wide network keeps many threads busy.
_WEIGHTS_FOR_A_THREAD = 4096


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
    return z


def raw_outputs(
    X: Any, matrices: Sequence[np.ndarray], biases: Sequence[np.ndarray], activation: str
) -> np.ndarray:
    """Return the last layer's values before the output activation. `X` is dense or CSR."""
    n_rows = X.shape[0]
    block = max(_SMALLEST_BLOCK, _BLOCK_ELEMENTS // max(len(bias) for bias in biases))
    if n_rows <= block:
        return _forward(X, matrices, biases, activation)

    outputs = np.empty((n_rows, len(biases[-1])), np.result_type(X.dtype, matrices[0].dtype))
    # NumPy adds two whole blocks much faster than it adds a short row to each row of one.
    tiled = [np.tile(bias, (block, 1)) for bias in biases]
    task_rows, error_handling = block * _BLOCKS_IN_A_TASK, np.geterr()

    def fill(first_row: int) -> None:
        with one_blas_thread(), np.errstate(**error_handling):
            for start in range(first_row, min(first_row + task_rows, n_rows), block):
                rows = X[start : start + block]
                cut = [bias[: rows.shape[0]] for bias in tiled]
                outputs[start : start + block] = _forward(rows, matrices, cut, activation)

    tasks = range(0, n_rows, task_rows)
    if len(tasks) == 1:
        fill(0)
        return outputs
    # Threads that each take whole blocks also share the work that BLAS's own threads cannot.
    useful = 2 + sum(matrix.size for matrix in matrices) // _WEIGHTS_FOR_A_THREAD
    with one_blas_thread(), ThreadPoolExecutor(min(useful, thread_share())) as threads:
        list(threads.map(fill, tasks))
    return outputs


def _forward(
    values: Any, matrices: Sequence[np.ndarray], biases: Sequence[np.ndarray], activation: str
) -> np.ndarray:
    for layer, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        values = (activate(activation, values) if layer else values) @ matrix
        values += bias
    return values
