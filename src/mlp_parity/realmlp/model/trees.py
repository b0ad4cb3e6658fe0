"""A view of a table that has sharp edges: the leaves of a few small boosted trees."""

import numpy as np
import torch
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor
from torch import Tensor, nn

_RATE, _SHARE_SEEN, _LEAST_IN_A_LEAF = 0.25, 0.7, 5
# What one tree sees at most, so that its cost is bounded on any table.
_MOST_ROWS, _MOST_INPUTS, _MOST_TARGETS = 4096, 64, 8


def seen_by_a_split(n_rows: float, n_inputs: int) -> tuple[int, int]:
    """How many of the rows, and how many of the inputs."""
    return (
        min(round(_SHARE_SEEN * n_rows), _MOST_ROWS),
        min(round(_SHARE_SEEN * n_inputs), _MOST_INPUTS),
    )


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

    @config_context(skip_parameter_validation=True)
    def fit(
        self, scaled: Tensor, codes: Tensor, y: np.ndarray, weight: np.ndarray | None, seed: int
    ) -> None:
        """Fit each tree to what the earlier ones left of `y`, which is (rows, targets)."""
        inputs, residuals = _joined(scaled, codes).numpy(), y.astype(np.float64)
        n_rows, n_inputs = seen_by_a_split(*inputs.shape)
        random = np.random.RandomState(seed)
        for position in range(self.column.shape[1]):
            rows = random.choice(len(inputs), n_rows, replace=False)
            targets = np.argsort(-residuals[rows].var(axis=0), kind="stable")[:_MOST_TARGETS]
            tree = DecisionTreeRegressor(
                max_depth=self.depth,
                min_samples_leaf=_LEAST_IN_A_LEAF,
                max_features=n_inputs,
                random_state=random,
            )
            weights = None if weight is None else weight[rows]
            # On a small table the checks would take longer than the fit.
            tree.fit(inputs[rows], residuals[np.ix_(rows, targets)], weights, check_input=False)
            steps = tree.predict(inputs, check_input=False).reshape(len(inputs), -1)
            residuals[:, targets] -= _RATE * steps
            self._copy_splits(tree, position)

    def forward(self, scaled: Tensor, codes: Tensor) -> Tensor:
        inputs = _joined(scaled, codes)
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


def _joined(scaled: Tensor, codes: Tensor) -> Tensor:
    return torch.cat([scaled.float(), codes.float()], dim=1)
