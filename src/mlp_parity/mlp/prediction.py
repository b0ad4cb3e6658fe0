"""The forward pass of a fitted network on any number of rows, in little memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlp_parity.common.threads import for_each_in_threads, one_blas_thread
from mlp_parity.mlp.rules import forward

# Rows go through the network in blocks whose widest layer stays in a core's cache.
_BLOCK_ELEMENTS = 1 << 16
_SMALLEST_BLOCK = 256
_BLOCKS_IN_A_TASK = 8
# NumPy holds the GIL between its loops, so only a wide network keeps many threads busy.
_WEIGHTS_FOR_A_THREAD = 4096


def raw_outputs(
    X: Any, matrices: Sequence[np.ndarray], biases: Sequence[np.ndarray], activation: str
) -> np.ndarray:
    """Return the last layer's values before the output activation. `X` is dense or CSR."""
    n_rows = X.shape[0]
    block = max(_SMALLEST_BLOCK, _BLOCK_ELEMENTS // max(len(bias) for bias in biases))
    if n_rows <= block:
        return forward.raw_outputs(X, matrices, biases, activation)

    outputs = np.empty((n_rows, len(biases[-1])), np.result_type(X.dtype, matrices[0].dtype))
    # NumPy adds two whole blocks much faster than it adds a short row to each row of one.
    tiled = [np.tile(bias, (block, 1)) for bias in biases]
    task_rows, error_handling = block * _BLOCKS_IN_A_TASK, np.geterr()

    def fill(first_row: int) -> None:
        with one_blas_thread(), np.errstate(**error_handling):
            for start in range(first_row, min(first_row + task_rows, n_rows), block):
                rows = X[start : start + block]
                cut = [bias[: rows.shape[0]] for bias in tiled]
                outputs[start : start + block] = forward.raw_outputs(
                    rows, matrices, cut, activation
                )

    # Threads that each take whole blocks also share the work that BLAS's own threads cannot.
    useful = 2 + sum(matrix.size for matrix in matrices) // _WEIGHTS_FOR_A_THREAD
    for_each_in_threads(fill, range(0, n_rows, task_rows), useful)
    return outputs
