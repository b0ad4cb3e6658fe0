"""The whole fitted model, from an encoded table to predictions."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mlp_parity.realmlp.model.choice import ChosenInputs
from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.model.heads import Head
from mlp_parity.realmlp.model.network import RealMLPNetwork
from mlp_parity.realmlp.model.trees import TreeLeaves
from mlp_parity.realmlp.recipe import Recipe


class ScaledNetwork(nn.Module):
    """One network with the scaling of its inputs and outputs, which it may share with others.

    `chosen` is for a recipe with `max_inputs`: the positions of those that the network sees.
    """

    def __init__(
        self, recipe: Recipe, features: TableScaler, head: Head, chosen: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.recipe, self.features, self.chosen = recipe, features, list(chosen)
        self.choice: Any = ChosenInputs(features, chosen) if recipe.max_inputs else None
        self.trees: Any = TreeLeaves(recipe.n_trees, recipe.tree_depth) if recipe.n_trees else None
        self.network = RealMLPNetwork(recipe, self.choice or features, head.n_outputs)
        self.head = head

    def forward(self, table: Tensor) -> Tensor:
        return self.head(self.network(*self.own_view(*self.features(table))))

    def own_view(self, scaled: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The choice and the trees have seen the target, so they are no part of a shared scaler."""
        if self.recipe.max_inputs:
            scaled, codes = self.choice(scaled, codes)
        if self.recipe.n_trees:
            codes = torch.cat([codes, self.trees(scaled, codes)], dim=1)
        return scaled, codes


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
        return self.calibration(blend(self.members[0].head, self.weights, predictions))


def blend(head: Head, weights: Sequence[float], predictions: Iterable[Tensor]) -> Tensor:
    """The weighted sum, where weights may be negative, kept to what `head` can predict."""
    added: Any = 0
    taken: Any = 0
    for weight, each in zip(weights, predictions, strict=True):
        if weight > 0:
            added = added + weight * each
        else:
            taken = taken - weight * each
    return head.blend(added - taken, added / sum(weight for weight in weights if weight > 0))


Member = ScaledNetwork  # Its name in the first release's pickles.
