"""A real Lightning `Trainer` around a run, for the user's callbacks."""

from collections.abc import Callable, Iterator
from typing import Any

from lightning import LightningModule
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from mlp_parity.common.trainer import fit_quietly
from mlp_parity.realmlp.training.autograd import AutogradRun
from mlp_parity.realmlp.training.optimizer import SCHEDULER_REFUSAL
from mlp_parity.realmlp.training.run import Batch


class LitRealMLP(LightningModule):
    """Logs `train_loss`, `val_loss` and `val_error` each epoch. The network is in `model`."""

    def __init__(
        self, run: AutogradRun, on_step: Callable[[], None], on_epoch: Callable[[float], None]
    ) -> None:
        super().__init__()
        self.model = run.network
        self.run, self.on_step, self.on_epoch = run, on_step, on_epoch

    def configure_optimizers(self) -> Optimizer:
        return self.run.optimizer

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        self.on_step()
        loss = self.run.loss(batch)
        if batch_idx + 1 == self.run.steps_per_epoch:  # A log call costs as much as a small step.
            mean = self.run.epoch_loss()
            self.log("train_loss", mean, on_step=False, on_epoch=True, batch_size=1)
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._finish_epoch()
        history = self.run.history
        latest = {
            "val_loss": history.validation_losses[-1],
            "val_error": history.validation_errors[-1],
        }
        self.log_dict(latest, batch_size=len(batch.target))

    def on_train_epoch_end(self) -> None:
        if self.run.validation is None:
            self._finish_epoch()

    def _finish_epoch(self) -> None:
        if self.run.finish_epoch():
            self.trainer.should_stop = True
        self.on_epoch(self.run.history.losses[-1])


class _Loader:
    def __init__(self, batches: Callable[[], Iterator[Any]], length: int) -> None:
        self.batches, self.length = batches, length

    def __iter__(self) -> Iterator[Any]:
        return self.batches()

    def __len__(self) -> int:
        return self.length


def train_with_callbacks(
    run: AutogradRun,
    callbacks: list[Any],
    on_step: Callable[[], None],
    on_epoch: Callable[[float], None],
) -> None:
    for callback in callbacks:
        kind = callback if isinstance(callback, type) else type(callback)
        if issubclass(kind, LRScheduler):
            raise ValueError(SCHEDULER_REFUSAL)
    fit_quietly(
        LitRealMLP(run, on_step, on_epoch),
        _Loader(run.batches, run.steps_per_epoch),
        None if run.validation is None else _Loader(lambda: iter([run.validation]), 1),
        device=run.device,
        max_epochs=run.recipe.epochs,
        limit_val_batches=0 if run.validation is None else None,
        callbacks=list(callbacks),
    )
