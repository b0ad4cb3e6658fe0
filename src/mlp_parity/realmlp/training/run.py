"""The fit of one member. It holds all but the arithmetic, which a subclass supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from math import ceil, isfinite
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlp_parity.realmlp.model.ensemble import ScaledNetwork
from mlp_parity.realmlp.model.initialisation import initialise
from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.job import RealMLPJob, Rows
from mlp_parity.realmlp.training.losses import with_mean_one
from mlp_parity.realmlp.training.randomness import Stream
from mlp_parity.realmlp.training.splits import split_rows
from mlp_parity.realmlp.training.untrained import untrained_member

# A healthy fit's loss overshoots its first value, but not by orders of magnitude like these.
_DIVERGED = 1e6


class Batch(NamedTuple):
    scaled: Tensor
    codes: Tensor
    target: Tensor
    weight: Tensor | None
    fit_weight: Tensor | None

    def apply(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(*(None if part is None else function(part) for part in self))  # type: ignore[arg-type]


class Snapshot(NamedTuple):
    """A network's weights after an epoch, and its outputs for any held-out rows, on the CPU."""

    epoch: int
    weights: list[Tensor]
    held_outputs: Tensor | None

    def restore(self, network: torch.nn.Module) -> None:
        for tensor, kept in zip(network.parameters(), self.weights, strict=True):
            tensor.copy_(kept)


class MemberRun(ABC):
    """Within `threads`, for each epoch: exhaust `train_epoch`, then call `finish_epoch`."""

    def __init__(self, job: RealMLPJob, member: int = 0, stream: Stream | None = None) -> None:
        self.recipe = recipe = job.recipe
        self.device = job.device
        self.stream = stream or Stream(job.seed, member)
        self.history = MemberHistory()

        training, validation = _split(job, member)
        self.member, inputs = untrained_member(job, training, self.stream)
        self.network = self.member.network
        rows = self._prepare(training, inputs)
        initialise(self.network, rows.scaled, rows.codes, recipe, self.stream.generator)
        self.network.to(self.device)
        self.training = rows.apply(lambda part: part.to(self.device))
        self.validation, self.held_rows = None, np.arange(0)
        if validation is not None:
            held = self._prepare(validation, self.member.features(torch.tensor(validation.table)))
            self.validation = held.apply(lambda part: part.to(self.device))
            self._held, self._validation_y = validation, torch.tensor(validation.y)
            all_positions = (job.validation or job.rows).position
            self.held_rows = np.searchsorted(all_positions, validation.position)

        n_rows = len(training.y)
        self.batch_size = min(recipe.batch_size, n_rows)
        n_batches = recipe.passes_per_epoch * n_rows / self.batch_size
        self.steps_per_epoch = int(n_batches) if recipe.drop_last else ceil(n_batches)
        self.n_steps = recipe.epochs * self.steps_per_epoch
        self.objective = job.objective.prepared(self.device, training.fit_weight is not None)
        self._by_loss, self._score = job.has_custom_loss, job.score
        self._parameters = list(self.network.parameters())
        self._best: Snapshot | None = None
        self._snapshots: dict[int, Snapshot | None] = dict.fromkeys(job.snapshot_epochs)
        self._step_losses: list[tuple[float | Tensor, int]] = []
        self._first_loss = 0.0

    @property
    def has_stepped(self) -> bool:
        return bool(self._step_losses or self.history.losses)

    def epoch_order(self) -> Tensor:
        """The training rows, shuffled anew for each pass."""
        n_rows, passes = len(self.training.target), range(self.recipe.passes_per_epoch)
        return torch.cat([self.stream.batch_order(n_rows) for _ in passes])

    @abstractmethod
    def threads(self) -> AbstractContextManager:
        """Hold the threads that the arithmetic runs on."""

    @abstractmethod
    def train_epoch(self) -> Iterator[None]:
        """Take an epoch's steps, note each one's loss and rows, and pause often enough to stop."""

    @abstractmethod
    def _outputs(self, rows: Batch) -> Tensor:
        """The network's outputs, without dropout."""

    def epoch_loss(self) -> float:
        """The mean over the rows of this epoch's steps so far."""
        total = sum(float(loss) * size for loss, size in self._step_losses)
        return total / sum(size for _, size in self._step_losses)

    @torch.no_grad()
    def finish_epoch(self) -> bool:
        """Validate, remember the weights if they are the best, and return whether to stop."""
        loss = self.epoch_loss()
        if not self.history.losses:
            self._first_loss = float(self._step_losses[0][0])
        self._step_losses.clear()
        outputs, validation = None, None
        if self.validation is not None:
            outputs, validation = self._validate(self.validation)
        is_best = self.history.record(loss, validation, self.recipe.min_delta, self._by_loss)
        if not all(map(isfinite, (loss, *(validation or ())[:2]))):
            raise self._divergence()
        epoch = len(self.history.losses)
        is_best &= validation is not None
        if is_best or epoch in self._snapshots:
            weights = [tensor.to("cpu", copy=True) for tensor in self._parameters]
            snapshot = Snapshot(epoch, weights, outputs)
            if is_best:
                self._best = snapshot
            if epoch in self._snapshots:
                self._snapshots[epoch] = snapshot
        is_last = epoch == max(self._snapshots, default=0)
        return is_last or self.history.out_of_patience(self.recipe.patience)

    @torch.no_grad()
    def finish(self) -> ScaledNetwork:
        """Return the member on the CPU, with the weights of its best epoch."""
        self.network.to(self.device)  # A Trainer moves it to the CPU when it ends.
        if self._step_losses:  # A callback or the clock stopped the fit within an epoch.
            self.finish_epoch()
        probe = self.training.apply(lambda part: part[: self.batch_size])
        last_loss = self.objective(self._outputs(probe), *probe[2:]).item()
        if not last_loss < _DIVERGED * max(1, abs(self._first_loss)):
            raise self._divergence()
        if self._best:
            self._best.restore(self.network)
        self.network.zero_grad()
        self.network.cpu()
        return self.member

    def snapshots(self) -> list[Snapshot]:
        """The best epoch stands in for those that the fit stopped short of."""
        return list(filter(None, (each or self._best for each in self._snapshots.values())))

    def _prepare(self, rows: Rows, inputs: tuple[Tensor, Tensor]) -> Batch:
        scaled, codes = self.member.own_view(*inputs)
        target = self.member.head.training_target(torch.tensor(rows.y))
        weights = map(with_mean_one, (rows.weight, rows.fit_weight))
        return Batch(scaled.float().contiguous(), codes, target, *weights)

    def _validate(self, rows: Batch) -> tuple[Tensor, tuple[float, ...]]:
        outputs = self._outputs(rows)
        loss = self.objective(outputs, rows.target, rows.weight, rows.fit_weight)
        weight = None if rows.fit_weight is None else rows.fit_weight.cpu()
        outputs, head = outputs.cpu(), self.member.head
        measures = [loss.item(), head.error(outputs, self._validation_y, weight)]
        if self._score:
            measures.append(self._score(head(outputs).numpy(), self._held))
        return outputs, tuple(measures)

    def _divergence(self) -> ValueError:
        return ValueError(
            f"Training diverged by epoch {len(self.history.losses)}: the loss is huge or not "
            f"finite. Lower lr (now {self.recipe.lr}), or check the loss and the target's scale."
        )


def _split(job: RealMLPJob, member: int) -> tuple[Rows, Rows | None]:
    if job.validation is not None:
        return job.rows, job.validation
    if job.folds is not None:
        return job.rows.take(job.folds != member), job.rows.take(job.folds == member)
    n_rows, fraction = len(job.rows.y), job.validation_fraction
    training, held = split_rows(n_rows, fraction, job.seed, member, job.n_members, job.rows.group)
    if (job.recipe.patience or job.score) and not len(held):
        raise ValueError(
            f"{'validation_metric' if job.score else 'patience'} needs validation rows, but "
            f"validation_fraction={fraction} holds out none of {n_rows}. Raise it, or pass X_val "
            "and y_val."
        )
    return job.rows.take(training), job.rows.take(held) if len(held) else None
