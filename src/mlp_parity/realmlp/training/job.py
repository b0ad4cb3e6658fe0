"""What a fit is asked to do: plain data that can be sent to a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.model.heads import Head
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.tables.columns import Column
from mlp_parity.realmlp.training.losses import SmoothedLoss
from mlp_parity.realmlp.training.optimizer import MakeOptimizer


class Rows(NamedTuple):
    """An encoded table and its target. `fit_weight` is `weight` times the class weight.

    `position` is each row's in the table that the user passed.
    """

    table: np.ndarray
    y: np.ndarray
    position: np.ndarray
    group: np.ndarray | None = None
    weight: np.ndarray | None = None
    fit_weight: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]

    def weighted(self, class_weights: np.ndarray | None) -> "Rows":
        """Apply the class weights, and leave out the rows and the weights that have no effect."""
        rows = self
        if class_weights is not None:
            weight = 1.0 if self.weight is None else self.weight
            rows = rows._replace(fit_weight=weight * class_weights[self.y])
        if rows.fit_weight is None:
            return rows
        if not rows.fit_weight.any():
            raise ValueError("class_weight and sample_weight together give every row weight 0.")
        rows = rows.take(rows.fit_weight > 0)
        if all(part is None or np.ptp(part) == 0 for part in (rows.weight, rows.fit_weight)):
            return rows._replace(weight=None, fit_weight=None)
        return rows


Score = Callable[[np.ndarray, Rows], float]


@dataclass(frozen=True)
class RealMLPJob:
    """Without `validation`, each member holds out its fold, or `validation_fraction` of `rows`.

    `score` takes the predictions for some rows and those rows, and chooses the epoch.
    Beside that one, a member keeps a snapshot after each of `snapshot_epochs`, and stops after the
    last of those. Without `scaler`, it fits one to its own training rows.
    """

    recipe: Recipe
    columns: tuple[Column, ...]
    head: Head
    objective: SmoothedLoss
    has_custom_loss: bool
    rows: Rows
    validation: Rows | None
    validation_fraction: float
    seed: int
    n_members: int
    device: torch.device
    optimizer: MakeOptimizer | None
    callbacks: list[Any]
    score: Score | None
    folds: np.ndarray | None = None
    snapshot_epochs: tuple[int, ...] = ()
    scaler: TableScaler | None = None
