"""`engine="torch"`: the autograd module, stepped in a plain loop on any device."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import torch

from mlp_parity.common.devices import resolve_device
from mlp_parity.common.threads import one_blas_thread
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.mlp.engines.base import Engine
from mlp_parity.mlp.job import Table, TwinJob
from mlp_parity.mlp.nn.inference import forward_in_blocks
from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.nn.objective import Objective
from mlp_parity.mlp.nn.optimizers import adam_step, sgd_step
from mlp_parity.mlp.nn.tensors import Batch, as_batch, gather_batches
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
        matrices, biases = self.network.matrices_and_biases()
        self._parameters = matrices + biases
        # Autograd adds to a gradient that is there, so the parts arrive in one flat vector.
        self._gradient = torch.empty_like(self.weights)
        views = chain(*job.architecture.unpack(self._gradient))
        for parameter, view in zip(self._parameters, views, strict=True):
            parameter.grad = view.t()
        self._penalised = self.weights[: job.architecture.n_penalised]
        self._penalty_gradient = self._gradient[: job.architecture.n_penalised]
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
            loss = self._new_total()
            total_weight = len(table) if table.weight is None else float(table.weight.sum())
            self._backward(batch, total_weight, loss, 1)
        return loss.item(), self._gradient.cpu().numpy().copy()

    @torch.inference_mode(False)
    def run_batches(self, rows: np.ndarray, batch_size: int) -> float:
        total = self._new_total()
        rows_of_each = (rows[at : at + batch_size] for at in range(0, len(rows), batch_size))
        with torch_threads(batch_size * len(self.job.weights)):
            for batch in gather_batches(self.job.table, rows_of_each, batch_size):
                n_rows = batch[1].shape[0]
                total_weight = float(batch[2].numpy().sum()) if batch[2:] else n_rows
                if total_weight != 0:
                    if self.device.type != "cpu":
                        batch = tuple(part.to(self.device) for part in batch)
                    self._backward(batch, total_weight, total, n_rows)
                    self._step()
        return total.item()

    def validator(self, table: Table) -> Callable[[], Validation]:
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

    def _new_total(self) -> torch.Tensor:
        """Losses are added up where they are, so that a GPU need not wait; mps has no float64."""
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        return self.weights.new_zeros((), dtype=dtype)

    def _backward(self, batch: Batch, total_weight: float, total: torch.Tensor, times: int) -> None:
        """Put the batch's gradient in `_gradient`, and add its loss to `total` so many times."""
        X, y, *weight = batch
        self.network.seed_dropout(self.job.dropout_seed + self.job.moments.step)
        sums = self.objective.sums(self.network(X), y, *weight)
        decay = self.job.alpha / total_weight
        self._gradient.zero_()
        self._penalty_gradient.add_(self._penalised, alpha=decay)
        factor = torch.full_like(sums.minimised, sums.minimised_factor / total_weight)
        sums.minimised.backward(factor, inputs=self._parameters)
        total.add_(sums.reported.detach(), alpha=times * sums.reported_factor / total_weight)
        total.add_(self._penalised.dot(self._penalised), alpha=times * 0.5 * decay)

    def _step(self) -> None:
        solver, moments = self.job.solver, self.job.moments
        moments.step += 1
        tensors = [self.weights], [self._gradient], [self.first]
        if solver.name == "adam":
            betas = solver.beta_1, solver.beta_2
            adam_step(*tensors, [self.second], moments.step, solver.rate, betas, solver.epsilon)
        else:
            sgd_step(*tensors, solver.rate, solver.momentum, solver.nesterov)
