"""`engine="torch"`: the autograd module, stepped in a plain loop on any device."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Self

import numpy as np
import torch

from mlp_parity.common.devices import resolve_device
from mlp_parity.common.threads import one_blas_thread
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.mlp.engines.base import Engine
from mlp_parity.mlp.job import LabelledRows, TwinJob
from mlp_parity.mlp.nn.inference import forward_in_blocks
from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.nn.objective import Objective, penalty
from mlp_parity.mlp.nn.optimizers import adam_step, sgd_step
from mlp_parity.mlp.nn.tensors import Batch, as_batch
from mlp_parity.mlp.rules.scores import Validation


class TorchEngine(Engine):
    # Leaving inference mode also turns gradients on, whatever mode the caller is in.
    @torch.inference_mode(False)
    def __init__(self, job: TwinJob) -> None:
        super().__init__(job)
        self.device = resolve_device(job.extras.device, job.weights.dtype)
        self.objective = Objective(job.architecture.output, job.extras.custom_loss)
        # On the CPU these share the job's memory, and `sync` has nothing to copy.
        self._arrays = (job.weights, job.moments.first, job.moments.second)
        self.weights, self.first, self.second = (
            torch.from_numpy(array).to(self.device) for array in self._arrays
        )
        self.network = ResidualMLP.viewing(job.architecture, self.weights, job.extras.dropout)
        self._matrices, self._biases = self.network.matrices_and_biases()
        self._on_exit = ExitStack()

    def __enter__(self) -> Self:
        # L-BFGS and the validation scores run on NumPy's BLAS, whose threads spin as torch's do.
        self._on_exit.enter_context(one_blas_thread())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._on_exit:
            super().__exit__(*exception)

    @torch.inference_mode(False)
    def loss_and_gradient(self, rows: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        table = self.job.table if rows is None else self.job.table.take(rows)
        with torch_threads(len(table) * len(self.weights)):
            self.weights.copy_(torch.from_numpy(self.job.weights))
            batch = self._all_rows if rows is None else as_batch(table, self.device)
            loss, gradient = self._backward(batch, _total_weight(table))
        return loss.item(), gradient.cpu().numpy()

    @torch.inference_mode(False)
    def run_batches(self, rows: np.ndarray, batch_size: int) -> float:
        # Added up where the loss is, so that a GPU need not wait; mps has no float64.
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        total = self.weights.new_zeros((), dtype=dtype)
        with torch_threads(batch_size * len(self.weights)):
            for start in range(0, len(rows), batch_size):
                table = self.job.table.take(rows[start : start + batch_size])
                if (total_weight := _total_weight(table)) != 0:
                    loss, gradient = self._backward(as_batch(table, self.device), total_weight)
                    self._step(gradient)
                    total.add_(loss, alpha=len(table))
        return total.item()

    def validator(self, table: LabelledRows) -> Callable[[], Validation]:
        y, weight = table.y, table.weight
        return lambda: self.objective.validate(forward_in_blocks(self.network, table.X), y, weight)

    def sync(self) -> None:
        if self.device.type != "cpu":
            tensors = (self.weights, self.first, self.second)
            for array, tensor in zip(self._arrays, tensors, strict=True):
                array[:] = tensor.cpu().numpy()

    @cached_property
    def _all_rows(self) -> Batch:
        return as_batch(self.job.table, self.device)

    def _backward(self, batch: Batch, total_weight: float) -> tuple[torch.Tensor, torch.Tensor]:
        X, y, *weight = batch
        self.network.seed_dropout(self.job.dropout_seed + self.job.moments.step)
        minimised, reported = self.objective.sums(self.network(X), y, *weight)
        l2 = penalty(self._matrices, self.job.alpha)
        gradients = torch.autograd.grad(
            (minimised + l2) / total_weight, [*self._matrices, *self._biases]
        )
        flat = torch.cat([gradient.t().flatten() for gradient in gradients])
        return (reported + l2.detach()) / total_weight, flat

    def _step(self, gradient: torch.Tensor) -> None:
        solver, moments = self.job.solver, self.job.moments
        moments.step += 1
        tensors = [self.weights], [gradient], [self.first]
        if solver.name == "adam":
            betas = solver.beta_1, solver.beta_2
            adam_step(*tensors, [self.second], moments.step, solver.rate, betas, solver.epsilon)
        else:
            sgd_step(*tensors, solver.rate, solver.momentum, solver.nesterov)


def _total_weight(table: LabelledRows) -> float:
    return len(table) if table.weight is None else float(table.weight.sum())
