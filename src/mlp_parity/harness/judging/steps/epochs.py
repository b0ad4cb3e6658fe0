"""Cutting a fit's steps into epochs, and working out which rows it trains on."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mlp_parity.harness.judging.steps.problem import Problem
from mlp_parity.harness.judging.steps.targets import TargetFinder

_ORDERS_KEPT = 3


@dataclass
class Epoch:
    """`batches` hold kinds of rows, and `counts` says how often each kind was used."""

    number: int
    first_step: int
    counts: np.ndarray
    batches: list[np.ndarray] = field(default_factory=list)
    n_rows: int = 0

    @cached_property
    def order(self) -> np.ndarray:
        return np.concatenate(self.batches)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(batch) for batch in self.batches])


class Ledger:
    """It keeps the first few epochs, the last finished one, and the one under way."""

    def __init__(self, problem: Problem, targets: TargetFinder) -> None:
        self.problem, self.targets, self.copies = problem, targets, targets.copies
        self.current = Epoch(1, 1, np.zeros_like(self.copies))
        self.firsts: list[Epoch] = []
        self.previous: Epoch | None = None
        self.ever_used = np.zeros_like(self.copies)
        self.samples_with_replacement = False
        # Whether each kind is one row, which was known again for sure wherever it was used.
        self.is_one_row = self.copies == 1
        self._scored = np.zeros(targets.group_of.max() + 1, np.int64)

    def note_scored(self, groups: np.ndarray) -> None:
        """These rows went through the network without being trained on."""
        np.maximum(self._scored, np.bincount(groups, minlength=len(self._scored)), out=self._scored)

    def deal(self, groups: np.ndarray) -> np.ndarray:
        """Kinds for rows whose targets cannot be read: each group's next ones in this epoch."""
        sizes, used = (
            np.bincount(self.targets.group_of, n).astype(int)
            for n in (self.copies, self.current.counts)
        )
        slots, starts = (
            np.repeat(np.arange(len(self.copies)), self.copies),
            np.cumsum(sizes) - sizes,
        )
        self.is_one_row &= sizes[self.targets.group_of] == 1
        turns = _turns(groups)
        if (used[groups] + turns < sizes[groups]).all():
            turns += used[groups]
        return slots[starts[groups] + turns % sizes[groups]]

    def starts_epoch(self, kinds: np.ndarray) -> bool:
        """A row comes round again, or the epoch is complete and these rows were all in it."""
        length = len(self.problem.X) - self.problem.n_held_out
        is_complete = self.current.n_rows == (self.firsts[0].n_rows if self.firsts else length)
        in_order = np.sort(kinds)
        present, counts = in_order, np.ones(1, int)
        if (in_order[1:] == in_order[:-1]).any():
            present, counts = np.unique(in_order, return_counts=True)
        used, copies = self.current.counts[present], self.copies[present]
        self.samples_with_replacement |= bool((counts > copies).any())
        repeats = (used + counts > copies).any() or (is_complete and (counts <= used).all())
        return bool(self.current.batches and repeats)

    def add(self, kinds: np.ndarray) -> None:
        self.current.batches.append(kinds)
        self.current.n_rows += len(kinds)
        np.add.at(self.current.counts, kinds, 1)

    def end_epoch(self) -> Epoch:
        epoch = self.current
        np.maximum(self.ever_used, epoch.counts, out=self.ever_used)
        if len(self.firsts) < _ORDERS_KEPT:
            self.firsts.append(epoch)
        first_step = epoch.first_step + len(epoch.batches)
        self.current = Epoch(epoch.number + 1, first_step, np.zeros_like(self.copies))
        return epoch

    @cached_property
    def has_whole_batches(self) -> bool:
        """Whether the first epoch looks as it would with its short last batch dropped."""
        sizes = self.firsts[0].sizes
        return bool(
            (sizes == sizes[0]).all() and sizes.sum() >= min(2 * sizes[0], self.problem.batch_size)
        )

    @cached_property
    def _hold_out(self) -> tuple[int, np.ndarray | None]:
        problem, first = self.problem, self.firsts[0]
        unused = np.repeat(np.arange(len(self.copies)), (self.copies - first.counts).clip(0))
        if len(unused) == problem.n_held_out:
            return len(unused), unused
        groups = self.targets.group_of[unused]
        scored = unused[_turns(groups) < self._scored[groups]]
        if scored.size and not self._scored.all():
            return len(scored), scored
        share = problem["validation_fraction"] * len(problem.X)
        if abs(len(unused) - share) < 1:
            return len(unused), unused
        if self.has_whole_batches and 0 < len(unused) - problem.n_held_out < first.sizes[0]:
            return problem.n_held_out, None
        return (len(unused), unused) if problem["early_stopping"] else (0, unused[:0])

    @property
    def n_held_out(self) -> int:
        """The rows kept for validation, as opposed to those that were dropped or left out."""
        return self._hold_out[0]

    @property
    def held_out(self) -> np.ndarray | None:
        """Their kinds, unless they cannot be told from the rows of a dropped batch."""
        return self._hold_out[1]

    @property
    def n_training_rows(self) -> int:
        return len(self.problem.X) - self.n_held_out

    @property
    def drops_last_batch(self) -> bool:
        first = self.firsts[0]
        return self.has_whole_batches and 0 < self.n_training_rows - first.n_rows < first.sizes[0]


def _turns(groups: np.ndarray) -> np.ndarray:
    """How many times each entry's group has come before it."""
    order = np.argsort(groups, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return turns
