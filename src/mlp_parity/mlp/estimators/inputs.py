"""From what a user passes to `fit` to the tables that engines read."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.validation import validate_data

from mlp_parity.common.weights import checked_sample_weight
from mlp_parity.mlp.estimators.fitted import FittedMLP, is_small_and_finite
from mlp_parity.mlp.job import Job, Table


class InputChecks(FittedMLP, ABC):
    _numeric_targets: ClassVar[bool]

    @abstractmethod
    def _encode(
        self, y: np.ndarray, weight: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the targets as (rows, outputs), and the rows' final weights."""

    @abstractmethod
    def _learn_targets(self, y: np.ndarray, incremental: bool) -> str:
        """Note or check what kind of target this is, and return its output activation."""

    def _validate(self, X: Any, y: Any, dtype: np.dtype | None) -> tuple[Any, np.ndarray]:
        """Check new data against the fitted features, unless no `dtype` has been settled yet."""
        y_is_valid = dtype is not None and is_small_and_finite(y) and y.ndim in (1, 2)
        if not (y_is_valid and self._is_small_and_valid(X) and len(X) == len(y)):
            X, y = validate_data(
                self,
                X,
                y,
                reset=dtype is None,
                accept_sparse="csr",
                dtype=(np.float64, np.float32) if dtype is None else dtype,
                multi_output=True,
                y_numeric=self._numeric_targets,
            )
        if hasattr(y, "toarray"):
            y = y.toarray()
        return X, column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _table(self, X: Any, y: np.ndarray, sample_weight: Any) -> Table:
        targets, weight = self._encode(y, checked_sample_weight(sample_weight, len(y)))
        if weight is not None:
            weight = np.ascontiguousarray(weight, X.dtype)
        return Table(X, np.ascontiguousarray(targets, X.dtype), weight)

    def _validation_table(self, job: Job, X: Any, y: Any, sample_weight: Any) -> Table:
        try:
            table = self._table(*self._validate(X, y, job.weights.dtype), sample_weight)
            if table.y.shape[1] != job.table.y.shape[1] or len(table) < 2:
                raise ValueError(
                    f"they need 2 rows or more, and y's {job.table.y.shape[1]} output(s); "
                    f"got shape {table.y.shape}."
                )
        except ValueError as error:
            raise ValueError(f"In X_val and y_val: {error}") from error
        return table
