"""When training stops, and which epoch was the best."""

import math
from dataclasses import dataclass, field

from mlp_parity.mlp.rules.optimizer import Solver
from mlp_parity.mlp.rules.scores import Validation


class DivergenceError(ValueError):
    """Training produced a loss, a score or a weight that is not finite."""

    def __init__(self, when: str) -> None:
        super().__init__(when)

    def __str__(self) -> str:
        return (
            "Solver produced non-finite parameter weights. The input data may contain large "
            f"values and need to be preprocessed. Training diverged {self.args[0]}: scale X and "
            "y, or lower the learning rate."
        )


@dataclass
class History:
    """All that the stopping rule remembers. It outlives a fit under `warm_start`."""

    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    best_loss: float = math.inf
    best_score: float = -math.inf
    stalled_epochs: int = 0
    rows_seen: int = 0


@dataclass(frozen=True)
class EpochVerdict:
    stop: bool
    is_best: bool
    message: str = ""


@dataclass(frozen=True)
class StoppingRule:
    """An epoch that gains less than `tol` on the best counts; more than `patience` is a plateau.

    With `early_stopping` it watches the validation score, and otherwise the training loss.
    """

    patience: float
    tol: float
    early_stopping: bool

    def end_epoch(
        self,
        history: History,
        solver: Solver,
        n_rows: int,
        loss: float,
        validation: Validation | None,
    ) -> EpochVerdict:
        """Record an epoch, move the learning rate on, and say whether to stop."""
        if not math.isfinite(loss) or (validation and not math.isfinite(validation.score)):
            raise DivergenceError(f"in epoch {len(history.losses) + 1}")
        history.losses.append(loss)
        history.rows_seen += n_rows
        if validation:
            history.validation_losses.append(validation.loss)

        is_best = False
        if self.early_stopping:
            assert validation is not None
            history.validation_scores.append(validation.score)
            stalled = validation.score < history.best_score + self.tol
            is_best = validation.score > history.best_score
            history.best_score = max(history.best_score, validation.score)
        else:
            stalled = loss > history.best_loss - self.tol
            history.best_loss = min(history.best_loss, loss)
        history.stalled_epochs = history.stalled_epochs + 1 if stalled else 0

        solver.end_epoch(history.rows_seen)
        if history.stalled_epochs <= self.patience:
            return EpochVerdict(stop=False, is_best=is_best)
        stop, consequence = solver.on_plateau()
        if not stop:
            history.stalled_epochs = 0
        watched = "Validation score" if self.early_stopping else "Training loss"
        return EpochVerdict(
            stop,
            is_best,
            f"{watched} did not improve more than tol={self.tol:f} for {int(self.patience)} "
            f"consecutive epochs. {consequence}",
        )
