"""Checks that need no reference: steps worked by hand, and central differences."""

import numpy as np
import pytest
import torch

from mlp_parity.mlp.engines import build_engine
from mlp_parity.mlp.job import Table, TwinJob
from mlp_parity.mlp.nn.optimizers import SklearnOptimizer
from mlp_parity.mlp.rules.activations import HIDDEN_ACTIVATIONS, OUTPUT_ACTIVATIONS
from mlp_parity.mlp.rules.architecture import Architecture
from mlp_parity.mlp.rules.optimizer import Moments, Solver


@pytest.mark.parametrize(
    ("solver", "expected"),
    [
        # m = 1 and v = 3, so the step is 0.1 · sqrt(0.75) / 0.5 · 1 / (sqrt(3) + 1).
        (Solver(rate=0.1, beta_1=0.5, beta_2=0.25, epsilon=1), 1 - 0.1 * 3**0.5 / (3**0.5 + 1)),
        # The velocity is −0.2; Nesterov's correction moves by 0.5 · −0.2 − 0.2.
        (Solver("sgd", rate=0.1, momentum=0.5, nesterov=False), 0.8),
        (Solver("sgd", rate=0.1, momentum=0.5), 0.7),
    ],
)
def test_one_step_from_a_weight_of_one_with_a_gradient_of_two(solver, expected):
    weight = torch.nn.Parameter(torch.ones(1, dtype=torch.float64))
    (2 * weight).sum().backward()
    SklearnOptimizer([weight], solver).step()
    assert weight.item() == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("activation", HIDDEN_ACTIVATIONS)
@pytest.mark.parametrize("output", OUTPUT_ACTIVATIONS)
def test_the_gradient_is_the_slope_of_the_loss(engine, activation, output):
    rng = np.random.RandomState(0)
    # With several outputs, the reported squared error is not the one that is differentiated.
    n_outputs = 1 if output == "identity" else 3
    shape = Architecture((2, 3, n_outputs), activation, output)
    table = Table(
        rng.randn(7, 2), np.eye(3)[rng.randint(3, size=7), :n_outputs].copy(), rng.rand(7)
    )
    start = shape.initial_weights(rng, np.float64)
    job = TwinJob(shape, table, 0.3, start.copy(), Solver(), Moments.at_rest(start))
    with build_engine(engine, job) as arithmetic:

        def at(weights):
            job.weights[:] = weights
            return arithmetic.loss_and_gradient()

        slopes = [(at(start + h)[0] - at(start - h)[0]) / 2e-6 for h in np.eye(len(start)) * 1e-6]
        np.testing.assert_allclose(at(start)[1], slopes, rtol=0, atol=1e-8)
