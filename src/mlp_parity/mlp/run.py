"""Everything that a fit by Adam or SGD holds between two epochs."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mlp_parity.mlp.job import Table, TwinJob
from mlp_parity.mlp.observer import Observer, current_observer
from mlp_parity.mlp.rules.batches import BatchPlan
from mlp_parity.mlp.rules.optimizer import Moments, Solver
from mlp_parity.mlp.rules.stopping import EpochVerdict, History, StoppingRule


@dataclass
class TwinRun:
    """It is passive: a plain loop or Lightning's hooks drive it, and resuming is restoring it."""

    job: TwinJob
    plan: BatchPlan
    rule: StoppingRule
    history: History
    max_epochs: int
    held_out_rows: np.ndarray | None = None
    own_validation: Table | None = None
    listeners: list[Callable[["TwinRun", EpochVerdict], None]] = field(default_factory=list)
    observer: Observer | None = field(default_factory=current_observer.get)
    epoch: int = 0
    stopped: bool = False
    best_weights: np.ndarray | None = None

    @property
    def finished(self) -> bool:
        return self.stopped or self.epoch >= self.max_epochs

    def validation_table(self) -> Table | None:
        if self.held_out_rows is None:
            return self.own_validation
        return self.job.table.take(self.held_out_rows)

    def record(self, verdict: EpochVerdict) -> None:
        """Take the rule's verdict on an epoch, with `job.weights` as that epoch left them."""
        self.epoch += 1
        self.stopped = verdict.stop
        if verdict.is_best:
            self.best_weights = self.job.weights.copy()
        if self.observer:
            self.observer.on_epoch(self.job.weights, self.history.losses[-1])
        for listener in self.listeners:
            listener(self, verdict)

    def final_weights(self) -> np.ndarray:
        """The best epoch's weights under early stopping, and the last epoch's otherwise."""
        return self.job.weights if self.best_weights is None else self.best_weights

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.job.weights,
            "solver": asdict(self.job.solver),
            "moments": asdict(self.job.moments),
            "dropout_seed": self.job.dropout_seed,
            "order": self.plan.order,
            "stream": self.plan.stream.get_state(legacy=False),
            "history": asdict(self.history),
            "held_out_rows": self.held_out_rows,
            "epoch": self.epoch,
            "stopped": self.stopped,
            "best_weights": self.best_weights,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.job.weights = state["weights"].copy()
        self.job.solver = Solver(**state["solver"])
        self.job.moments = Moments(**state["moments"]).copy()
        self.job.dropout_seed = state["dropout_seed"]
        self.plan.order = state["order"].copy()
        self.plan.stream.set_state(state["stream"])
        self.history = History(**state["history"])
        self.held_out_rows = state["held_out_rows"]
        self.epoch, self.stopped = state["epoch"], state["stopped"]
        self.best_weights = state["best_weights"]
