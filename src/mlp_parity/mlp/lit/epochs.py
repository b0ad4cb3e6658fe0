"""The bookkeeping of epochs: their losses and scores, and picking one up from a checkpoint."""

import math
import multiprocessing
from typing import Any

import lightning
import numpy as np
import torch

from mlp_parity.mlp.lit.processes import gather_rows, world_size
from mlp_parity.mlp.nn.loaders import BatchLoader
from mlp_parity.mlp.nn.objective import Objective
from mlp_parity.mlp.nn.tensors import Batch
from mlp_parity.mlp.rules.scores import Validation
from mlp_parity.mlp.rules.stopping import DivergenceError

FORMAT_VERSION = 1
_CHECKPOINT_KEY = "mlp_parity"


class EpochKeeping(lightning.LightningModule):
    """Keeps `n_iter_` and `loss_curve_`, and what the stopping rule needs of the current epoch."""

    objective: Objective
    _validated: tuple[int, Validation] | None

    def __init__(self) -> None:
        super().__init__()
        self.n_iter_ = 0
        self.loss_curve_: list[float] = []
        self.feature_names_in_: list[str] | None = None
        self._validation_batches: list[list[np.ndarray]] = []
        self._place_to_resume: dict[str, Any] | None = None
        self._epoch_end_was_skipped = False
        self._hands_back = False
        self._start_tally()

    def raw_outputs_and_targets(self, batch: Batch) -> list[torch.Tensor]:
        raise NotImplementedError

    @property
    def epoch_loss(self) -> float:
        """The mean reported loss of this epoch's batches so far."""
        return self._epoch_loss_sum / self.epoch_rows

    def tally(self, loss: float, rows: int, batch_idx: int) -> None:
        self._epoch_loss_sum += loss * rows
        self.epoch_rows += rows
        # One log call an epoch, in time for every callback: each costs as much as a small step.
        if self._trainer and (
            self.trainer.is_last_batch or batch_idx + 1 == self.trainer.num_training_batches
        ):
            self._log_for_epoch("train_loss", self.epoch_loss)

    def on_train_start(self) -> None:
        loader = self.trainer.train_dataloader
        if world_size(self) > 1 and isinstance(loader, BatchLoader) and not self.trainer.ckpt_path:
            # Without a seed each process has drawn its own split, and would train on the others'
            # validation rows.
            loader.go_to(self.trainer.strategy.broadcast(loader.place()), mid_epoch=False)
        if self.resume():
            self.on_train_epoch_end()
        self._epoch_end_was_skipped = False

    def on_train_epoch_end(self) -> None:
        self.n_iter_ += 1
        if self.epoch_rows:
            if not math.isfinite(self.epoch_loss):
                raise DivergenceError(f"in epoch {self.n_iter_}")
            self.loss_curve_.append(self.epoch_loss)
        self._start_tally()

    def on_train_end(self) -> None:
        # From a spawned process Lightning brings back only the state dict, so the curve joins it.
        self._hands_back = world_size(self) > 1 and multiprocessing.parent_process() is not None

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._hands_back:
            destination[f"{prefix}loss_curve"] = torch.tensor(self.loss_curve_, dtype=torch.float64)

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if (curve := state_dict.pop(f"{prefix}loss_curve", None)) is not None:
            self.n_iter_, self.loss_curve_ = len(curve), curve.tolist()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        parts = self.raw_outputs_and_targets(batch)
        self._validation_batches.append([part.detach().cpu().numpy() for part in parts])

    def on_validation_epoch_end(self) -> None:
        if validation := self._score_validation_batches():
            self._log_for_epoch("val_loss", validation.loss)
            self._log_for_epoch("val_score", validation.score)
            self._validated = self.global_step, validation

    def epoch_validation(self) -> Validation | None:
        """Score the current weights, unless the Trainer just has; after a resume it may not."""
        if self._validated and self._validated[0] == self.global_step:
            return self._validated[1]
        was_training = self.training
        self.eval()
        with torch.no_grad():
            for index, batch in enumerate(self.trainer.val_dataloaders or ()):
                self.validation_step(self.trainer.strategy.batch_to_device(batch), index)
        self.train(was_training)
        return self._score_validation_batches()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        loader = self._trainer and self.trainer.train_dataloader
        checkpoint[_CHECKPOINT_KEY] = {
            "format_version": FORMAT_VERSION,
            "n_iter": self.n_iter_,
            "loss_curve": list(self.loss_curve_),
            "feature_names": self.feature_names_in_,
            "place": {
                "epoch": self.current_epoch,
                "tally": (self._epoch_loss_sum, self.epoch_rows),
                # Lightning would restore a loader's own state only from mid-epoch checkpoints.
                "loader": loader.place() if isinstance(loader, BatchLoader) else None,
            },
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # dispcraft's checkpoints hold weights and hyperparameters alone.
        if saved := checkpoint.get(_CHECKPOINT_KEY):
            if saved["format_version"] > FORMAT_VERSION:
                raise ValueError("A newer mlp-parity wrote this checkpoint. Upgrade mlp-parity.")
            self.n_iter_, self.loss_curve_ = saved["n_iter"], list(saved["loss_curve"])
            self.feature_names_in_ = saved["feature_names"]
            if self._trainer and self.trainer.state.fn == "fit":
                self._place_to_resume = saved["place"]

    def resume(self) -> bool:
        """Go back to the checkpoint's place, and return whether that epoch has yet to be closed.

        Resuming after an epoch's last batch, Lightning 2.5 and later skip that epoch's end.
        """
        if place := self._place_to_resume:
            self._place_to_resume = None
            self._epoch_loss_sum, self.epoch_rows = place["tally"]
            mid_epoch = self.epoch_rows > 0 and self.current_epoch == place["epoch"]
            self._epoch_end_was_skipped = self.epoch_rows > 0 and not mid_epoch
            if place["loader"] and isinstance(loader := self.trainer.train_dataloader, BatchLoader):
                loader.go_to(place["loader"], mid_epoch)
        return self._epoch_end_was_skipped

    def _start_tally(self) -> None:
        self.epoch_rows, self._epoch_loss_sum = 0, 0.0
        self._validated = None

    def _score_validation_batches(self) -> Validation | None:
        batches, self._validation_batches = self._validation_batches, []
        if not batches:
            return None
        raw, y, *weight = gather_rows(self, batches)
        return self.objective.validate(raw, y, weight[0] if weight else None)

    def _log_for_epoch(self, name: str, value: float) -> None:
        shared = world_size(self) > 1
        self.log(name, value, on_step=False, on_epoch=True, batch_size=1, sync_dist=shared)
