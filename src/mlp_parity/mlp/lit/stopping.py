"""scikit-learn's stopping rule as a Lightning callback."""

from dataclasses import asdict
from typing import Any

import lightning
from torch import Tensor

from mlp_parity.mlp.rules.stopping import History, StoppingRule, Verdict


class SklearnStopping(lightning.Callback):
    """Stops a `LitResidualRegressor` where scikit-learn stops, and restores the best weights.

    `patience` is `n_iter_no_change`. With `early_stopping`, which by default means that there is
    a validation loader, it watches the validation R², and otherwise the training loss. It also
    runs SGD's "invscaling" and "adaptive" schedules, which move at the end of an epoch.
    """

    def __init__(
        self, patience: float = 20, tol: float = 1e-4, early_stopping: bool | None = None
    ) -> None:
        self.patience = patience
        self.tol = tol
        self.early_stopping = early_stopping
        self._forget()

    def _forget(self) -> None:
        self.history = History()
        self.best_weights: dict[str, Tensor] | None = None
        self.stopped = False
        self._fit_ended = False

    def setup(self, trainer: lightning.Trainer, module: Any, stage: str) -> None:
        # Used again for another model, it must not hand that one the first model's weights.
        if stage == "fit" and self._fit_ended and trainer.current_epoch == 0:
            self._forget()

    def on_train_start(self, trainer: lightning.Trainer, module: Any) -> None:
        if module.resume():
            self.judge_epoch(trainer, module)
        trainer.should_stop |= self.stopped

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: Any) -> None:
        self.judge_epoch(trainer, module)

    def judge_epoch(self, trainer: lightning.Trainer, module: Any) -> Verdict:
        early_stopping = self.early_stopping
        if early_stopping is None:
            early_stopping = trainer.enable_validation
        if not module.epoch_rows:
            raise RuntimeError("An overridden training_step must call super().training_step.")
        validation = module.epoch_validation()
        if early_stopping and validation is None:
            raise RuntimeError(
                "Early stopping needs a validation score after every epoch: pass a validation "
                "loader, and leave check_val_every_n_epoch at 1."
            )
        groups = trainer.optimizers[0].param_groups
        module.solver.rate = rate = groups[0]["lr"]
        verdict = StoppingRule(self.patience, self.tol, early_stopping).end_epoch(
            self.history,
            module.solver,
            module.epoch_rows,
            module.epoch_loss,
            validation,
        )
        if module.solver.rate != rate:
            for group in groups:
                group["lr"] = module.solver.rate * (group["lr"] / rate)
        if verdict.is_best:
            self.best_weights = {name: w.clone() for name, w in module.state_dict().items()}
        self.stopped = verdict.stop
        trainer.should_stop |= verdict.stop
        return verdict

    def on_train_end(self, trainer: lightning.Trainer, module: Any) -> None:
        if self.best_weights is not None:
            module.load_state_dict(self.best_weights)

    def teardown(self, trainer: lightning.Trainer, module: Any, stage: str) -> None:
        self._fit_ended |= stage == "fit"

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": asdict(self.history),
            "best_weights": self.best_weights,
            "stopped": self.stopped,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = History(**state["history"])
        self.best_weights = state["best_weights"]
        self.stopped = state["stopped"]
