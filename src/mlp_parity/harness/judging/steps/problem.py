"""What one network should be trained on, and how."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlp_parity.harness.ports import reference_defaults
from mlp_parity.mlp.rules.architecture import hidden_sizes
from mlp_parity.mlp.rules.batches import AUTO_BATCH_SIZE

# The unit of rounding in float32. Precision is no part of this tier, so any port gets this much
# wherever a value is compared that it may have rounded on the way.
SINGLE = 2.0**-24


@dataclass(frozen=True, eq=False)
class Problem:
    """`X` and `y` are as the reference's network sees them; `X_new` likewise, for predicting.

    Where the reference has transforms, `raw` is the (X, y) that they start from, and `in_units`
    takes the network's outputs to the user's units.
    """

    X: np.ndarray
    y: np.ndarray
    params: Mapping[str, Any]
    X_new: np.ndarray
    classes: bool = False
    weight: np.ndarray | None = None
    raw: tuple[Any, np.ndarray] | None = None
    in_units: Callable[[np.ndarray], np.ndarray] = lambda outputs: outputs

    def __getitem__(self, key: str) -> Any:
        return self.params[key] if key in self.params else reference_defaults()[key]

    @cached_property
    def targets(self) -> np.ndarray:
        """(rows, outputs): classes are one-hot, or one column for two."""
        if not self.classes or self.y.ndim == 2:
            return self.y.reshape(len(self.y), -1).astype(np.float64)
        one_hot = self.y[:, None] == np.unique(self.y)
        return (one_hot[:, -1:] if one_hot.shape[1] <= 2 else one_hot).astype(np.float64)

    @cached_property
    def output(self) -> str:
        if not self.classes:
            return "exp" if self.params.get("loss") == "poisson" else "identity"
        return "softmax" if self.y.ndim == 1 and self.targets.shape[1] > 1 else "logistic"

    @property
    def is_binary(self) -> bool:
        return self.classes and self.targets.shape[1] == 1

    @cached_property
    def units(self) -> tuple[int, ...]:
        return (self.X.shape[1], *hidden_sizes(self["hidden_layer_sizes"]), self.targets.shape[1])

    @property
    def batch_size(self) -> int:
        return AUTO_BATCH_SIZE if self["batch_size"] == "auto" else self["batch_size"]

    @property
    def n_held_out(self) -> int:
        return math.ceil(self["validation_fraction"] * len(self.X)) if self["early_stopping"] else 0
