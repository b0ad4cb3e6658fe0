"""A case: one fit to reproduce, on one data set."""

import ast
import hashlib
import json
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mlp_parity.common.params import parse_value
from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.data import Data, to_arrays
from mlp_parity.harness.goldens.tolerances import Tolerances


@dataclass(frozen=True)
class Case:
    """`data` holds X_train, y_train, X_test and y_test, and may hold sample_weight.

    `params` are as the suite writes them; `fit` holds the family's options for calling `fit`.
    `allow` holds the cause ids of the departures that a port may make.
    `model` is the scikit-learn expression around the network, if there is more than the network.
    `reference` is the user's own `module:function`, if the golden comes from that.
    With `metric_only`, the case claims no more than a similar held-out error.
    """

    suite: str
    name: str
    estimator: str
    params: dict[str, Any]
    fit: dict[str, Any]
    data: Data
    tolerances: Tolerances
    allow: tuple[str, ...] = ()
    model: str = ""
    reference: str = ""
    metric_only: bool = False
    outputs: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.name}"

    @property
    def is_classification(self) -> bool:
        return self.estimator.endswith("Classifier")

    @property
    def n_errors(self) -> int:
        """How many held-out errors there are. A classifier has one, over all probabilities."""
        return 1 if self.is_classification else math.prod(self.data["y_test"].shape[1:])

    @property
    def output_names(self) -> tuple[str, ...]:
        """One for each held-out error."""
        return self.outputs or tuple(f"output {index}" for index in range(self.n_errors))

    @property
    def values(self) -> dict[str, Any]:
        """`params` with MLflow's strings read, and lists as tuples."""
        parsed = {name: parse_value(value) for name, value in self.params.items()}
        return {name: tuple(v) if isinstance(v, list) else v for name, v in parsed.items()}

    def with_params(self, **params: Any) -> "Case":
        return replace(self, params=self.params | params)

    @cached_property
    def meaning(self) -> str:
        """A hash of what the fit depends on: not of spelling, order, comments or tolerances."""
        settings = json.dumps([self.estimator, self.values, self.fit], sort_keys=True, default=repr)
        numbers_alike = json.dumps(json.loads(settings, parse_int=float))
        model = ast.unparse(ast.parse(self.model))
        whole = numbers_alike + model + npz.digest(to_arrays(self.data))
        return hashlib.sha256(whole.encode()).hexdigest()
