"""A case: one fit to reproduce, on one data set."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mlp_parity.common.params import parse_value
from mlp_parity.harness.goldens import npz


@dataclass(frozen=True)
class Tolerances:
    """`exact` is relative to each array's largest value, `metric` to the held-out RMSE."""

    metric: float
    exact: float = 1e-9


@dataclass(frozen=True)
class Case:
    """`data` holds X_train, y_train, X_test and y_test, and may hold sample_weight.

    `params` are as the suite writes them; `fit` holds the family's options for calling `fit`.
    `allow` holds the cause ids of the departures that a port may make.
    """

    suite: str
    name: str
    estimator: str
    params: dict[str, Any]
    fit: dict[str, Any]
    data: npz.Arrays
    tolerances: Tolerances
    allow: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.name}"

    @property
    def is_classification(self) -> bool:
        return self.estimator.endswith("Classifier")

    @property
    def values(self) -> dict[str, Any]:
        """`params` with MLflow's strings read, and lists as tuples."""
        parsed = {name: parse_value(value) for name, value in self.params.items()}
        return {name: tuple(v) if isinstance(v, list) else v for name, v in parsed.items()}

    @cached_property
    def meaning(self) -> str:
        """A hash of what the fit depends on: not of spelling, order, comments or tolerances."""
        settings = json.dumps([self.estimator, self.values, self.fit], sort_keys=True, default=repr)
        numbers_alike = json.dumps(json.loads(settings, parse_int=float))
        return hashlib.sha256((numbers_alike + npz.digest(self.data)).encode()).hexdigest()
