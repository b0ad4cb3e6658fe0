"""scikit-learn's stopping rule as a Lightning callback."""

import copy
from dataclasses import asdict
from typing import Any

import lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor

from mlp_parity.common.callbacks import WEIGHT_CHANGERS, refuse_callbacks
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.mlp.lit.epochs import EpochKeeping
from mlp_parity.mlp.nn.optimizers import set_rate
from mlp_parity.mlp.rules.stopping import EpochVerdict, History, StoppingRule

Weights = dict[str, Tensor]


class SklearnStopping(lightning.Callback):
    """Stops a `LitResidualRegressor` where scikit-learn stops, and restores the best weights.

    The latest checkpoint then holds those weights too, and still resumes from the last ones. The
    callback also runs SGD's "invscaling" and "adaptive" schedules, which move between epochs.

    Parameters
    ----------
    patience : float, default=20
        scikit-learn's `n_iter_no_change`: the fit stops after one more stalled epoch than this.
    tol : float, default=1e-4
        An epoch has stalled if it gains less than this on the best so far.
    early_stopping : bool or None, default=None
        Whether to watch the first validation loader's R² and keep the best weights, or to watch
        the training loss and keep the last. None means the former if there is such a loader.

    Attributes
    ----------
    history : History
        Each epoch's `losses`, `validation_losses` and `validation_scores`.
    stopped : bool
        Whether this rule ended the fit.

    Examples
    --------
    >>> import lightning, numpy as np
    >>> from mlp_parity import LitResidualRegressor, SklearnStopping, make_loaders
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> model = LitResidualRegressor(3, 1, (8,), random_state=0)
    >>> stopping = SklearnStopping(patience=2, tol=1.0)
    >>> trainer = lightning.Trainer(
    ...     max_epochs=100, callbacks=[stopping], accelerator="cpu", barebones=True
    ... )
    >>> trainer.fit(model, *make_loaders(X, X.sum(axis=1), model=model))
    >>> model.n_iter_, stopping.stopped
    (4, True)
    """

    def __init__(
        self, patience: float = 20, tol: float = 1e-4, early_stopping: bool | None = None
    ) -> None:
        self.patience = patience
        self.tol = tol
        self.early_stopping = early_stopping
        self._module_id = 0
        self._forget()

    def _forget(self) -> None:
        self.history = History()
        self.best_weights: Weights | None = None
        self.stopped = False
        # Those that the best weights replaced at the end of a fit, and those to resume from.
        self._last_weights: Weights | None = None
        self._loaded_last_weights: Weights | None = None

    def setup(self, trainer: lightning.Trainer, pl_module: Any, stage: str) -> None:
        if stage != "fit":
            return
        if not isinstance(pl_module, EpochKeeping):
            raise TypeError(
                f"SklearnStopping needs a LitResidualRegressor, got a {type(pl_module).__name__}."
            )
        # Only the same Trainer going on with the same module continues a history.
        if trainer.current_epoch == 0 or id(pl_module) != self._module_id:
            self._forget()
        self._module_id = id(pl_module)

    def on_train_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        if self._watches_validation(trainer):
            reason = "SklearnStopping would put the best epoch's weights in place of its work"
            refuse_callbacks(pl_module._callbacks(), WEIGHT_CHANGERS, reason)
        if self._loaded_last_weights is not None:
            pl_module.load_state_dict(self._loaded_last_weights)
        self._last_weights = self._loaded_last_weights = None
        if pl_module._resume():
            self._judge_epoch(trainer, pl_module)
        trainer.should_stop |= self.stopped

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        self._judge_epoch(trainer, pl_module)

    def on_train_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        if self.best_weights is not None:
            self._last_weights = _weights_of(pl_module)
            pl_module.load_state_dict(self.best_weights)
            for saver in trainer.checkpoint_callbacks:
                if isinstance(saver, ModelCheckpoint):
                    _rewrite_latest_files(trainer, saver)

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": asdict(self.history),
            "best_weights": self.best_weights,
            "last_weights": self._last_weights,
            "stopped": self.stopped,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = History(**state_dict["history"])
        self.best_weights = state_dict["best_weights"]
        self._last_weights = self._loaded_last_weights = state_dict.get("last_weights")
        self.stopped = state_dict["stopped"]

    def _watches_validation(self, trainer: lightning.Trainer) -> bool:
        return trainer.enable_validation if self.early_stopping is None else self.early_stopping

    def _judge_epoch(self, trainer: lightning.Trainer, module: Any) -> EpochVerdict:
        early_stopping, tally = self._watches_validation(trainer), module._tally
        if not tally.rows:
            raise RuntimeError("An overridden training_step must call super().training_step.")
        validation = module._epoch_validation()
        if early_stopping and validation is None:
            raise RuntimeError(
                "Early stopping needs a validation score after every epoch: pass a validation "
                "loader, and let an overridden validation_step call super().validation_step."
            )
        optimizer, solver = trainer.optimizers[0], module._update_rule()
        solver.rate = rate = optimizer.param_groups[0]["lr"]
        rule = StoppingRule(self.patience, self.tol, early_stopping)
        verdict = rule.end_epoch(self.history, solver, tally.rows, tally.mean, validation)
        if solver.rate != rate:
            set_rate(optimizer, solver.rate)
        if verdict.is_best:
            self.best_weights = _weights_of(module)
        self.stopped = verdict.stop
        trainer.should_stop |= verdict.stop
        return verdict


def _weights_of(module: lightning.LightningModule) -> Weights:
    weights = module.state_dict()
    with torch_threads():
        for name, value in weights.items():
            weights[name] = value.clone() if isinstance(value, Tensor) else copy.deepcopy(value)
    return weights


def _rewrite_latest_files(trainer: lightning.Trainer, saver: ModelCheckpoint) -> None:
    """Lightning takes them for the trained model, and `validate` would load one over it.

    A file that was chosen by a monitored metric keeps the weights that scored it.
    """
    latest = [saver.best_model_path] if saver.monitor is None else []
    if saver.save_last != "link" or saver.save_top_k == 0:
        latest.append(saver.last_model_path)
    for path in filter(None, latest):
        trainer.save_checkpoint(path, weights_only=saver.save_weights_only)
