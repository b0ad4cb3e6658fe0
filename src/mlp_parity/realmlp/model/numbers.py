"""Other views of a table's numeric columns: their ranks, and their principal components."""

from typing import Any

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

_N_KNOTS = 64
# A spread this small beside the median is the rounding of equal values, as in 0.1 + 0.2 and 0.3.
ROUNDING = 4 * np.finfo(np.float64).eps
# Beside the first component's spread. A weaker one is the rounding of repeated columns.
_WEAKEST_COMPONENT = 1e-5


class PrincipalComponents(nn.Module):
    """The leading components of the columns, each standardised and smoothly clipped to ±5.

    Shape: (rows, n_columns) to (rows, n_components). A gap counts as its column's mean.
    """

    mean: Tensor
    std: Tensor
    axes: Tensor

    def __init__(self, n_columns: int, n_components: int) -> None:
        super().__init__()
        shapes = {"mean": (n_columns,), "std": (n_columns,), "axes": (n_columns, n_components)}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.ones(shape, dtype=torch.float64))

    def fit(self, numbers: Tensor) -> None:
        values = numbers.numpy()  # NumPy's sums do not depend on the thread count.
        is_known = ~np.isnan(values)
        mean = np.nansum(values, axis=0) / is_known.sum(axis=0).clip(1)
        std = np.where(is_known, values - mean, 0).std(axis=0)
        self.mean = torch.tensor(mean)
        self.std = torch.tensor(np.where(std > len(values) * ROUNDING * abs(mean), std, np.inf))
        z = self._standardised(numbers).numpy()
        _, spreads, axes = randomized_svd(
            z - z.mean(axis=0), self.axes.shape[1], n_iter=2, random_state=0
        )
        axes = axes[spreads > _WEAKEST_COMPONENT * spreads[0]]
        self.axes = torch.zeros_like(self.axes)
        self.axes[:, : len(axes)] = torch.tensor(axes.T)

    def forward(self, numbers: Tensor) -> Tensor:
        return self._standardised(numbers) @ self.axes

    def _standardised(self, numbers: Tensor) -> Tensor:
        return clipped_scores(numbers, self.mean, self.std, 5)


class NormalRanks(nn.Module):
    """Maps each column's quantiles to a normal distribution's, with straight lines between them.

    Shape: (rows, n_columns) to the same. Equal values share their middle rank, and a gap stays.
    """

    knots: Tensor
    scores: Tensor

    def __init__(self, n_columns: int) -> None:
        super().__init__()
        for name in ("knots", "scores"):
            self.register_buffer(name, torch.zeros(n_columns, _N_KNOTS, dtype=torch.float64))

    def fit(self, numbers: Tensor) -> None:
        shares = np.linspace(0, 1, _N_KNOTS)
        self.knots = knots = torch.tensor(
            known_quantiles(numbers.numpy(), shares, "nearest").T.copy()
        )
        ends = torch.searchsorted(knots, knots) + torch.searchsorted(knots, knots, right=True)
        self.scores = torch.special.ndtri(ends.double() / (2 * _N_KNOTS))

    def forward(self, numbers: Tensor) -> Tensor:
        x = numbers.T.contiguous()
        above = torch.searchsorted(self.knots, x.detach()).clamp(1, _N_KNOTS - 1)
        low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
        share = ((x - low) / torch.where(high > low, high - low, 1.0)).clamp(0, 1)
        return self.scores.gather(1, above - 1).lerp(self.scores.gather(1, above), share).T


def clipped_scores(values: Tensor, centre: Tensor, spread: Tensor, limit: float) -> Tensor:
    """z/√(1 + z²/limit²) with z = (values − centre)/spread, and 0 for a gap."""
    centred = torch.where(values.isnan(), 0.0, values - centre)
    z = (centred / spread).clamp(-1e9, 1e9)  # Keeps z² finite; the result is ±limit by then.
    return z / (1 + z * z / limit**2).sqrt()


def known_quantiles(values: np.ndarray, shares: Any, method: Any = "linear") -> np.ndarray:
    """Of each column's known values, or 0 if it has none: (len(shares), columns)."""
    quantiles = np.quantile(values, shares, axis=0, method=method)
    for position in np.flatnonzero(np.isnan(quantiles[0])):
        known = values[~np.isnan(values[:, position]), position]
        quantiles[:, position] = np.quantile(known, shares, method=method) if known.size else 0
    return quantiles
