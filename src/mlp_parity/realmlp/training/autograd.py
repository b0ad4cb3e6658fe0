"""A fit by autograd: for any device, and for the user's loss, optimiser or callbacks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice, repeat

import torch
from torch import Tensor

from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.realmlp.schedules import scheduled
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.optimizer import RecipeOptimizer
from mlp_parity.realmlp.training.randomness import Stream
from mlp_parity.realmlp.training.run import Batch, MemberRun


class AutogradRun(MemberRun):
    """Lightning's hooks can take the place of `train_epoch`."""

    def __init__(self, job: RealMLPJob, member: int = 0, stream: Stream | None = None) -> None:
        super().__init__(job, member, stream)
        self.optimizer = RecipeOptimizer(self.network, self.recipe, self.n_steps, job.optimizer)

    def threads(self) -> AbstractContextManager:
        return torch_threads(self.batch_size * self.network.n_dense_weights)

    def train_epoch(self) -> Iterator[None]:
        for batch in self.batches():
            self.network.zero_grad()
            self.loss(batch).backward()
            self.optimizer.step()
            yield

    def batches(self) -> Iterator[Batch]:
        order = self.epoch_order().to(self.device)
        # One gather an epoch: each torch call lets go of the GIL, which slows members in threads.
        pieces = [
            repeat(None) if part is None else part.index_select(0, order).split(self.batch_size)
            for part in self.training
        ]
        yield from islice(map(Batch, *pieces), self.steps_per_epoch)

    def loss(self, batch: Batch) -> Tensor:
        p_drop = float(scheduled(self.recipe, self.optimizer.progress)[2])
        shape = (self.recipe.n_hidden_layers, len(batch.target), self.recipe.hidden_width)
        keep = self.stream.keep_mask(shape, p_drop, self.device) if p_drop else None
        outputs = self.network(batch.scaled, batch.codes, keep, p_drop)
        loss = self.objective(outputs, batch.target, batch.weight, batch.fit_weight)
        self._step_losses.append((loss.detach(), shape[1]))
        return loss

    def _outputs(self, rows: Batch) -> Tensor:
        size = self.recipe.batch_size_predict
        return torch.cat(list(map(self.network, rows.scaled.split(size), rows.codes.split(size))))
