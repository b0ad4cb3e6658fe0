"""The part of the model that is not trained: one-hot coding, robust scaling, smooth clipping."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlp_parity.realmlp.tables.columns import Column

_NO_CODE = -1
_N_KNOTS = 64
# A spread this small beside the median is the rounding of equal values, as in 0.1 + 0.2 and 0.3.
_ROUNDING = 4 * np.finfo(np.float64).eps


class TableScaler(nn.Module):
    """Turns an encoded table (rows, columns) into the network's two inputs.

    `scaled`, (rows, n_scaled), holds the numeric columns, the one-hot columns, and a flag for
    each numeric column with gaps. Each becomes z/√(1 + z²/9) with z = (x − median)/spread, and a
    gap becomes 0, the median. `codes`, (rows, len(table_sizes)), holds the embedded categories.
    With `ranked`, each number is first replaced by the normal score of its rank.
    """

    numeric: Tensor
    gappy: Tensor
    embedded: Tensor
    one_hot_source: Tensor
    plus_code: Tensor
    minus_code: Tensor
    median: Tensor
    spread: Tensor

    def __init__(self, columns: Sequence[Column], max_one_hot_cat_size: int, ranked: bool) -> None:
        super().__init__()
        numeric, embedded, one_hot = [], [], []
        for position, column in enumerate(columns):
            n_levels = len(column.levels)
            if column.kind != "category":
                numeric.append(position)
            elif 0 <= max_one_hot_cat_size <= n_levels:
                embedded.append(position)
            else:
                one_hot += [(position, *codes) for codes in _one_hot_codes(n_levels)]
        gappy = [position for position in numeric if columns[position].has_gaps]
        indices = {"numeric": numeric, "gappy": gappy, "embedded": embedded}
        for part, name in enumerate(("one_hot_source", "plus_code", "minus_code")):
            indices[name] = [entry[part] for entry in one_hot]
        for name, values in indices.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)

        self.ranks = NormalRanks(len(numeric)) if ranked and numeric else None
        self.n_columns = len(columns)
        self.n_numeric = len(numeric)
        self.n_scaled = len(numeric) + len(one_hot) + len(gappy)
        self.table_sizes = [len(columns[position].levels) + 1 for position in embedded]
        if not self.n_scaled and not embedded:
            raise ValueError(f"Every column of X is empty: {[each.name for each in columns]}.")
        self.register_buffer("median", torch.zeros(self.n_scaled, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(self.n_scaled, dtype=torch.float64))

    def fit(self, table: Tensor) -> None:
        """Take each column's median and interquartile range, or else half of its range."""
        if self.ranks is not None:
            self.ranks.fit(table.index_select(1, self.numeric))
        values = self._unscaled(table).numpy()
        low, lower, median, upper, high = _quantiles(values, [0, 0.25, 0.5, 0.75, 1])
        spreads = [upper - lower, (high - low) / 2]
        is_real = [spread > _ROUNDING * abs(median) for spread in spreads]
        self.median = torch.tensor(median)
        self.spread = torch.tensor(np.select(is_real, spreads, np.inf))

    def forward(self, table: Tensor) -> tuple[Tensor, Tensor]:
        if table.shape[1:] != (self.n_columns,):
            raise ValueError(f"Expected shape (rows, {self.n_columns}), got {tuple(table.shape)}.")
        values = self._unscaled(table)
        centred = torch.where(values.isnan(), 0.0, values - self.median)
        z = (centred / self.spread).clamp(-1e9, 1e9)  # Keeps z² finite; the result is ±3 by then.
        return z / (1 + z * z / 9).sqrt(), table.index_select(1, self.embedded).long()

    def _unscaled(self, table: Tensor) -> Tensor:
        table = table.to(self.median.dtype)
        numbers = table.index_select(1, self.numeric)
        blocks = [numbers if self.ranks is None else self.ranks(numbers)]
        if self.one_hot_source.numel():
            codes = table.index_select(1, self.one_hot_source)
            plus, minus = codes == self.plus_code, codes == self.minus_code
            blocks.append(plus.to(table.dtype) - minus.to(table.dtype))
        if self.gappy.numel():
            blocks.append(table.index_select(1, self.gappy).isnan().to(table.dtype))
        return torch.cat(blocks, dim=1)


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
        self.knots = knots = torch.tensor(_quantiles(numbers.numpy(), shares, "nearest").T.copy())
        ends = torch.searchsorted(knots, knots) + torch.searchsorted(knots, knots, right=True)
        self.scores = torch.special.ndtri(ends.double() / (2 * _N_KNOTS))

    def forward(self, numbers: Tensor) -> Tensor:
        x = numbers.T.contiguous()
        above = torch.searchsorted(self.knots, x.detach()).clamp(1, _N_KNOTS - 1)
        low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
        share = ((x - low) / torch.where(high > low, high - low, 1.0)).clamp(0, 1)
        return self.scores.gather(1, above - 1).lerp(self.scores.gather(1, above), share).T


def _quantiles(values: np.ndarray, shares: Any, method: Any = "linear") -> np.ndarray:
    """Of each column's known values, or 0 if it has none: (len(shares), columns)."""
    quantiles = np.quantile(values, shares, axis=0, method=method)
    for position in np.flatnonzero(np.isnan(quantiles[0])):
        known = values[~np.isnan(values[:, position]), position]
        quantiles[:, position] = np.quantile(known, shares, method=method) if known.size else 0
    return quantiles


def _one_hot_codes(n_levels: int) -> list[tuple[int, int]]:
    """For each one-hot column, the code that makes it +1 and the code that makes it −1."""
    if n_levels == 1:
        return [(1, 0)]
    if n_levels == 2:
        return [(1, 2)]
    return [(code, _NO_CODE) for code in range(1, n_levels + 1)]


Features = TableScaler  # Its name in the first release's pickles.
