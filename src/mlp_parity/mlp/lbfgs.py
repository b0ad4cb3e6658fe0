"""Full-batch training by SciPy's L-BFGS-B, on an engine's loss and gradient."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from mlp_parity.mlp.engines.base import Engine
from mlp_parity.mlp.observer import current_observer
from mlp_parity.mlp.rules.stopping import DivergenceError


@dataclass(frozen=True)
class Minimum:
    weights: np.ndarray
    loss: float
    n_iter: int


def minimize(
    engine: Engine, max_iter: int, max_fun: int, tol: float, on_iteration: Callable[[float], None]
) -> Minimum:
    job, observer = engine.job, current_observer.get()

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        job.weights[:] = weights
        loss, gradient = engine.loss_and_gradient()
        if observer:
            if observer.wants_gradient:
                observer.on_gradient(job.weights, gradient)
            observer.on_epoch(job.weights, loss)
        return loss, gradient

    with engine:
        result = scipy.optimize.minimize(
            evaluate,
            job.weights.copy(),
            method="L-BFGS-B",
            jac=True,
            callback=lambda intermediate_result: on_iteration(intermediate_result.fun),
            options={"maxiter": max_iter, "maxfun": max_fun, "gtol": tol},
        )
    n_iter = min(result.nit, max_iter)
    if not np.isfinite(result.fun):
        raise DivergenceError(f"in L-BFGS iteration {n_iter + 1}")
    if result.status != 0:
        advice = f"Raise max_iter={max_iter}, or scale" if n_iter == max_iter else "Try to scale"
        warnings.warn(
            f"lbfgs failed to converge after {n_iter} iteration(s) (status={result.status}):\n"
            f"{result.message}\n\n{advice} the data.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return Minimum(result.x, float(result.fun), n_iter)
