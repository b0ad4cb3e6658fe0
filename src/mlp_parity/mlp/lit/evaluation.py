"""Validation and testing: scikit-learn's loss and score, over all of a loader's rows at once."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities import CombinedLoader

from mlp_parity.common.threads import one_blas_thread
from mlp_parity.mlp.lit.hooks import FreeHooks
from mlp_parity.mlp.lit.processes import gather_rows, world_size
from mlp_parity.mlp.nn.inference import check_column_names, in_eval_mode
from mlp_parity.mlp.nn.loaders import BatchLoader
from mlp_parity.mlp.nn.objective import Objective
from mlp_parity.mlp.nn.tensors import Batch, as_array
from mlp_parity.mlp.rules.scores import Validation


class Evaluating(FreeHooks):
    """Logs `val_loss` and `val_score`, or `test_loss` and `test_score`, for the first loader.

    With several loaders, each also gets them under Lightning's suffix `/dataloader_idx_<i>`.
    """

    objective: Objective

    def __init__(self) -> None:
        super().__init__()
        self.feature_names_in_: list[str] | None = None
        self._held_outputs: dict[int, list[list[np.ndarray]]] = defaultdict(list)
        self._validated: tuple[int, Validation] | None = None
        self._n_weights = 0

    def _raw_outputs_and_targets(self, batch: Batch) -> list[torch.Tensor]:
        raise NotImplementedError

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._collect(batch, batch_idx, dataloader_idx, "val")

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._collect(batch, batch_idx, dataloader_idx, "test")

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        if type(batch) not in (tuple, list) or not all(map(torch.is_tensor, batch)):
            return super().transfer_batch_to_device(batch, device, dataloader_idx)
        self.step_work = batch[0].shape[0] * self._n_weights
        if device.type == "cpu" and all(part.is_cpu for part in batch):
            return batch
        if device.type == "mps":  # which has no float64
            batch = type(batch)(x.float() if x.dtype == torch.float64 else x for x in batch)
        return type(batch)(part.to(device, non_blocking=device.type == "cuda") for part in batch)

    def _before_on_validation_start(self) -> None:
        self._start_stage(self.trainer.val_dataloaders)

    def _before_on_test_start(self) -> None:
        self._start_stage(self.trainer.test_dataloaders)

    def _before_on_predict_start(self) -> None:
        self._start_stage(self.trainer.predict_dataloaders)

    def _before_on_validation_epoch_end(self) -> None:
        if validation := self._finish_stage("val"):
            self._validated = self.global_step, validation

    def _before_on_test_epoch_end(self) -> None:
        self._finish_stage("test")

    def _start_stage(self, loaders: Any) -> None:
        self._held_outputs.clear()
        self._n_weights = sum(parameter.numel() for parameter in self.parameters())
        for loader in _each_of(loaders):
            if isinstance(loader, BatchLoader):
                check_column_names(self, loader.feature_names)
                # Not torch.distributed's: a process group can outlive the Trainer that made it.
                loader.share = slice(self.global_rank, None, world_size(self))

    def _epoch_validation(self) -> Validation | None:
        """Score the current weights, unless the Trainer just has; after a resume it may not."""
        if self._validated and self._validated[0] == self.global_step:
            return self._validated[1]
        if not self.trainer.enable_validation:
            return None
        if self.trainer.val_dataloaders is None:
            self.trainer.fit_loop.epoch_loop.val_loop.setup_data()
        loaders = _each_of(self.trainer.val_dataloaders)
        self._start_stage(loaders)
        precision = self.trainer.precision_plugin
        with in_eval_mode(self), precision.val_step_context():
            for index, batch in enumerate(loaders[0]):
                batch = self.trainer.strategy.batch_to_device(precision.convert_input(batch))
                self.validation_step(batch, index)
        return self._finish_stage(None)

    def _collect(self, batch: Batch, batch_idx: int, loader_index: int, stage: str) -> None:
        parts = self._raw_outputs_and_targets(batch)
        self._held_outputs[loader_index].append(list(map(as_array, parts)))
        # Only from within a step does Lightning file a metric under its loader.
        if len(lengths := self._loader_lengths()) > 1 and batch_idx + 1 == lengths[loader_index]:
            scored = self._score_loader(loader_index)
            for name, value in (("loss", scored.loss), ("score", scored.score)):
                self.log(f"{stage}_{name}", value, batch_size=1, sync_dist=world_size(self) > 1)

    def _loader_lengths(self) -> list[int | float]:
        if not (trainer := self._trainer):
            return []
        if trainer.testing:
            return trainer.num_test_batches
        return trainer.num_val_batches if trainer.validating else []

    def _score_loader(self, loader_index: int) -> Validation:
        raw, y, *weight = gather_rows(self, self._held_outputs[loader_index])
        with one_blas_thread():
            return self.objective.validate(raw, y, weight[0] if weight else None)

    def _finish_stage(self, stage: str | None) -> Validation | None:
        """Score the first loader, and log that under the names of `stage`."""
        scored = self._score_loader(0) if self._held_outputs[0] else None
        self._held_outputs.clear()
        if scored and stage:
            self._log_for_epoch(f"{stage}_loss", scored.loss)
            self._log_for_epoch(f"{stage}_score", scored.score)
        return scored

    def _log_for_epoch(self, name: str, value: float) -> None:
        if self.trainer.state.fn == "fit" and not self.trainer.loggers:
            # With no logger this is all that `log` would achieve, at the price of a whole step.
            metric = torch.tensor(value, dtype=torch.float32)
            if not self.trainer.sanity_checking:
                self.trainer.callback_metrics[name] = self.trainer.logged_metrics[name] = metric
        else:
            shared = world_size(self) > 1
            self.log(name, value, on_step=False, on_epoch=True, batch_size=1, sync_dist=shared)


def _each_of(loaders: Any) -> list[Any]:
    return (loaders if isinstance(loaders, CombinedLoader) else CombinedLoader(loaders)).flattened
