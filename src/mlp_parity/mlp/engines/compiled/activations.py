"""The hidden activations and their slopes."""

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Matrix
from mlp_parity.common.compiled.vector_math import like, logistic, tanh

HIDDEN_CODES = {"identity": 0, "logistic": 1, "tanh": 2, "relu": 3}
_, LOGISTIC, TANH, RELU = HIDDEN_CODES.values()


@subkernel
def activate(activation: int, values: Matrix) -> None:
    """z ← f(z), the padding between rows included: one long loop vectorises best."""
    z, count = values.data, values.n_rows * values.row_step
    if activation == LOGISTIC:
        for i in range(count):
            z[i] = logistic(z[i])
    elif activation == TANH:
        for i in range(count):
            z[i] = tanh(z[i])
    elif activation == RELU:
        for i in range(count):
            z[i] = like(z[i], 0) if z[i] < like(z[i], 0) else z[i]


@subkernel
def apply_smooth_slope(activation: int, deltas: Matrix, values: Matrix) -> None:
    """δ ← δ·f′, from a = f(z): a·(1 − a) for logistic, 1 − a² for tanh.

    ReLU's slope is applied by the product that makes δ.
    """
    delta, a, count = deltas.data, values.data, values.n_rows * values.row_step
    one = like(a[0], 1)
    if activation == LOGISTIC:
        for i in range(count):
            delta[i] = delta[i] * a[i] * (one - a[i])
    elif activation == TANH:
        for i in range(count):
            delta[i] *= one - a[i] * a[i]
