"""A few small boosted trees, fitted to the two outputs of `TableScaler`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor
from torch import Tensor

_RATE, _SHARE_SEEN, _LEAST_IN_A_LEAF = 0.25, 0.7, 5
# What one tree sees at most, so that its cost is bounded on any table.
_MOST_ROWS, _MOST_INPUTS, _MOST_TARGETS = 4096, 64, 8


class Lesson(NamedTuple):
    """What the trees learn: `y` is (rows, targets)."""

    y: np.ndarray
    weight: np.ndarray | None
    seed: int


def seen_by_a_split(n_rows: float, n_inputs: int) -> tuple[int, int]:
    """How many of the rows, and how many of the inputs."""
    return (
        min(round(_SHARE_SEEN * n_rows), _MOST_ROWS),
        min(round(_SHARE_SEEN * n_inputs), _MOST_INPUTS),
    )


def boosted_trees(
    scaled: Tensor, codes: Tensor, lesson: Lesson, n_trees: int, depth: int
) -> Iterator[DecisionTreeRegressor]:
    """Fit each tree to what the earlier ones left of the target."""
    inputs, residuals = joined(scaled, codes).numpy(), lesson.y.astype(np.float64)
    n_rows, n_inputs = seen_by_a_split(*inputs.shape)
    random = np.random.RandomState(lesson.seed)
    for _ in range(n_trees):
        rows = random.choice(len(inputs), n_rows, replace=False)
        targets = np.argsort(-residuals[rows].var(axis=0), kind="stable")[:_MOST_TARGETS]
        tree = DecisionTreeRegressor(
            max_depth=depth,
            min_samples_leaf=_LEAST_IN_A_LEAF,
            max_features=n_inputs,
            random_state=random,
        )
        weights = None if lesson.weight is None else lesson.weight[rows]
        # On a small table the checks would take longer than the fit.
        with config_context(skip_parameter_validation=True):
            tree.fit(inputs[rows], residuals[np.ix_(rows, targets)], weights, check_input=False)
        steps = tree.predict(inputs, check_input=False).reshape(len(inputs), -1)
        residuals[:, targets] -= _RATE * steps
        yield tree


def joined(scaled: Tensor, codes: Tensor) -> Tensor:
    return torch.cat([scaled.float(), codes.float()], dim=1)
