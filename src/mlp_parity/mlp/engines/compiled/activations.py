"""The hidden activations and their slopes."""

from mlp_parity.common.jit import subkernel
from mlp_parity.common.vector_math import like, logistic, tanh
from mlp_parity.mlp.engines.compiled.matrix import Matrix
from mlp_parity.mlp.rules.architecture import HIDDEN_ACTIVATIONS

LOGISTIC, TANH, RELU = map(HIDDEN_ACTIVATIONS.index, ("logistic", "tanh", "relu"))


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
