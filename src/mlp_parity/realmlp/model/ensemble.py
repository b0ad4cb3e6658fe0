"""The whole fitted model, from an encoded table to predictions."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor, nn

from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.model.heads import Head
from mlp_parity.realmlp.model.network import RealMLPNetwork
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.tables.columns import Column


class ScaledNetwork(nn.Module):
    """One network with the scaling of its own training rows."""

    def __init__(self, recipe: Recipe, columns: Sequence[Column], head: Head) -> None:
        super().__init__()
        self.recipe = recipe
        self.features = TableScaler(columns, recipe.max_one_hot_cat_size, recipe.rank_numbers)
        self.network = RealMLPNetwork(recipe, self.features, head.n_outputs)
        self.head = head

    def forward(self, table: Tensor) -> Tensor:
        return self.head(self.network(*self.features(table)))


class Ensemble(nn.Module):
    """The mean of its members' predictions or, with `weights`, their calibrated weighted sum.

    Shape: an encoded table (rows, columns) to float64 (rows, targets or classes).
    """

    def __init__(
        self, members: Iterable[ScaledNetwork], weights: Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.weights = weights
        first: Any = self.members[0]
        self.calibration: Any = None if weights is None else first.head.calibration()

    def forward(self, table: Tensor) -> Tensor:
        return self.combine(member(table) for member in self.members)

    def combine(self, predictions: Iterable[Any]) -> Any:
        if self.weights is None:
            return sum(predictions) / len(self.members)
        terms = zip(self.weights, predictions, strict=True)
        return self.calibration(sum(weight * each for weight, each in terms))


Member = ScaledNetwork  # Its name in the first release's pickles.
