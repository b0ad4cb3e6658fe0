"""A narrow view of a table: the inputs that a few boosted trees gain most from."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mlp_parity.realmlp.model.boosting import Lesson, boosted_trees
from mlp_parity.realmlp.model.features import TableScaler

N_RANKING_TREES, RANKING_DEPTH = 12, 3


class ChosenInputs(nn.Module):
    """Leaves some of the two outputs of `TableScaler`, and describes them as that does.

    `positions` count the scaled inputs first, and then the codes.
    """

    scaled: Tensor
    codes: Tensor

    def __init__(self, features: TableScaler, positions: Sequence[int]) -> None:
        super().__init__()
        scaled = [each for each in sorted(positions) if each < features.n_scaled]
        codes = [each - features.n_scaled for each in sorted(positions)[len(scaled) :]]
        self.n_scaled = len(scaled)
        self.n_numeric = sum(each < features.n_numeric for each in scaled)
        self.table_sizes = [features.table_sizes[each] for each in codes]
        for name, values in (("scaled", scaled), ("codes", codes)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)

    def forward(self, scaled: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        return scaled.index_select(1, self.scaled), codes.index_select(1, self.codes)


def most_useful(scaled: Tensor, codes: Tensor, lesson: Lesson, count: int) -> list[int]:
    """The positions of the inputs whose splits lower the squared error most."""
    gains = np.zeros(scaled.shape[1] + codes.shape[1])
    for tree in boosted_trees(scaled, codes, lesson, N_RANKING_TREES, RANKING_DEPTH):
        nodes = tree.tree_
        errors = nodes.impurity * nodes.weighted_n_node_samples
        after = errors[nodes.children_left] + errors[nodes.children_right]
        is_split = nodes.children_left >= 0
        np.add.at(gains, nodes.feature[is_split], (errors - after)[is_split])
    return np.argsort(-gains, kind="stable")[:count].tolist()
