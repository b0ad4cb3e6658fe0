"""`engine="lightning"`: a real `Trainer` on the same public blocks that users build with."""

import inspect
import tempfile
from collections.abc import Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import lightning
import numpy as np
import torch

from mlp_parity.common.archive import read_archive, write_archive
from mlp_parity.common.callbacks import checked_callbacks, refuse_callbacks
from mlp_parity.common.devices import resolve_device
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.common.trainer import fit_quietly
from mlp_parity.mlp.job import TwinJob
from mlp_parity.mlp.lit.hyperparameters import plain
from mlp_parity.mlp.lit.module import LitResidualRegressor
from mlp_parity.mlp.lit.stopping import SklearnStopping
from mlp_parity.mlp.nn.loaders import BatchLoader
from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.nn.objective import Objective
from mlp_parity.mlp.nn.tensors import as_array
from mlp_parity.mlp.rules.optimizer import Solver
from mlp_parity.mlp.run import TwinRun

# The arguments of `Trainer` that would overrule the estimator, and the parameters that rule.
REFUSED_ARGUMENTS = {
    "max_epochs": "max_iter",
    "max_steps": "max_iter",
    "fast_dev_run": "max_iter",
    "min_epochs": "n_iter_no_change and tol",
    "min_steps": "n_iter_no_change and tol",
    "limit_train_batches": "validation_fraction and batch_size",
    "overfit_batches": "validation_fraction and batch_size",
    "limit_val_batches": "validation_fraction",
    "check_val_every_n_epoch": "early_stopping",
    "val_check_interval": "early_stopping",
}
# The estimator's parameters that the module has no setting for.
_ALSO_LOGGED = (
    "learning_rate_init",
    "max_iter",
    "shuffle",
    "tol",
    "n_iter_no_change",
    "early_stopping",
    "validation_fraction",
    "warm_start",
    "dropout",
)
_IDLE_IN_A_STEP = (
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_train_batch_end",
)
_Hooks = TypeVar("_Hooks")


@torch.inference_mode(False)
def train_with_lightning(
    run: TwinRun, params: Mapping[str, Any], feature_names: list[str] | None
) -> None:
    """`params` and `feature_names` are the estimator's, for loggers and checkpoints."""
    options = _checked_options(run.job.extras.trainer_params or {})
    theirs = checked_callbacks(options.pop("callbacks", None))
    refuse_callbacks(theirs, ["SklearnStopping"], "set n_iter_no_change, tol and early_stopping")
    if run.finished:
        return
    with torch_threads():
        module = _JobModule(run.job, run.plan.batch_size, params)
        # This is Lightning's default, so by itself it would leave float64 alone.
        if str(options.get("precision")) in ("32", "32-true"):
            module.float()
    module.n_iter_, module.loss_curve_ = run.epoch, list(run.history.losses)
    module.feature_names_in_ = feature_names
    with tempfile.TemporaryDirectory() as folder:
        driver = _RunDriver(run, Path(folder, "run"))
        fit_quietly(
            module,
            *_loaders(run),
            device=resolve_device(run.job.extras.device, run.job.weights.dtype),
            max_epochs=run.max_epochs - run.epoch,
            callbacks=[driver, *theirs],
            **options,
        )
        if driver.outcome.exists():
            run.restore(read_archive(driver.outcome, "checkpoint"))
    if not run.history.losses:
        raise ValueError("max_time, or a callback, stopped the fit before its first epoch.")


def _checked_options(given: Mapping[str, Any]) -> dict[str, Any]:
    known = inspect.signature(lightning.Trainer).parameters
    for name, value in given.items():
        if name not in known:
            raise ValueError(f"trainer_params holds {name!r}, which Lightning's Trainer lacks.")
        if name in REFUSED_ARGUMENTS and value != known[name].default:
            raise ValueError(
                f"trainer_params cannot set {name}: that is decided by {REFUSED_ARGUMENTS[name]}."
            )
    return {name: value for name, value in given.items() if name not in REFUSED_ARGUMENTS}


def _loaders(run: TwinRun) -> tuple[BatchLoader, BatchLoader | None]:
    table = run.job.table
    if run.held_out_rows is not None:
        held_out = BatchLoader.in_order(table, run.held_out_rows)
        return BatchLoader(table, run.plan, held_out), held_out
    own = run.own_validation
    return BatchLoader(table, run.plan), None if own is None else BatchLoader.in_order(own)


def _skipping_idle_hooks(kind: type[_Hooks]) -> type[_Hooks]:
    """Lightning passes over a hook that is None, where even an empty one costs 1% of a step."""
    for name in _IDLE_IN_A_STEP:
        setattr(kind, name, None)
    return kind


@_skipping_idle_hooks
class _JobModule(LitResidualRegressor):
    """The public module, started from a job's weights and moments, with any of its losses."""

    def __init__(self, job: TwinJob, batch_size: int, params: Mapping[str, Any]) -> None:
        n_inputs, *hidden, n_outputs = job.architecture.units
        solver, seed = job.solver, params.get("random_state")
        super().__init__(
            n_inputs,
            n_outputs,
            hidden,
            job.architecture.activation,
            job.alpha,
            solver.rate,
            batch_size,
            # The weights that it draws are replaced, and must not use up the user's generator.
            random_state=int(seed) if isinstance(seed, Integral) else np.random.RandomState(),
            dtype=job.weights.dtype,
            loss="poisson" if job.architecture.output == "exp" else "squared_error",
            solver=solver.name,
            learning_rate=solver.schedule,
            power_t=solver.power_t,
            momentum=solver.momentum,
            nesterovs_momentum=solver.nesterov,
            beta_1=solver.beta_1,
            beta_2=solver.beta_2,
            epsilon=solver.epsilon,
        )
        self._ignored = {"job", "batch_size", "params"}
        self.model = ResidualMLP.copying(job.architecture, job.weights, job.extras.dropout)
        self.objective = Objective(job.architecture.output, job.extras.custom_loss)
        self.job = job
        self.hparams.update({name: plain(params[name]) for name in _ALSO_LOGGED if name in params})
        if (loss := job.extras.custom_loss) is not None:
            self.hparams["loss"] = getattr(loss, "__name__", type(loss).__name__)
        elif job.architecture.output not in ("identity", "exp"):
            self.hparams["loss"] = "log_loss"

    def on_train_start(self) -> None:
        optimizer = self.trainer.optimizers[0]
        for name, flat in self._moments():
            for parameter, view in self._views(flat):
                state = optimizer.state[parameter]
                state[name] = torch.empty_like(parameter).copy_(torch.from_numpy(view))
                state["step"] = self.job.moments.step

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if self.model.dropout:
            step = self._step() * self.trainer.world_size + self.global_rank
            within_step = batch_idx % self.trainer.accumulate_grad_batches
            self.model.seed_dropout(self.job.dropout_seed + step + (within_step << 24))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # The public module, which loads the file, has two losses. With others it gives raw outputs.
        saved = checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY]
        if self.hparams["loss"] != self._setting("loss"):
            saved["trained_with_loss"] = saved.pop("loss")

    def update_job(self) -> None:
        state = self.trainer.optimizers[0].state
        self.job.moments.step = self._step()
        for parameter, view in self._views(self.job.weights):
            view[:] = as_array(parameter)
        for name, flat in self._moments():
            for parameter, view in self._views(flat):
                view[:] = as_array(state[parameter][name])

    def flat(self, part: str = "data") -> np.ndarray:
        """Return the parameters' "data" or "grad" in the layout of the job's weights."""
        flat = np.empty_like(self.job.weights)
        for parameter, view in self._views(flat):
            view[:] = as_array(getattr(parameter, part))
        return flat

    def _update_rule(self) -> Solver:
        """The job's own, so that it follows the schedule."""
        return self.job.solver if hasattr(self, "job") else super()._update_rule()

    def _step(self) -> int:
        return self.trainer.optimizers[0].state[next(self.parameters())]["step"]

    def _moments(self) -> list[tuple[str, np.ndarray]]:
        return [("exp_avg", self.job.moments.first), ("exp_avg_sq", self.job.moments.second)]

    def _views(self, flat: np.ndarray) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
        """Pair each parameter with its part of a flat vector, in the parameter's shape."""
        views = self.job.architecture.unpack(flat)
        for parameters, parts in zip(self.model.matrices_and_biases(), views, strict=True):
            yield from zip(parameters, [part.T for part in parts], strict=True)


@_skipping_idle_hooks
class _RunDriver(SklearnStopping):
    """The public stopping callback, which also keeps the run up to date."""

    def __init__(self, run: TwinRun, outcome: Path) -> None:
        super().__init__(run.rule.patience, run.rule.tol, run.rule.early_stopping)
        self.run = run
        self.outcome = outcome

    def on_fit_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        self.history = self.run.history
        if self.run.best_weights is not None:
            best = ResidualMLP.copying(self.run.job.architecture, self.run.best_weights)
            self.best_weights = best.state_dict(prefix="model.")
        if not trainer.is_global_zero:
            self.run.listeners.clear()

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        if self.run.observer and self.run.observer.wants_gradient:
            self.run.observer.on_gradient(pl_module.flat(), pl_module.flat("grad"))

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        verdict = self._judge_epoch(trainer, pl_module)
        pl_module.update_job()
        self.run.record(verdict)

    def teardown(self, trainer: lightning.Trainer, pl_module: Any, stage: str) -> None:
        # Last of all, because a callback of the user's may have the last word on the weights.
        self.run.final_weights()[:] = pl_module.flat()
        # A spawned or forked worker trains a copy of the run, and has to hand it back.
        if trainer.strategy.launcher is not None and trainer.is_global_zero:
            write_archive(self.outcome, "checkpoint", self.run.state())
