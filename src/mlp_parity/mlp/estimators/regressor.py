"""The drop-in regressor."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from mlp_parity.mlp.estimators.base import BaseMLP
from mlp_parity.mlp.estimators.parameters import SHARED_CONSTRAINTS


class MLPRegressor(RegressorMixin, BaseMLP):
    """scikit-learn's `MLPRegressor`: its parameters, its attributes and, for a seed, its model.

    Parameters beyond scikit-learn's, none of which changes the model at its default:

    loss : also a function of (predictions, y), both (rows, outputs), in torch
    dropout : probability of dropping a hidden unit in training
    engine : "auto", "compiled", "torch" or "lightning"
    device : a torch device to train on
    progress_bar : show a bar over the epochs
    trainer_params : arguments for Lightning's `Trainer`, such as callbacks, logger or strategy

    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> MLPRegressor(solver="lbfgs", random_state=0).fit(X, X[:, 0] ** 2).predict([[0.7]]).round(1)
    array([0.5])
    """

    _saved_as = "MLPRegressor"
    _numeric_targets = True
    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "loss": [StrOptions({"squared_error", "poisson"}), callable]
    }

    def predict(self, X: Any) -> np.ndarray:
        """Return shape (rows,) for one output, and (rows, outputs) for several."""
        outputs = self._outputs(X)
        return outputs.ravel() if outputs.shape[1] == 1 else outputs

    @available_if(BaseMLP._has_epochs)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows, going on from the weights and moments so far."""
        with self._unchanged_on_error():
            self._partial_fit(X, y, sample_weight)
        return self

    def _learn_targets(self, y: np.ndarray, incremental: bool) -> str:
        return "exp" if self.loss == "poisson" else "identity"

    def _encode(
        self, y: np.ndarray, weight: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError(f"loss='poisson' needs y ≥ 0, but y goes down to {y.min()}.")
        return y.reshape(len(y), -1), weight
