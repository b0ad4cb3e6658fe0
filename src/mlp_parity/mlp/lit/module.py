"""The Lightning module."""

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlp_parity.mlp.lit.epochs import EpochKeeping
from mlp_parity.mlp.lit.processes import sum_over_processes, world_size
from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.nn.objective import Objective, penalty
from mlp_parity.mlp.nn.optimizers import SklearnOptimizer
from mlp_parity.mlp.nn.tensors import Batch, numpy_dtype
from mlp_parity.mlp.rules.optimizer import Solver

_OUTPUT_OF_LOSS = {"squared_error": "identity", "poisson": "exp"}


class LitResidualRegressor(EpochKeeping):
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
        if loss not in _OUTPUT_OF_LOSS:
            raise ValueError(f"loss must be one of {list(_OUTPUT_OF_LOSS)}, got {loss!r}.")
        if not (alpha >= 0 and lr > 0):
            raise ValueError(f"alpha must be ≥ 0 and lr > 0, got alpha={alpha} and lr={lr}.")
        self.alpha, self.lr, self.batch_size = float(alpha), float(lr), batch_size
        self.objective = Objective(_OUTPUT_OF_LOSS[loss])
        self.solver = Solver.from_params(locals() | {"learning_rate_init": lr})
        self._log_link = loss == "poisson"
        self._skip_step = False

        # Lightning reads the hyperparameters from these names, and loggers want plain values.
        hidden_layer_sizes, dtype = self.model.architecture.units[1:-1], numpy_dtype(dtype).name
        random_state = _plain(random_state)
        self.save_hyperparameters(*_HYPERPARAMETERS)

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this around every hook, and torch's checks then take a tenth of a step.
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    @property
    def weight_decay(self) -> float:
        """The penalty on a full batch, as `torch.optim` would state it."""
        return self.alpha / self.batch_size

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x).exp() if self._log_link else self.model(x)

    def penalised_weights(self) -> list[Tensor]:
        """The weight matrix of every linear layer; never a bias or a physical parameter."""
        return [module.weight for module in self.modules() if isinstance(module, nn.Linear)]

    def configure_optimizers(self) -> Any:
        return SklearnOptimizer(self.parameters(), self.solver)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        raw, y, *weight = self.raw_outputs_and_targets(batch)
        minimised, reported = self.objective.sums(raw, y, *weight)
        own_weight = weight[0].sum().item() if weight else len(y)
        rows, total_weight, loss_sum = sum_over_processes(self, len(y), own_weight, reported.item())
        self._skip_step = total_weight == 0
        if self._skip_step:
            self.tally(0.0, int(rows), batch_idx)
            return minimised
        l2 = penalty(self.penalised_weights(), self.alpha)
        self.tally((loss_sum + l2.item()) / total_weight, int(rows), batch_idx)
        # DDP averages the processes' gradients, where their shares have to add up.
        return torch.add(l2, minimised, alpha=world_size(self)) / total_weight

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self._skip_step:
            optimizer.zero_grad(set_to_none=True)

    def predict_step(self, batch: Batch | Tensor, batch_idx: int = 0) -> Tensor:
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if hyperparameters := checkpoint.get("hyper_parameters"):
            checkpoint["hyper_parameters"] = {k: _plain(v) for k, v in hyperparameters.items()}

    def raw_outputs_and_targets(self, batch: Batch) -> list[Tensor]:
        """Return the two in one shape, so that nothing broadcasts, and any sample weights."""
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


_HYPERPARAMETERS = tuple(inspect.signature(LitResidualRegressor).parameters)


def _plain(value: Any) -> Any:
    """`weights_only=True` refuses a checkpoint that holds anything from NumPy."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return None if isinstance(value, np.random.RandomState) else value
