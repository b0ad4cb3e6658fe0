"""A view of a table that has sharp edges: the leaves of a few small boosted trees."""

import numpy as np
import torch
from sklearn.tree import DecisionTreeRegressor
from torch import Tensor, nn

from mlp_parity.realmlp.model.boosting import Lesson, boosted_trees, joined


class TreeLeaves(nn.Module):
    """The leaf that each row reaches in each tree, as a category's code.

    Shape: the two outputs of `TableScaler` to (rows, n_trees). Node i of a tree sends a row on to
    2i + 2 if its input `column` exceeds `threshold`, and otherwise to 2i + 1.
    """

    column: Tensor
    threshold: Tensor

    def __init__(self, n_trees: int, depth: int) -> None:
        super().__init__()
        self.depth, shape = depth, (2**depth - 1, n_trees)
        self.register_buffer("column", torch.zeros(shape, dtype=torch.long))
        self.register_buffer("threshold", torch.zeros(shape, dtype=torch.float64))

    def fit(self, scaled: Tensor, codes: Tensor, lesson: Lesson) -> None:
        trees = boosted_trees(scaled, codes, lesson, self.column.shape[1], self.depth)
        for position, tree in enumerate(trees):
            self._copy_splits(tree, position)

    def forward(self, scaled: Tensor, codes: Tensor) -> Tensor:
        inputs = joined(scaled, codes)
        node = self.column.new_zeros(len(inputs), self.column.shape[1])
        for _ in range(self.depth):
            above = inputs.gather(1, self.column.gather(0, node)) > self.threshold.gather(0, node)
            node = 2 * node + 1 + above
        return node - len(self.column)

    def _copy_splits(self, tree: DecisionTreeRegressor, position: int) -> None:
        """A leaf above the last level becomes a split that no row passes."""
        fitted, nodes = tree.tree_, [0]
        left, right = fitted.children_left, fitted.children_right
        for place in range(len(self.column) // 2):
            node = nodes[place]
            nodes += (left[node], right[node]) if left[node] >= 0 else (node, node)
        is_split = left[nodes] >= 0
        self.column[:, position] = torch.tensor(np.where(is_split, fitted.feature[nodes], 0))
        thresholds = np.where(is_split, fitted.threshold[nodes], np.inf)
        self.threshold[:, position] = torch.tensor(thresholds)
