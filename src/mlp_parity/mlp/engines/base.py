"""What every engine computes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from mlp_parity.mlp.job import Table, TwinJob
from mlp_parity.mlp.rules.scores import Validation


class Engine(ABC):
    """Arithmetic only: the caller chooses the rows, the learning rate and when to stop.

    For a batch with row weights s (1 by default), S = Σs, and W the weight matrices:

        gradient  ∇(Σ s · row loss + ½ · alpha · ‖W‖²) / S, the row loss summed over outputs
        loss      the same expression, except that squared error is averaged over outputs, and
                  probabilities are clipped to [eps, 1 − eps] of the dtype before their logarithm

    Use it in a `with` block. After `sync`, `job.weights` and `job.moments` are current.
    """

    def __init__(self, job: TwinJob) -> None:
        self.job = job

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.sync()

    @abstractmethod
    def loss_and_gradient(self, rows: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """Return the loss and a new flat gradient at `job.weights`, on `rows` or on all rows."""

    @abstractmethod
    def run_batches(self, rows: np.ndarray, batch_size: int) -> float:
        """Take a step at `job.solver.rate` on each `batch_size` of `rows`; the last may be short.

        Return the sum of each batch's loss times its number of rows. A batch whose weights sum
        to zero is skipped: it adds no loss and does not count as a step.
        """

    @abstractmethod
    def validator(self, table: Table) -> Callable[[], Validation]:
        """Return a function that scores the current weights on `table`."""

    def sync(self) -> None:  # noqa: B027 (only an engine on another device has work to do)
        """Bring `job.weights` and `job.moments` up to date."""
