"""The metric tier's tolerance, from the reference's spread over seeds."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import joblib
import numpy as np

from mlp_parity.harness.families import family_of
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import FROZEN
from mlp_parity.harness.goldens.traces import PREDICTIONS, held_out_error
from mlp_parity.harness.judging.parallel import Workers

_DEVIATIONS = 4
_SMALLEST = 0.01
# About what it takes to start the workers, twice over.
_WORTH_SHARING_SECONDS = 8


def metric_tolerance(
    case: Case,
    n_seeds: int = 10,
    on_seed: Callable[[int], None] = lambda done: None,
    golden: np.ndarray | None = None,
) -> float:
    """Return the relative change in held-out RMSE that another seed is very unlikely to exceed.

    For each output it is the distance from the case's own RMSE to the mean over the seeds, plus
    four standard deviations. The largest is rounded up to a whole percent. `golden` holds the
    case's own predictions, which saves a fit.
    """
    return _share(*_reach(case, n_seeds, on_seed, golden))


def suggestion(case: Case, n_seeds: int) -> str:
    """The tolerance that the spread suggests, in the terms in which the suite states its own."""
    reach, own = _reach(case, n_seeds, lambda done: None, None)
    stated = case.tolerances
    parts = [
        f"rmse = {each:.2g} for {name} (the suite has {stated.rmse[name]})"
        for name, each in zip(case.output_names, reach, strict=True)
        if name in stated.rmse
    ]
    if len(parts) < len(own):
        parts.append(f"metric = {_share(reach, own)} (the suite has {stated.metric})")
    return ", ".join(parts)


def _share(reach: np.ndarray, own: np.ndarray) -> float:
    relative = np.divide(reach, own, out=np.zeros_like(reach), where=own > 0)
    return max(_SMALLEST, math.ceil(100 * relative.max()) / 100)


def _reach(
    case: Case, n_seeds: int, on_seed: Callable[[int], None], golden: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """How far each output's RMSE may stray from the case's own, and that own RMSE."""
    golden = case.data.get(FROZEN, golden)
    errors = [] if golden is None else [held_out_error(case, golden)]
    first, *others = (_reseeded(case, offset) for offset in range(len(errors), n_seeds))
    on_seed(len(errors))
    start = time.perf_counter()
    errors.append(_error(first))
    is_long = (time.perf_counter() - start) * len(others) > _WORTH_SHARING_SECONDS
    workers = Workers(min(joblib.cpu_count(), len(others)) if is_long else 1)
    for error in workers.map(_error, others):
        errors.append(error)
        on_seed(len(errors))
    own, spread = errors[0], np.std(errors, axis=0, ddof=1)
    return np.abs(np.mean(errors, axis=0) - own) + _DEVIATIONS * spread, own


def _reseeded(case: Case, offset: int) -> Case:
    """A function of the user's own gets no parameter that it did not ask for."""
    seeds = {
        name: v for name in ("seed", "random_state") if type(v := case.values.get(name)) is int
    }
    if case.reference and not seeds:
        return replace(case, fit=case.fit | {"seed": case.fit.get("seed", 0) + offset})
    moved = {name: (seed + offset) % 2**32 for name, seed in (seeds or {"random_state": 0}).items()}
    return replace(case, params=case.params | moved) if offset else case


def _error(case: Case) -> np.ndarray:
    return held_out_error(case, family_of(case).recorder.replay(case, 0)[PREDICTIONS])
