"""What every RealMLP estimator shares: the signature of `fit`, and the fitted model."""

import copy
from contextlib import nullcontext
from dataclasses import asdict
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlp_parity.common.curves import CurvesMixin
from mlp_parity.common.saving import SavingMixin
from mlp_parity.realmlp.model.ensemble import Ensemble, ScaledNetwork
from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.model.heads import Head
from mlp_parity.realmlp.prediction import predict_table
from mlp_parity.realmlp.recipe import AT_LEAST_ONE, Recipe
from mlp_parity.realmlp.tables.columns import Column
from mlp_parity.realmlp.tables.encoder import TableEncoder
from mlp_parity.realmlp.tables.reading import read_table
from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.scoring import quiet_scoring


class BaseRealMLP(CurvesMixin, SavingMixin):
    """One subclass says how the members are trained, and another what they predict."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "validation_metric": [str, callable, None],
        "categorical_features": ["array-like", None],
        "n_jobs": [Integral, None],
        "device": [str, torch.device],
        "progress_bar": ["boolean"],
        "random_state": ["random_state"],
    }

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train afresh. A failure leaves an earlier fit in place.

        Parameters
        ----------
        X : DataFrame, array or list of rows, of shape (rows, columns)
            Numbers, text, categories, dates and gaps, as they come.
        y : array-like of shape (rows,), or (rows, targets) for the regressor
            The values or the class labels.
        sample_weight : array-like of shape (rows,), optional
            Weights the loss and the validation error. Rows of weight 0 are left out.
        X_val, y_val : like `X` and `y`, optional
            Rows to hold out in place of a part of `X`, all of which is then trained on.
        groups : array-like of shape (rows,), optional
            A label for each row. Rows with the same label stay on one side of each split.

        Returns
        -------
        self

        Examples
        --------
        >>> from mlp_parity import RealMLPRegressor
        >>> X, y = [[1.5, "a"], [2.5, "b"], [None, "a"]], [1, 2, 3]
        >>> RealMLPRegressor(epochs=2).fit(X, y, X_val=[[2.0, "b"]], y_val=[2]).n_iter_
        2
        """
        self._validate_params()
        with nullcontext() if self.validation_metric is None else quiet_scoring():
            self._fit(X, y, sample_weight, X_val, y_val, groups)
        return self

    def encode(self, X: Any) -> np.ndarray:
        """Turn a table into the input of `to_torch()`.

        Parameters
        ----------
        X : DataFrame, array or list of rows
            The fitted columns. Those of a DataFrame are matched by name.

        Returns
        -------
        ndarray of float64, of shape (rows, columns)
            Numbers as they are, times as seconds, and a level as its position from 1. A gap is
            NaN, and a missing or new level is 0.

        Examples
        --------
        >>> from mlp_parity import RealMLPRegressor
        >>> model = RealMLPRegressor(epochs=1).fit([[1.5, "a"], [2.5, "b"]], [1, 2])
        >>> model.encode([[7, "B "], ["?", "new"]]).tolist()
        [[7.0, 2.0], [nan, 0.0]]
        """
        check_is_fitted(self)
        return self._encoder.encode(read_table(X, with_dtypes=False), type(self).__name__)

    def to_torch(self) -> torch.nn.Module:
        """Copy the fitted model into plain torch operations, differentiable in its numbers.

        Returns
        -------
        torch.nn.Module
            Maps `encode(X)` to predictions of shape (rows, targets), or to class probabilities.

        Examples
        --------
        >>> import torch
        >>> from mlp_parity import RealMLPRegressor
        >>> model = RealMLPRegressor(epochs=1).fit([[1.5, "a"], [2.5, "b"]], [1, 2])
        >>> model.to_torch()(torch.tensor(model.encode([[2.0, "a"]]))).shape
        torch.Size([1, 1])
        """
        check_is_fitted(self)
        return copy.deepcopy(self._model)

    def _shaped(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def _predict(self, X: Any) -> np.ndarray:
        table = self.encode(X)
        if not AT_LEAST_ONE.is_satisfied_by(self.batch_size_predict):
            self._validate_params()
        return self._shaped(predict_table(self._model, table, self.batch_size_predict))

    def _adopt(
        self, encoder: TableEncoder, target: Any, model: Ensemble, histories: list[MemberHistory]
    ) -> None:
        self._encoder, self._target = encoder, target
        self._model, self.histories_ = model.eval(), histories
        self._publish_target(target)
        names = [column.name for column in encoder.columns]
        self.n_features_in_ = len(names)
        self.is_categorical_ = np.array([column.kind == "category" for column in encoder.columns])
        if encoder.named and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        first = histories[0]
        self.n_iter_, self.best_epoch_ = len(first.losses), first.best_epoch
        self.loss_curve_ = first.losses
        self.validation_loss_curve_ = first.validation_losses or None
        self.validation_errors_ = first.validation_errors or None

    def _export_state(self) -> dict[str, Any]:
        return {
            "recipes": [asdict(member.recipe) for member in self._model.members],
            "chosen_inputs": [member.chosen for member in self._model.members],
            "member_weights": self._model.weights,
            "encoder": asdict(self._encoder),
            "target": self._target,
            "weights": _arrays_of(self._model),
            "histories": [asdict(history) for history in self.histories_],
        }

    def _import_state(self, state: dict[str, Any]) -> None:
        target = state["target"]
        columns = tuple(Column(**column) for column in state["encoder"]["columns"])
        histories = [MemberHistory(**history) for history in state["histories"]]
        # Before format 3, the members had one recipe and equal weights.
        recipes = state.get("recipes") or [state["recipe"]] * len(histories)
        choices = state.get("chosen_inputs") or [()] * len(recipes)
        members = (
            ScaledNetwork(recipe, TableScaler(columns, recipe), self._head(target), chosen)
            for recipe, chosen in zip((Recipe(**each) for each in recipes), choices, strict=True)
        )
        model = Ensemble(members, state.get("member_weights"))
        model.load_state_dict({name: torch.tensor(each) for name, each in state["weights"].items()})
        encoder = TableEncoder(columns, state["encoder"]["named"])
        self._adopt(encoder, target, model, histories)

    def __getstate__(self) -> dict[str, Any]:
        """Hold arrays in place of modules: skops can store those, and equal models hash alike."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__():
            for rebuilt in ("_encoder", "_target", "_model", "histories_"):
                del state[rebuilt]
            state["_exported"] = self._export_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        exported = state.pop("_exported", None)
        if "_model" in state:  # The first release pickled the modules themselves.
            exported = {
                "recipe": vars(state.pop("_recipe")),
                "encoder": asdict(state.pop("_encoder")),
                "target": state.pop("_target"),
                "weights": _arrays_of(state.pop("_model")),
                "histories": list(map(vars, state.pop("histories_"))),
            }
        super().__setstate__(state)
        if exported is not None:
            self._import_state(exported)
            self.__dict__.update(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Any, y: Any, weight: Any, X_val: Any, y_val: Any, groups: Any) -> None:
        """Train, and pass the result to `_adopt`."""
        raise NotImplementedError

    def _publish_target(self, target: Any) -> None:
        raise NotImplementedError

    def _head(self, target: Any) -> Head:
        raise NotImplementedError


def _arrays_of(model: Ensemble) -> dict[str, np.ndarray]:
    return {name: value.numpy() for name, value in model.state_dict().items()}
