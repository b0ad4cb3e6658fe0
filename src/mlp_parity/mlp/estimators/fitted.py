"""What a fitted estimator does: predict, export and save. `BaseMLP` sets what is read here."""

from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mlp_parity.common.curves import CurvesMixin
from mlp_parity.common.saving import SavingMixin
from mlp_parity.mlp.estimators.hooks import PREDICTING_HOOKS, refuse_overrides
from mlp_parity.mlp.estimators.inputs import is_small_and_finite, validated
from mlp_parity.mlp.prediction import outputs_for
from mlp_parity.mlp.rules.architecture import Architecture, pack

if TYPE_CHECKING:
    from torch import nn

# All that a fit leaves. Users rebuild and reset models by assigning to scikit-learn's attributes,
# so none of those has a second copy, and whatever is ours alone may be absent.
SKLEARN_STATE = (
    "coefs_",
    "intercepts_",
    "out_activation_",
    "n_layers_",
    "n_outputs_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "n_iter_",
    "t_",
    "loss_",
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "best_validation_score_",
    "_no_improvement_count",
)
OWN_STATE = (
    "hidden_activation_",  # `set_params(activation=…)` must not change a fitted model.
    "engine_",
    "batch_size_",
    "validation_loss_curve_",
    "_column_names",
    "_multilabel",
    "_solver",  # The fields of `Solver` and `Moments`, from which `partial_fit` goes on.
    "_moments",
)


class FittedMLP(CurvesMixin, SavingMixin):
    activation: str
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    out_activation_: str

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def to_torch(self, raw: bool = False) -> "nn.Sequential":
        """Copy the fitted network into a plain torch module, in eval mode.

        Parameters
        ----------
        raw : bool, default=False
            End at the last linear layer, and so give logits, or a Poisson model's logarithm.

        Returns
        -------
        torch.nn.Sequential
            Gives `predict` as (rows, outputs), or for a classifier `predict_proba`.

        Examples
        --------
        >>> from mlp_parity import MLPRegressor
        >>> MLPRegressor(hidden_layer_sizes=8, tol=1).fit([[0], [1]], [0, 1]).to_torch()[0]
        Linear(in_features=1, out_features=8, bias=True)
        """
        from mlp_parity.mlp.nn.export import to_sequential

        self._check_usable()
        module: Any = to_sequential(self._architecture(), pack(*self._layers()), raw)
        if hasattr(self, "feature_names_in_"):  # `mlp_parity.predict` checks them.
            module.feature_names_in_ = list(self.feature_names_in_)
        return module

    def to_sklearn(self) -> Any:
        """Copy the fitted model into scikit-learn's own class, for tools that know no other.

        The copy predicts the same, and its `partial_fit` goes on from the optimiser's state.
        scikit-learn has no `dropout`, `class_weight` or custom `loss`, so it trains without them.

        Returns
        -------
        sklearn.neural_network.MLPRegressor or sklearn.neural_network.MLPClassifier
            Shares no array with this estimator, and loads without mlp-parity.

        Examples
        --------
        >>> from mlp_parity import MLPRegressor
        >>> type(MLPRegressor(tol=1).fit([[0], [1]], [0, 1]).to_sklearn())
        <class 'sklearn.neural_network._multilayer_perceptron.MLPRegressor'>
        """
        from mlp_parity.mlp.estimators.adoption import to_sklearn

        self._check_usable()
        return to_sklearn(self)

    def _check_usable(self) -> None:
        refuse_overrides(self, PREDICTING_HOOKS)
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _layers(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the matrices and the biases as float arrays, whatever a user has put there."""
        # As in scikit-learn, a lower `n_layers_` cuts the network short.
        used = slice(getattr(self, "n_layers_", len(self.coefs_) + 1) - 1)
        return (
            [_as_floats(matrix) for matrix in self.coefs_[used]],
            [_as_floats(bias).ravel() for bias in self.intercepts_[used]],
        )

    def _hidden_activation(self) -> str:
        return getattr(self, "hidden_activation_", self.activation)

    def _architecture(self) -> Architecture:
        matrices = self._layers()[0]
        units = (len(matrices[0]), *(matrix.shape[1] for matrix in matrices))
        return Architecture(units, self._hidden_activation(), self.out_activation_)

    def _is_small_and_valid(self, X: Any, first_matrix: np.ndarray) -> bool:
        """scikit-learn's checks would pass X as it is, and take longer than the work on it."""
        return (
            is_small_and_finite(X)
            and not hasattr(self, "feature_names_in_")
            and X.shape[1:] == first_matrix.shape[:1]
            and X.dtype == first_matrix.dtype
        )

    def _outputs(self, X: Any) -> np.ndarray:
        self._check_usable()
        matrices, biases = self._layers()
        if not self._is_small_and_valid(X, matrices[0]):
            checked = validated(self, X, reset=False)
            # scikit-learn lets text and None through in some libraries' frames.
            is_boxed = checked.dtype == object
            X = validated(self, X, reset=False, dtype=np.float64) if is_boxed else checked
        return outputs_for(X, matrices, biases, self._hidden_activation(), self.out_activation_)

    def _export_state(self) -> dict[str, Any]:
        self._check_usable()
        state = {name: value for name, value in vars(self).items() if _is_learnt(name)}
        state["coefs_"], state["intercepts_"] = self._layers()
        return state

    def _import_state(self, state: dict[str, Any]) -> None:
        self.__dict__.update(each for each in _upgraded(state).items() if _is_learnt(each[0]))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_upgraded(state))


def _as_floats(values: Any) -> np.ndarray:
    if type(values) is not np.ndarray:
        values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    return values if values.dtype.char in "fd" else values.astype(np.float64)


def _is_learnt(name: str) -> bool:
    """A subclass's own fitted attributes count too."""
    return name in SKLEARN_STATE + OWN_STATE or (name.endswith("_") and not name.startswith("_"))


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Version 0.1.0 kept a second copy of the curves, and pickled three objects for dicts."""
    state = dict(state)
    for name in ("_history", "_solver", "_moments"):
        if is_dataclass(state.get(name)):
            state[name] = vars(state[name])
    if "_history" in state:
        state["_no_improvement_count"] = state.pop("_history")["stalled_epochs"]
    return state
