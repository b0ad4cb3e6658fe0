"""The outputs of a fitted network for any number of rows, in little memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlp_parity.common.threads import for_each_in_threads, one_blas_thread
from mlp_parity.mlp.engines import compiled_engine_works, idle_compiled_engine
from mlp_parity.mlp.rules.activations import activate
from mlp_parity.mlp.rules.architecture import Architecture, pack

Arrays = Sequence[np.ndarray]

# NumPy takes rows in blocks whose widest layer stays in a core's cache.
_BLOCK_ELEMENTS = 1 << 16
_SMALLEST_BLOCK = 256
_BLOCKS_IN_A_TASK = 8
# NumPy holds the GIL between its loops, so only a wide network keeps many threads busy.
_WEIGHTS_FOR_A_THREAD = 4096
_LEAST_KERNEL_TASK = 1 << 13
# Loading the kernel takes a second, so it is for half a million rows, or fewer of many weights.
_ROWS_FOR_THE_KERNEL, _FEWEST_ROWS, _ROWS_TIMES_WEIGHTS = 500_000, 100_000, 10**9


def raw_outputs(X: Any, matrices: Arrays, biases: Arrays, hidden: str) -> np.ndarray:
    """Return the last layer's values before the output activation. `X` is dense or CSR."""
    values = X
    for layer, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        values = (activate(hidden, values) if layer else values) @ matrix
        values += bias
    return values


def outputs_for(X: Any, matrices: Arrays, biases: Arrays, hidden: str, output: str) -> np.ndarray:
    """Return the last layer's values after the `output` activation. `X` is dense or CSR."""
    n_rows = X.shape[0]
    block = max(_SMALLEST_BLOCK, _BLOCK_ELEMENTS // max(len(bias) for bias in biases))
    if n_rows <= block:
        return activate(output, raw_outputs(X, matrices, biases, hidden))

    first = raw_outputs(X[:1], matrices, biases, hidden)  # It fails if the layers do not fit.
    outputs = np.empty((n_rows, first.shape[1]), first.dtype)
    task_rows, error_handling = block * _BLOCKS_IN_A_TASK, np.geterr()
    n_weights = sum(matrix.size for matrix in matrices)
    if _kernel_pays(n_rows, n_weights) and compiled_engine_works(first.dtype):
        task_rows = block = max(task_rows, _LEAST_KERNEL_TASK)
        forward = _in_the_kernel(matrices, biases, hidden, first.dtype)
    else:
        forward = _in_numpy(matrices, biases, hidden, block)

    def fill(first_row: int) -> None:
        with one_blas_thread(), np.errstate(**error_handling):
            for start in range(first_row, min(first_row + task_rows, n_rows), block):
                rows = slice(start, start + block)
                outputs[rows] = activate(output, forward(X[rows]))

    # Threads that each take whole blocks also share the work that BLAS's own threads cannot.
    useful = 2 + n_weights // _WEIGHTS_FOR_A_THREAD
    for_each_in_threads(fill, range(0, n_rows, task_rows), useful)
    return outputs


def _kernel_pays(n_rows: int, n_weights: int) -> bool:
    """The two ways round differently, so only the call's size may choose between them."""
    return n_rows >= min(max(_ROWS_TIMES_WEIGHTS / n_weights, _FEWEST_ROWS), _ROWS_FOR_THE_KERNEL)


def _in_numpy(matrices: Arrays, biases: Arrays, hidden: str, block: int) -> Callable:
    # NumPy adds two whole blocks much faster than it adds a short row to each row of one.
    tiled = [np.tile(bias, (block, 1)) for bias in biases]
    return lambda X: raw_outputs(X, matrices, [bias[: X.shape[0]] for bias in tiled], hidden)


def _in_the_kernel(matrices: Arrays, biases: Arrays, hidden: str, dtype: np.dtype) -> Callable:
    network = Architecture((len(matrices[0]), *(matrix.shape[1] for matrix in matrices)), hidden)
    weights = pack(matrices, biases).astype(dtype, copy=False)
    return lambda X: idle_compiled_engine(network, weights).raw_outputs(X)
