"""What an estimator keeps of a fit, and does with it: predict, export and save."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from mlp_parity.common.curves import CurvesMixin
from mlp_parity.common.saving import SavingMixin
from mlp_parity.mlp.prediction import raw_outputs
from mlp_parity.mlp.rules.architecture import Architecture, pack
from mlp_parity.mlp.rules.forward import activate
from mlp_parity.mlp.rules.optimizer import Moments, Solver
from mlp_parity.mlp.rules.stopping import DivergenceError, History
from mlp_parity.mlp.run import Run

if TYPE_CHECKING:
    from torch import nn

_SMALL_ARRAY = 1 << 16
_PRIVATE_STATE = {"_history": History, "_solver": Solver, "_moments": Moments}


class FittedMLP(CurvesMixin, SavingMixin):
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    out_activation_: str
    # The activation that was trained with: `set_params` must not change a fitted model.
    hidden_activation_: str
    t_: int

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def to_torch(self, raw: bool = False) -> "nn.Sequential":
        """Return a copy of the network as an `nn.Sequential`, in eval mode.

        It gives `predict` as (rows, outputs), or for a classifier `predict_proba`. With `raw` it
        ends at the last linear layer, and gives logits or a Poisson model's logarithm.
        """
        from mlp_parity.mlp.nn.export import to_sequential

        check_is_fitted(self)
        return to_sequential(self._architecture(), pack(self.coefs_, self.intercepts_), raw)

    def _architecture(self) -> Architecture:
        units = (len(self.coefs_[0]), *(len(bias) for bias in self.intercepts_))
        return Architecture(units, self.hidden_activation_, self.out_activation_)

    def _is_small_and_valid(self, X: Any) -> bool:
        """scikit-learn's checks would pass X as it is, and take longer than the work on it."""
        return (
            is_small_and_finite(X)
            and hasattr(self, "coefs_")
            and not hasattr(self, "feature_names_in_")
            and X.shape[1:] == self.coefs_[0].shape[:1]
            and X.dtype == self.coefs_[0].dtype
        )

    def _outputs(self, X: Any) -> np.ndarray:
        if not self._is_small_and_valid(X):
            check_is_fitted(self)
            X = validate_data(self, X, accept_sparse="csr", reset=False)
        raw = raw_outputs(X, self.coefs_, self.intercepts_, self.hidden_activation_)
        return activate(self.out_activation_, raw)

    def _keep_run(self, run: Run) -> None:
        history, early_stopping = run.history, run.rule.early_stopping
        self._keep_weights(run.job.architecture, run.final_weights(), run.epoch, history.losses[-1])
        self._history, self._solver, self._moments = history, run.job.solver, run.job.moments
        self.t_ = history.rows_seen
        self.batch_size_ = run.plan.batch_size
        self.loss_curve_ = history.losses
        self.best_loss_ = None if early_stopping else history.best_loss
        self.validation_scores_ = history.validation_scores if early_stopping else None
        self.best_validation_score_ = history.best_score if early_stopping else None
        self.validation_loss_curve_ = history.validation_losses or None

    def _keep_weights(
        self, architecture: Architecture, weights: np.ndarray, n_iter: int, loss: float
    ) -> None:
        if not np.isfinite(weights).all():
            raise DivergenceError("in its last step")
        self.coefs_, self.intercepts_ = architecture.unpack(weights)
        self.n_layers_, self.n_outputs_ = len(architecture.units), architecture.units[-1]
        self.hidden_activation_, self.out_activation_ = architecture.activation, architecture.output
        self.n_iter_, self.loss_ = n_iter, loss

    def _export_state(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if _is_learnt(name)}
        return state | {
            name: asdict(getattr(self, name)) for name in _PRIVATE_STATE if hasattr(self, name)
        }

    def _import_state(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            if name in _PRIVATE_STATE:
                setattr(self, name, _PRIVATE_STATE[name](**value))
            elif _is_learnt(name):
                setattr(self, name, value)

    def _forget_fit(self) -> None:
        for name in [name for name in vars(self) if _is_learnt(name) or name in _PRIVATE_STATE]:
            delattr(self, name)


def is_small_and_finite(array: Any) -> bool:
    return (
        type(array) is np.ndarray
        and array.dtype.kind in "fiub"
        and 0 < array.size <= _SMALL_ARRAY
        and bool(np.isfinite(array).all())
    )


def _is_learnt(attribute: str) -> bool:
    return attribute.endswith("_") and not attribute.startswith("_")
