"""The output activations and their losses.

Each works in place on two unpadded matrices. The last layer's values z become the terms of the
loss, and the targets y become its gradient with respect to z, which is `activation(z) − y`.
"""

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Matrix, Pointer, row
from mlp_parity.common.compiled.products import total
from mlp_parity.common.compiled.rows import Block, table_row
from mlp_parity.common.compiled.vector_math import by_precision, clip, exp, like, log, logistic

OUTPUT_CODES = {"identity": 0, "exp": 1, "logistic": 2, "softmax": 3}
IDENTITY, EXP, LOGISTIC, _ = OUTPUT_CODES.values()


@subkernel
def compare(output: int, z: Matrix, y: Matrix) -> None:
    count = z.n_rows * z.n_columns
    if output == IDENTITY:
        _squared_error(z.data, y.data, count, z.n_columns)
    elif output == EXP:
        _poisson_deviance(z.data, y.data, count)
    elif output == LOGISTIC:
        _binary_log_loss(z.data, y.data, count)
    else:
        _softmax(z)
        _log_loss(z.data, y.data, count)


@subkernel
def _squared_error(z: Pointer, y: Pointer, count: int, n_outputs: int) -> None:
    """½·(z − y)² / outputs"""
    for i in range(count):
        error = z[i] - y[i]
        z[i], y[i] = error * error * like(error, 0.5 / n_outputs), error


@subkernel
def _poisson_deviance(z: Pointer, y: Pointer, count: int) -> None:
    """y·ln(y / μ) − y + μ, where μ = eᶻ and 0·ln 0 is 0"""
    for i in range(count):
        mean, target = exp(z[i]), y[i]
        surprise = target * log(target / mean)
        z[i] = (target if target == like(target, 0) else surprise) - target + mean
        y[i] = mean - target


@subkernel
def _binary_log_loss(z: Pointer, y: Pointer, count: int) -> None:
    """−ln p where y is 1 and −ln(1 − p) where it is 0, with p = logistic(z)"""
    for i in range(count):
        p, target = logistic(z[i]), y[i]
        z[i] = -log(_away_from_certainty(p if target > like(p, 0) else like(p, 1) - p))
        y[i] = p - target


@subkernel
def _log_loss(p: Pointer, y: Pointer, count: int) -> None:
    """−y·ln p"""
    for i in range(count):
        p[i], y[i] = -y[i] * log(_away_from_certainty(p[i])), p[i] - y[i]


@subkernel(forceinline=True)
def _away_from_certainty(p: float) -> float:
    eps = by_precision(p, 2.0**-23, 2.0**-52)
    return clip(p, eps, 1 - eps)


@subkernel
def _softmax(z: Matrix) -> None:
    """z ← eᶻ / Σeᶻ in each row, less the row's largest z first so that nothing overflows."""
    for i in range(z.n_rows):
        values = row(z, i)
        largest = values[0]
        for j in range(z.n_columns):
            largest = values[j] if values[j] > largest else largest
        for j in range(z.n_columns):
            values[j] -= largest
    for i in range(z.n_rows * z.n_columns):
        z.data[i] = exp(z.data[i])
    for i in range(z.n_rows):
        values = row(z, i)
        share = like(values[0], 1 / total(values, z.n_columns))
        for j in range(z.n_columns):
            values[j] *= share


@subkernel
def weigh(terms: Matrix, deltas: Matrix, row_weights: Pointer, block: Block) -> None:
    """Multiply each row of both by its weight."""
    for j in range(terms.n_columns):
        for i in range(terms.n_rows):
            weight = row_weights[table_row(block, i)]
            row(terms, i)[j] *= weight
            row(deltas, i)[j] *= weight
