"""`engine="lightning"`: a real `Trainer` on the same public blocks that users build with."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch

from mlp_parity.common.archive import read_archive, write_archive
from mlp_parity.common.devices import resolve_device
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.common.trainer import fit_quietly
from mlp_parity.mlp.job import Job
from mlp_parity.mlp.lit.module import LitResidualRegressor
from mlp_parity.mlp.lit.stopping import SklearnStopping
from mlp_parity.mlp.nn.loaders import BatchLoader
from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.nn.objective import Objective
from mlp_parity.mlp.rules.architecture import pack
from mlp_parity.mlp.run import Run

# These would change which rows are trained on or when the rules look, so the model would differ.
_RULED_BY_THE_ESTIMATOR = (
    "max_epochs",
    "check_val_every_n_epoch",
    "val_check_interval",
    "limit_train_batches",
    "limit_val_batches",
    "overfit_batches",
)


@torch.inference_mode(False)
def train_with_lightning(run: Run) -> None:
    options = dict(run.job.extras.trainer_params or {})
    if clashes := [name for name in _RULED_BY_THE_ESTIMATOR if name in options]:
        raise ValueError(
            f"trainer_params cannot set {', '.join(clashes)}: max_iter, batch_size and "
            "validation_fraction decide that."
        )
    if run.finished:
        return
    theirs = options.pop("callbacks", None) or []
    work = run.plan.batch_size * len(run.job.weights)
    with tempfile.TemporaryDirectory() as folder, torch_threads(work):
        driver = _RunDriver(run, Path(folder, "run"))
        fit_quietly(
            _JobModule(run.job, run.plan.batch_size),
            *_loaders(run),
            device=resolve_device(run.job.extras.device),
            max_epochs=run.max_epochs - run.epoch,
            callbacks=[driver, *(theirs if isinstance(theirs, list) else [theirs])],
            **options,
        )
        if driver.outcome.exists():
            run.restore(read_archive(driver.outcome, "checkpoint"))


def _loaders(run: Run) -> tuple[BatchLoader, BatchLoader | None]:
    table = run.job.table
    if run.held_out_rows is not None:
        held_out = BatchLoader.in_order(table, run.held_out_rows)
        return BatchLoader(table, run.plan, held_out), held_out
    own = run.own_validation
    return BatchLoader(table, run.plan), None if own is None else BatchLoader.in_order(own)


class _JobModule(LitResidualRegressor):
    """The public module, started from a job's weights and moments, with any of its losses."""

    def __init__(self, job: Job, batch_size: int) -> None:
        n_inputs, *hidden, n_outputs = job.architecture.units
        activation = job.architecture.activation
        super().__init__(
            n_inputs,
            n_outputs,
            hidden,
            activation,
            job.alpha,
            job.solver.rate,
            batch_size,
            random_state=0,
            dtype=job.weights.dtype,
        )
        self.model = ResidualMLP.copying(job.architecture, job.weights, job.extras.dropout)
        self.objective = Objective(job.architecture.output, job.extras.custom_loss)
        self.solver = job.solver
        self.job = job

    def on_train_start(self) -> None:
        super().on_train_start()
        optimizer = self.trainer.optimizers[0]
        for name, flat in self._moments():
            for parameter, view in self._views(flat):
                state = optimizer.state[parameter]
                state[name] = torch.empty_like(parameter).copy_(view)
                state["step"] = self.job.moments.step

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if self.model.dropout:
            step = self._step() * self.trainer.world_size + self.global_rank
            self.model.seed_dropout(self.job.dropout_seed + step)

    def log(self, *args: Any, **kwargs: Any) -> None:
        # Logging costs a tenth of a small fit, and only the user's logger or callbacks read it.
        if self.job.extras.trainer_params:
            super().log(*args, **kwargs)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return [part.to(device) for part in batch]

    def penalised_weights(self) -> list[torch.Tensor]:
        return [layer.weight for layer in self.model.net if isinstance(layer, torch.nn.Linear)]

    def update_job(self) -> None:
        self.job.weights[:] = self.flat()
        self.job.moments.step = self._step()
        for name, flat in self._moments():
            for parameter, view in self._views(flat):
                view.copy_(self.trainer.optimizers[0].state[parameter][name])

    def flat(self, part: str = "data") -> np.ndarray:
        """Return the parameters' "data" or "grad" in the layout of the job's weights."""
        return pack(
            *(
                [getattr(parameter, part).t().cpu().numpy() for parameter in parameters]
                for parameters in self.model.matrices_and_biases()
            )
        )

    def _step(self) -> int:
        return self.trainer.optimizers[0].state[next(self.parameters())]["step"]

    def _moments(self) -> list[tuple[str, np.ndarray]]:
        return [("exp_avg", self.job.moments.first), ("exp_avg_sq", self.job.moments.second)]

    def _views(self, flat: np.ndarray) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        views = self.job.architecture.unpack(torch.from_numpy(flat))
        for parameters, parts in zip(self.model.matrices_and_biases(), views, strict=True):
            yield from zip(parameters, (part.t() for part in parts), strict=True)


class _RunDriver(SklearnStopping):
    """The public stopping callback, which also keeps the run up to date."""

    def __init__(self, run: Run, outcome: Path) -> None:
        super().__init__(run.rule.patience, run.rule.tol, run.rule.early_stopping)
        self.run = run
        self.history = run.history
        self.outcome = outcome

    def on_fit_start(self, trainer: lightning.Trainer, module: Any) -> None:
        if not trainer.is_global_zero:
            self.run.listeners.clear()

    def on_before_optimizer_step(self, trainer: Any, module: Any, optimizer: Any) -> None:
        if self.run.observer and self.run.observer.wants_gradient:
            self.run.observer.on_gradient(module.flat(), module.flat("grad"))

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: Any) -> None:
        verdict = self.judge_epoch(trainer, module)
        module.update_job()
        self.run.record(verdict)

    def on_train_end(self, trainer: lightning.Trainer, module: Any) -> None:
        super().on_train_end(trainer, module)
        if self.best_weights is not None:
            self.run.best_weights = module.flat()
        # A spawned or forked worker trains a copy of the run, and has to hand it back.
        if trainer.strategy.launcher is not None and trainer.is_global_zero:
            write_archive(self.outcome, "checkpoint", self.run.state())
