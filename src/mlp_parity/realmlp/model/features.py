"""The part of the model that is not trained: one-hot coding, robust scaling, smooth clipping."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from mlp_parity.realmlp.model.numbers import (
    ROUNDING,
    NormalRanks,
    PrincipalComponents,
    clipped_scores,
    known_quantiles,
)
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.tables.columns import Column

_NO_CODE = -1


class TableScaler(nn.Module):
    """Turns an encoded table (rows, columns) into the network's two inputs.

    `scaled`, (rows, n_scaled), holds the numeric columns, the one-hot columns, and a flag for
    each numeric column with gaps. Each becomes z/√(1 + z²/9) with z = (x − median)/spread, and a
    gap becomes 0, the median. `codes`, (rows, len(table_sizes)), holds the embedded categories.
    The recipe may first replace the numbers by their ranks, and add their principal components.
    """

    numeric: Tensor
    gappy: Tensor
    embedded: Tensor
    one_hot_source: Tensor
    plus_code: Tensor
    minus_code: Tensor
    median: Tensor
    spread: Tensor

    def __init__(self, columns: Sequence[Column], recipe: Recipe) -> None:
        super().__init__()
        numeric, embedded, one_hot = [], [], []
        for position, column in enumerate(columns):
            n_levels = len(column.levels)
            if column.kind != "category":
                numeric.append(position)
            elif 0 <= recipe.max_one_hot_cat_size <= n_levels:
                embedded.append(position)
            else:
                one_hot += [(position, *codes) for codes in _one_hot_codes(n_levels)]
        gappy = [position for position in numeric if columns[position].has_gaps]
        indices = {"numeric": numeric, "gappy": gappy, "embedded": embedded}
        for part, name in enumerate(("one_hot_source", "plus_code", "minus_code")):
            indices[name] = [entry[part] for entry in one_hot]
        for name, values in indices.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)

        self.ranks = NormalRanks(len(numeric)) if recipe.rank_numbers and numeric else None
        n_components = min(recipe.n_components, len(numeric)) if len(numeric) > 1 else 0
        self.components = PrincipalComponents(len(numeric), n_components) if n_components else None
        self.n_columns = len(columns)
        self.n_numeric = len(numeric) + n_components
        self.n_scaled = self.n_numeric + len(one_hot) + len(gappy)
        self.table_sizes = [len(columns[position].levels) + 1 for position in embedded]
        self.n_inputs = self.n_scaled + len(embedded)
        if not self.n_inputs:
            raise ValueError(f"Every column of X is empty: {[each.name for each in columns]}.")
        self.register_buffer("median", torch.zeros(self.n_scaled, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(self.n_scaled, dtype=torch.float64))

    @staticmethod
    def settings(recipe: Recipe) -> tuple[int, bool, int]:
        """Recipes that agree in these can share a scaler."""
        return recipe.max_one_hot_cat_size, recipe.rank_numbers, recipe.n_components

    def fit(self, table: Tensor) -> Self:
        """Take each column's median and interquartile range, or else half of its range."""
        if self.ranks is not None:
            self.ranks.fit(table.index_select(1, self.numeric))
        if self.components is not None:
            self.components.fit(self._numbers(table))
        values = self._unscaled(table).numpy()
        low, lower, median, upper, high = known_quantiles(values, [0, 0.25, 0.5, 0.75, 1])
        spreads = [upper - lower, (high - low) / 2]
        is_real = [spread > ROUNDING * abs(median) for spread in spreads]
        self.median = torch.tensor(median)
        self.spread = torch.tensor(np.select(is_real, spreads, np.inf))
        return self

    def forward(self, table: Tensor) -> tuple[Tensor, Tensor]:
        if table.shape[1:] != (self.n_columns,):
            raise ValueError(f"Expected shape (rows, {self.n_columns}), got {tuple(table.shape)}.")
        scaled = clipped_scores(self._unscaled(table), self.median, self.spread, 3)
        return scaled, table.index_select(1, self.embedded).long()

    def _numbers(self, table: Tensor) -> Tensor:
        numbers = table.index_select(1, self.numeric)
        return numbers if self.ranks is None else self.ranks(numbers)

    def _unscaled(self, table: Tensor) -> Tensor:
        table = table.to(self.median.dtype)
        blocks = [self._numbers(table)]
        if self.components is not None:
            blocks.append(self.components(blocks[0]))
        if self.one_hot_source.numel():
            codes = table.index_select(1, self.one_hot_source)
            plus, minus = codes == self.plus_code, codes == self.minus_code
            blocks.append(plus.to(table.dtype) - minus.to(table.dtype))
        if self.gappy.numel():
            blocks.append(table.index_select(1, self.gappy).isnan().to(table.dtype))
        return torch.cat(blocks, dim=1)


def _one_hot_codes(n_levels: int) -> list[tuple[int, int]]:
    """For each one-hot column, the code that makes it +1 and the code that makes it −1."""
    if n_levels == 1:
        return [(1, 0)]
    if n_levels == 2:
        return [(1, 2)]
    return [(code, _NO_CODE) for code in range(1, n_levels + 1)]


Features = TableScaler  # Its name in the first release's pickles.
