"""Which rows are held out, and which go into each batch."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

AUTO_BATCH_SIZE = 200


def split_rows(
    n_rows: int,
    fraction: float,
    stream: np.random.RandomState,
    binary_labels: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and the validation rows. The hold-out is rounded up."""
    from sklearn.model_selection import train_test_split

    n_held_out = math.ceil(fraction * n_rows)
    if n_held_out >= n_rows:
        raise ValueError(
            f"Too few rows: holding out {fraction} of n_samples={n_rows} leaves none to train on."
        )
    # As text, a class that is too small is named in the error as scikit-learn names it.
    strata = None if binary_labels is None else binary_labels.astype(bool).astype(str)
    if n_held_out >= 2 or (n_held_out and strata is not None):
        training, validation = train_test_split(
            np.arange(n_rows), test_size=n_held_out, random_state=stream, stratify=strata
        )
        if len(validation) >= 2:
            return training, validation
    raise ValueError(
        f"The validation set is too small: {fraction} of {n_rows} rows is {n_held_out}, and a "
        "score needs 2. Increase 'validation_fraction' or the size of your dataset."
    )


def resolve_batch_size(batch_size: int | str, n_training_rows: int) -> int:
    """Cut the batch size down to the rows that are left after the validation split."""
    if batch_size == "auto":
        return min(AUTO_BATCH_SIZE, n_training_rows)
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise ValueError(f"batch_size must be 'auto' or a positive integer, got {batch_size!r}.")
    if batch_size > n_training_rows:
        warnings.warn(
            "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped",
            stacklevel=2,
        )
    return min(int(batch_size), n_training_rows)


@dataclass
class BatchPlan:
    """The training rows in their current order. The short last batch is used too."""

    order: np.ndarray
    batch_size: int
    stream: np.random.RandomState
    shuffle: bool = True

    @property
    def n_batches(self) -> int:
        return math.ceil(len(self.order) / self.batch_size)

    def start_epoch(self) -> None:
        """Reshuffle the previous epoch's order, which a fresh permutation would not match."""
        if self.shuffle:
            self.stream.shuffle(self.order)

    def rows(self, first_batch: int, n_batches: int = 1) -> np.ndarray:
        """Return the rows of consecutive batches of this epoch."""
        start = first_batch * self.batch_size
        return self.order[start : start + n_batches * self.batch_size]
