"""The Lightning module."""

import math
from collections.abc import Iterable
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor, nn

from mlp_parity.mlp.lit.processes import gather_rows, sum_over_processes, world_size
from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.nn.objective import Objective, penalty
from mlp_parity.mlp.nn.optimizers import SklearnOptimizer
from mlp_parity.mlp.nn.tensors import Batch, numpy_dtype
from mlp_parity.mlp.rules.optimizer import Solver
from mlp_parity.mlp.rules.scores import Validation
from mlp_parity.mlp.rules.stopping import DivergenceError

FORMAT_VERSION = 1
_OUTPUT_OF_LOSS = {"squared_error": "identity", "poisson": "exp"}
_CHECKPOINT_KEY = "mlp_parity"


class LitResidualRegressor(lightning.LightningModule):
    """`ResidualMLP` (in `model`) with scikit-learn's loss, penalty and optimiser.

    To add physics, subclass it, register parameters and override `forward`. Every parameter then
    trains, and only `penalised_weights` are penalised.

    `batch_size` only feeds `weight_decay`: the penalty is divided by each batch's real size.
    The keywords after `dtype` are `MLPRegressor`'s. `train_loss` and `val_loss` are logged.
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        hidden_layer_sizes: int | Iterable[int],
        activation: str = "relu",
        alpha: float = 1e-4,
        lr: float = 1e-3,
        batch_size: int = 200,
        *,
        random_state: int | np.random.RandomState | None = None,
        dtype: Any = torch.float64,
        loss: str = "squared_error",
        solver: str = "adam",
        learning_rate: str = "constant",
        power_t: float = 0.5,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__()
        self.model = ResidualMLP(
            n_inputs,
            n_outputs,
            hidden_layer_sizes,
            activation,
            random_state=random_state,
            dtype=dtype,
        )
        self._save_plain_hyperparameters(
            n_inputs=n_inputs,
            n_outputs=n_outputs,
            hidden_layer_sizes=self.model.architecture.units[1:-1],
            activation=activation,
            alpha=alpha,
            lr=lr,
            batch_size=batch_size,
            random_state=None if isinstance(random_state, np.random.RandomState) else random_state,
            dtype=numpy_dtype(dtype).name,
            loss=loss,
            solver=solver,
            learning_rate=learning_rate,
            power_t=power_t,
            momentum=momentum,
            nesterovs_momentum=nesterovs_momentum,
            beta_1=beta_1,
            beta_2=beta_2,
            epsilon=epsilon,
        )
        if loss not in _OUTPUT_OF_LOSS:
            raise ValueError(f"loss must be one of {list(_OUTPUT_OF_LOSS)}, got {loss!r}.")
        if not (alpha >= 0 and lr > 0):
            raise ValueError(f"alpha must be ≥ 0 and lr > 0, got alpha={alpha} and lr={lr}.")
        self.alpha, self.lr, self.batch_size = float(alpha), float(lr), batch_size
        self.objective = Objective(_OUTPUT_OF_LOSS[loss])
        self.solver = Solver.from_params({**self.hparams, "learning_rate_init": lr})
        self._log_link = loss == "poisson"

        self.n_iter_ = 0
        self.loss_curve_: list[float] = []
        self.feature_names_in_: list[str] | None = None
        self.epoch_rows = 0
        self.epoch_validation: Validation | None = None
        self._epoch_loss_sum = 0.0
        self._skip_step = False
        self._validation_batches: list[list[np.ndarray]] = []

    @property
    def weight_decay(self) -> float:
        """The penalty on a full batch, as `torch.optim` would state it."""
        return self.alpha / self.batch_size

    @property
    def epoch_loss(self) -> float:
        """The mean reported loss of this epoch's batches so far."""
        return self._epoch_loss_sum / self.epoch_rows

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x).exp() if self._log_link else self.model(x)

    def penalised_weights(self) -> list[Tensor]:
        """The weight matrix of every linear layer; never a bias or a physical parameter."""
        return [module.weight for module in self.modules() if isinstance(module, nn.Linear)]

    def configure_optimizers(self) -> Any:
        return SklearnOptimizer(self.parameters(), self.solver)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        raw, y, *weight = self._evaluate(batch)
        minimised, reported = self.objective.sums(raw, y, *weight)
        own_weight = weight[0].sum().item() if weight else len(y)
        rows, total_weight, loss_sum = sum_over_processes(self, len(y), own_weight, reported.item())
        self.epoch_rows += int(rows)
        self._skip_step = total_weight == 0
        if not self._skip_step:
            l2 = penalty(self.penalised_weights(), self.alpha)
            self._epoch_loss_sum += (loss_sum + l2.item()) / total_weight * rows
            # DDP averages the processes' gradients, where their shares have to add up.
            minimised = torch.add(l2, minimised, alpha=world_size(self)) / total_weight
        # One log call an epoch, in time for every callback: each costs as much as a small step.
        if self._trainer and (
            self.trainer.is_last_batch or batch_idx + 1 == self.trainer.num_training_batches
        ):
            self._log_for_epoch("train_loss", self.epoch_loss)
        return minimised

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self._skip_step:
            optimizer.zero_grad(set_to_none=True)

    def on_train_epoch_end(self) -> None:
        self.n_iter_ += 1
        if self.epoch_rows:
            if not math.isfinite(self.epoch_loss):
                raise DivergenceError(f"in epoch {self.n_iter_}")
            self.loss_curve_.append(self.epoch_loss)
        self._epoch_loss_sum, self.epoch_rows, self.epoch_validation = 0.0, 0, None

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._validation_batches.append(
            [part.detach().cpu().numpy() for part in self._evaluate(batch)]
        )

    def on_validation_epoch_end(self) -> None:
        batches, self._validation_batches = self._validation_batches, []
        if batches:
            raw, y, *weight = gather_rows(self, batches)
            validation = self.objective.validate(raw, y, weight[0] if weight else None)
            self._log_for_epoch("val_loss", validation.loss)
            self._log_for_epoch("val_score", validation.score)
            if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
                self.epoch_validation = validation

    def predict_step(self, batch: Batch | Tensor, batch_idx: int = 0) -> Tensor:
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[_CHECKPOINT_KEY] = {
            "format_version": FORMAT_VERSION,
            "n_iter": self.n_iter_,
            "loss_curve": list(self.loss_curve_),
            "epoch_so_far": (self._epoch_loss_sum, self.epoch_rows),
            "feature_names": self.feature_names_in_,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # dispcraft's checkpoints hold weights and hyperparameters alone.
        if saved := checkpoint.get(_CHECKPOINT_KEY):
            if saved["format_version"] > FORMAT_VERSION:
                raise ValueError("A newer mlp-parity wrote this checkpoint. Upgrade mlp-parity.")
            self.n_iter_, self.loss_curve_ = saved["n_iter"], list(saved["loss_curve"])
            self._epoch_loss_sum, self.epoch_rows = saved["epoch_so_far"]
            self.feature_names_in_ = saved["feature_names"]

    def _evaluate(self, batch: Batch) -> list[Tensor]:
        """Return the raw outputs and the targets in one shape, and the weights if there are any."""
        x, y, *weight = batch
        x = x.to(next(self.model.parameters()).dtype)
        raw = self(x).log() if self._log_link else self(x)
        raw, y = (part[:, None] if part.ndim == 1 else part for part in (raw, y))
        if raw.shape != y.shape:
            raise ValueError(
                f"The model gives shape {tuple(raw.shape)} but y has shape {tuple(y.shape)}: "
                "n_outputs must equal the number of columns of y."
            )
        return [raw, *(part.to(raw.dtype) for part in (y, *weight))]

    def _log_for_epoch(self, name: str, value: float) -> None:
        shared = world_size(self) > 1
        self.log(name, value, on_step=False, on_epoch=True, batch_size=1, sync_dist=shared)

    def _save_plain_hyperparameters(self, **values: Any) -> None:
        # `weights_only=True` refuses a checkpoint that holds a NumPy scalar.
        self.save_hyperparameters(
            {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
        )
