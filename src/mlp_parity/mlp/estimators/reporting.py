"""What a fit tells its user while it runs."""

import warnings
from collections.abc import Callable

from sklearn.exceptions import ConvergenceWarning

from mlp_parity.mlp.rules.stopping import EpochVerdict
from mlp_parity.mlp.run import TwinRun


def print_epoch(run: TwinRun, verdict: EpochVerdict) -> None:
    """Print scikit-learn's `verbose` lines, which people's log parsers rely on."""
    print(f"Iteration {run.epoch}, loss = {run.history.losses[-1]:.8f}")
    if run.rule.early_stopping:
        print(f"Validation score: {run.history.validation_scores[-1]:f}")
    if verdict.message:
        print(verdict.message)


def advance_bar(advance: Callable[[float], None], run: TwinRun, verdict: EpochVerdict) -> None:
    advance(run.history.losses[-1])


def warn_unless_converged(run: TwinRun) -> None:
    if run.epoch == run.max_epochs and not run.stopped:
        warnings.warn(
            f"Stochastic Optimizer: Maximum iterations ({run.max_epochs}) reached and the "
            "optimization hasn't converged yet.",
            ConvergenceWarning,
            stacklevel=2,
        )
