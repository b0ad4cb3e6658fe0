"""What one call of `fit` works on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlp_parity.mlp.rules.architecture import Architecture
from mlp_parity.mlp.rules.optimizer import Moments, Solver


@dataclass(frozen=True)
class Table:
    """Rows of one float dtype. Any of the arrays may be read-only or memory-mapped.

    X: (rows, features), a SciPy CSR matrix or a dense array of any strides.
    y: (rows, outputs), C-contiguous; classes are one-hot, or one 0/1 column for two classes.
    weight: (rows,), C-contiguous, or None.

    A stored checkpoint's fingerprint covers this class's module, name and fields.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def parts(self) -> tuple[Any, ...]:
        return (self.X, self.y) if self.weight is None else (self.X, self.y, self.weight)

    def take(self, rows: np.ndarray) -> "Table":
        # `take` is the quicker, but would first copy the whole of an array with other strides.
        is_plain = isinstance(self.X, np.ndarray) and self.X.flags.c_contiguous
        X = self.X.take(rows, axis=0) if is_plain else self.X[rows]
        return Table(
            X, self.y.take(rows, axis=0), None if self.weight is None else self.weight[rows]
        )


@dataclass(frozen=True)
class Extras:
    """The requests that scikit-learn does not have, and that not every engine can serve."""

    device: Any = "cpu"
    dropout: float = 0.0
    custom_loss: Callable[..., Any] | None = None
    trainer_params: dict[str, Any] | None = None


@dataclass
class TwinJob:
    """A network, its data and its optimiser. An engine updates `weights` and `moments` in place."""

    architecture: Architecture
    table: Table
    alpha: float
    weights: np.ndarray
    solver: Solver
    moments: Moments
    extras: Extras = field(default_factory=Extras)
    dropout_seed: int = 0
