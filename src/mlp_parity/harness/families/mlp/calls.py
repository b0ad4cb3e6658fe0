"""How a case calls an estimator, the reference's and ours alike."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import scipy.sparse

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import as_floats

_NOTEBOOK_DEFAULTS = {"max_iter": 2000, "n_iter_no_change": 20, "validation_fraction": 0.1}


@dataclass(frozen=True)
class Calls:
    """A case's `fit` table.

    `fit` is called `calls` times on all rows; `partial_fit` once on each of `calls` shares.
    """

    dtype: str = "float64"
    sparse: bool = False
    method: str = "fit"
    calls: int = 1

    @classmethod
    def of(cls, case: Case) -> "Calls":
        refuse_unknown(case.fit, [each.name for each in fields(cls)], "fit option")
        calls = cls(**{"sparse": scipy.sparse.issparse(case.data["X_train"])} | case.fit)
        refuse_unknown([calls.method], ("fit", "partial_fit"), "method")
        refuse_unknown([calls.dtype], ("float64", "float32"), "dtype")
        if case.estimator == "train_residual_mlp" and (calls.method, calls.calls) != ("fit", 1):
            raise ValueError("train_residual_mlp is one call of fit.")
        return calls

    def features(self, X: Any) -> Any:
        X = as_floats(X, self.dtype)
        return scipy.sparse.csr_matrix(X) if self.sparse else X

    def train(self, estimator: Any, case: Case) -> None:
        X, y = self.features(case.data["X_train"]), case.data["y_train"]
        for call in range(self.calls):
            rows = slice(None) if self.method == "fit" else slice(call, None, self.calls)
            arguments = {name: weight[rows] for name, weight in weight_argument(case).items()}
            if self.method == "partial_fit" and case.is_classification:
                arguments["classes"] = np.unique(y) if y.ndim == 1 else np.arange(y.shape[1])
            getattr(estimator, self.method)(X[rows], y[rows], **arguments)

    def predictions(self, estimator: Any, case: Case) -> np.ndarray:
        X = self.features(case.data["X_test"])
        predict = estimator.predict_proba if case.is_classification else estimator.predict
        return predict(X).reshape(X.shape[0], -1)


def weight_argument(case: Case) -> dict[str, Any]:
    return {name: array for name, array in case.data.items() if name == "sample_weight"}


def reference_params(case: Case) -> dict[str, Any]:
    """The parameters of the scikit-learn estimator that the case stands for."""
    return (_NOTEBOOK_DEFAULTS if case.estimator == "train_residual_mlp" else {}) | case.values
