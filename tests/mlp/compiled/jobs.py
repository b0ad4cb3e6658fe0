"""Synthetic jobs, and the formulas of `Engine` in plain NumPy to hold the engine against."""

import numpy as np
from scipy.special import expit, softmax, xlogy

from mlp_parity.mlp.engines.compiled import CompiledEngine
from mlp_parity.mlp.job import Table, TwinJob
from mlp_parity.mlp.rules.architecture import Architecture, pack
from mlp_parity.mlp.rules.optimizer import Moments, Solver

FUNCTIONS = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "exp": np.exp,
    "softmax": lambda z: softmax(z, axis=1),
}
SLOPES = {
    "identity": np.ones_like,
    "relu": np.sign,
    "tanh": lambda a: 1 - a**2,
    "logistic": lambda a: a * (1 - a),
}
LOSSES = {
    "identity": lambda y, p: (y - p) ** 2 / (2 * y.shape[1]),
    "exp": lambda y, p: xlogy(y, y / p) - y + p,
    "logistic": lambda y, p: -xlogy(y, p) - xlogy(1 - y, 1 - p),
    "softmax": lambda y, p: -xlogy(y, p),
}


def make_job(
    units=(9, 20, 3),
    activation="relu",
    output="identity",
    n_rows=300,
    dtype=np.float64,
    weighted=False,
    store=np.asarray,
    **solver,
):
    """`store` gives X its layout. Two thirds of X are zeros."""
    stream = np.random.RandomState(0)
    X = stream.normal(size=(n_rows, units[0])) * (stream.rand(n_rows, units[0]) < 1 / 3)
    y = np.eye(units[-1])[stream.randint(units[-1], size=n_rows)]
    if output != "softmax":
        y = stream.randint(2 if output == "logistic" else 4, size=y.shape)
    weight = stream.rand(n_rows).astype(dtype) + 0.1 if weighted else None
    architecture = Architecture(tuple(units), activation, output)
    weights = architecture.initial_weights(stream, dtype)
    table = Table(store(X.astype(dtype)), y.astype(dtype), weight)
    return TwinJob(architecture, table, 0.3, weights, Solver(**solver), Moments.at_rest(weights))


def shuffled_rows(job):
    return np.random.RandomState(1).permutation(len(job.table))


def train(job, batch_size=64, epochs=2):
    """Return the epochs' losses and the final weights, as one vector."""
    with CompiledEngine(job) as engine:
        losses = [engine.run_batches(shuffled_rows(job), batch_size) for _ in range(epochs)]
    return np.concatenate([losses, job.weights])


def plain_loss_and_gradient(job, rows):
    table, architecture = job.table.take(rows), job.architecture
    matrices, biases = architecture.unpack(job.weights.astype(np.float64))
    names = [architecture.activation] * (len(matrices) - 1) + [architecture.output]
    values = [table.X]
    for matrix, bias, name in zip(matrices, biases, names, strict=True):
        values.append(FUNCTIONS[name](values[-1] @ matrix + bias))
    s = np.ones((len(table), 1)) if table.weight is None else table.weight[:, None].astype(float)
    loss = (s * LOSSES[architecture.output](table.y, values[-1])).sum()
    loss += job.alpha / 2 * sum((matrix**2).sum() for matrix in matrices)
    delta, by_matrix, by_bias = s * (values[-1] - table.y), [], []
    for layer in reversed(range(len(matrices))):
        by_matrix.insert(0, values[layer].T @ delta + job.alpha * matrices[layer])
        by_bias.insert(0, delta.sum(axis=0))
        if layer:
            delta = delta @ matrices[layer].T * SLOPES[architecture.activation](values[layer])
    return loss / s.sum(), pack(by_matrix, by_bias) / s.sum()


def assert_close(found, expected, dtype=np.float64):
    """Within a few hundred roundings of the largest entry."""
    tolerance = 300 * np.finfo(dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)
