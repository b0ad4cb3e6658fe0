"""The bookkeeping of epochs: their losses, and picking one up from a checkpoint."""

import math
import multiprocessing
from dataclasses import dataclass
from typing import Any

from mlp_parity.mlp.lit.evaluation import Evaluating
from mlp_parity.mlp.lit.processes import world_size
from mlp_parity.mlp.nn.loaders import BatchLoader
from mlp_parity.mlp.rules.stopping import DivergenceError


class EpochKeeping(Evaluating):
    """Keeps `n_iter_` and `loss_curve_`, and what the stopping rule needs of the current epoch."""

    def __init__(self) -> None:
        super().__init__()
        self.n_iter_ = 0
        self.loss_curve_: list[float] = []
        self._place_to_resume: dict[str, Any] | None = None
        self._epoch_end_was_skipped = False
        self._hands_back = False
        self._tally = _Tally()

    def _count_batch(self, loss: float, rows: int, batch_idx: int) -> None:
        self._tally.loss_sum += loss * rows
        self._tally.rows += rows
        # One log call an epoch, in time for every callback: each costs as much as a small step.
        if (trainer := self._trainer) and (
            trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches
        ):
            self._log_for_epoch("train_loss", self._tally.mean)

    def _before_setup(self, stage: str) -> None:
        # What an interrupted fit left behind. A checkpoint is loaded after this.
        self._place_to_resume, self._epoch_end_was_skipped = None, False
        self._start_tally()

    def _before_on_train_start(self) -> None:
        loader = self._own_loader()
        self._start_stage(self.trainer.train_dataloader)
        if loader:
            self.feature_names_in_ = self.feature_names_in_ or loader.feature_names
            if world_size(self) > 1 and not self.trainer.ckpt_path:
                # Without a seed each process has drawn its own split, and would train on the
                # others' validation rows.
                loader.go_to(self.trainer.strategy.broadcast(loader.place()), mid_epoch=False)
        if self._resume():
            self._close_epoch()
        self._epoch_end_was_skipped = False
        if loader:
            loader.place_at_start = loader.place()

    def _before_on_train_epoch_end(self) -> None:
        self._close_epoch()

    def _before_on_train_end(self) -> None:
        # From a spawned process Lightning brings back only the state dict, so the rest joins it.
        self._hands_back = world_size(self) > 1 and multiprocessing.parent_process() is not None

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._hands_back:
            destination[f"{prefix}progress"] = self._progress()

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if isinstance(state_dict.get(f"{prefix}progress"), dict):
            self._load_progress(state_dict.pop(f"{prefix}progress"))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _progress(self) -> dict[str, Any]:
        return {
            "n_iter": self.n_iter_,
            "loss_curve": list(self.loss_curve_),
            "feature_names": self.feature_names_in_,
        }

    def _load_progress(self, saved: dict[str, Any]) -> None:
        self.n_iter_, self.loss_curve_ = saved["n_iter"], list(saved["loss_curve"])
        self.feature_names_in_ = saved["feature_names"]

    def _place(self) -> dict[str, Any]:
        loader = self._own_loader()
        return {
            "epoch": self.current_epoch,
            "tally": (self._tally.loss_sum, self._tally.rows),
            # Lightning would restore a loader's own state only from mid-epoch checkpoints.
            "loader": loader.place() if loader else None,
        }

    def _undo_trial(self) -> None:
        """A Tuner's trial also counted batches and drew shuffles."""
        self._start_tally()
        if (loader := self._own_loader()) and loader.place_at_start:
            loader.go_to(loader.place_at_start, mid_epoch=False)

    def _resume(self) -> bool:
        """Go back to the checkpoint's place, and return whether that epoch has yet to be closed.

        Resuming after an epoch's last batch, Lightning 2.5 and later skip that epoch's end.
        """
        if place := self._place_to_resume:
            self._place_to_resume = None
            self._tally = _Tally(*place["tally"])
            mid_epoch = self._tally.rows > 0 and self.current_epoch == place["epoch"]
            self._epoch_end_was_skipped = self._tally.rows > 0 and not mid_epoch
            if place["loader"] and (loader := self._own_loader()):
                loader.go_to(place["loader"], mid_epoch)
        return self._epoch_end_was_skipped

    def _own_loader(self) -> BatchLoader | None:
        loader = self._trainer and self.trainer.train_dataloader
        return loader if isinstance(loader, BatchLoader) else None

    def _close_epoch(self) -> None:
        self.n_iter_ += 1
        if self._tally.rows:
            # A Tuner looks for the rate at which the loss blows up, and then undoes its trial.
            if not (math.isfinite(self._tally.mean) or self._is_being_tuned()):
                raise DivergenceError(f"in epoch {self.n_iter_}")
            self.loss_curve_.append(self._tally.mean)
        self._start_tally()

    def _is_being_tuned(self) -> bool:
        homes = (type(callback).__module__ for callback in self._callbacks())
        return any(home.startswith("lightning.pytorch.tuner") for home in homes)

    def _callbacks(self) -> list[Any]:
        return getattr(self._trainer, "callbacks", [])

    def _start_tally(self) -> None:
        self._tally, self._validated = _Tally(), None


@dataclass
class _Tally:
    """The reported losses of an epoch's batches so far, each times its rows."""

    loss_sum: float = 0.0
    rows: int = 0

    @property
    def mean(self) -> float:
        return self.loss_sum / self.rows
