"""The drop-in regressor."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from mlp_parity.common.docstrings import with_shared_text
from mlp_parity.common.params import store_arguments
from mlp_parity.mlp.estimators.base import BaseMLP
from mlp_parity.mlp.estimators.parameters import (
    ATTRIBUTES_TEXT,
    PARAMETERS_TEXT,
    ROWS_TEXT,
    SHARED_CONSTRAINTS,
)
from mlp_parity.mlp.estimators.state import (
    unchanged_on_error,
)


@with_shared_text(parameters=PARAMETERS_TEXT, attributes=ATTRIBUTES_TEXT)
class MLPRegressor(RegressorMixin, BaseMLP):
    """scikit-learn's `MLPRegressor`: its parameters, its attributes and, for a seed, its model.

    Parameters
    ----------
    loss : {"squared_error", "poisson"} or callable, default="squared_error"
        "poisson" predicts through an exponential, and needs y ≥ 0. A torch function is called as
        `loss(predictions, y)`, both (rows, outputs). It returns the batch's mean or, as weights
        require, a loss for each row.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from mlp_parity import MLPRegressor
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> MLPRegressor(solver="lbfgs", random_state=0).fit(X, X[:, 0] ** 2).predict([[0.7]]).round(1)
    array([0.5])
    """

    _saved_as = "MLPRegressor"
    _numeric_targets = True
    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "loss": [StrOptions({"squared_error", "poisson"}), callable]
    }

    def __init__(
        self,
        loss: str | Callable[..., Any] = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        engine: str = "auto",
        device: Any = "cpu",
        progress_bar: bool = False,
        trainer_params: dict[str, Any] | None = None,
    ) -> None:
        store_arguments(self, locals())

    @with_shared_text(X=ROWS_TEXT)
    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's values.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            Of shape (rows,) for one output, and (rows, outputs) for several.

        Examples
        --------
        >>> from mlp_parity import MLPRegressor
        >>> MLPRegressor(tol=1).fit([[0], [1]], [[0, 1], [1, 0]]).predict([[0.5]]).shape
        (1, 2)
        """
        outputs = self._outputs(X)
        return outputs.ravel() if outputs.shape[1] == 1 else outputs

    @available_if(BaseMLP._has_epochs)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch, going on from the weights and the optimiser's state so far.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As for `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> from mlp_parity import MLPRegressor
        >>> MLPRegressor().partial_fit([[0], [1]], [0, 1]).partial_fit([[2]], [2]).t_
        3
        """
        with unchanged_on_error(self):
            self._fit_one_epoch(X, y, sample_weight)
        return self

    def _learn_targets(self, y: np.ndarray, incremental: bool) -> str:
        return "exp" if self.loss == "poisson" else "identity"

    def _encode(
        self, y: np.ndarray, weight: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError(f"loss='poisson' needs y ≥ 0, but y goes down to {y.min()}.")
        return y.reshape(len(y), -1), weight
