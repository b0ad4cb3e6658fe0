"""The metric tier's tolerance, from the reference's spread over seeds."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlp_parity.harness.families import family_of
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import PREDICTIONS, held_out_error

_DEVIATIONS = 4
_SMALLEST = 0.01


def metric_tolerance(
    case: Case, n_seeds: int = 10, on_seed: Callable[[int], None] = lambda done: None
) -> float:
    """Return the relative change in held-out RMSE that another seed is very unlikely to exceed.

    For each output it is the distance from the case's own RMSE to the mean over the seeds, plus
    four standard deviations. The largest is rounded up to a whole percent.
    """
    first = case.values["random_state"]
    by_seed = []
    for done in range(n_seeds):
        on_seed(done)
        by_seed.append(_error(case, (first + done) % 2**32))
    errors = np.array(by_seed)
    reach = np.abs(errors.mean(axis=0) - errors[0]) + _DEVIATIONS * errors.std(axis=0, ddof=1)
    relative = np.divide(reach, errors[0], out=np.zeros_like(reach), where=errors[0] > 0)
    return max(_SMALLEST, math.ceil(100 * relative.max()) / 100)


def _error(case: Case, seed: int) -> np.ndarray:
    reseeded = replace(case, params=case.params | {"random_state": seed})
    return held_out_error(case, family_of(case).recorder.replay(reseeded, 0)[PREDICTIONS])
