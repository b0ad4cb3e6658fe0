"""What the regressor and the classifier share."""

import copy
from dataclasses import asdict
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mlp_parity.common.curves import CurvesMixin
from mlp_parity.common.devices import resolve_device
from mlp_parity.common.saving import SavingMixin
from mlp_parity.common.weights import checked_sample_weight
from mlp_parity.realmlp.model.ensemble import Ensemble, ScaledNetwork
from mlp_parity.realmlp.model.heads import Head
from mlp_parity.realmlp.prediction import predict_table
from mlp_parity.realmlp.recipe import (
    AT_LEAST_ONE,
    DEFAULT_BETAS,
    FRACTION,
    RECIPE_CONSTRAINTS,
    Recipe,
)
from mlp_parity.realmlp.tables.columns import Column
from mlp_parity.realmlp.tables.encoder import TableEncoder
from mlp_parity.realmlp.tables.reading import RawTable, read_table
from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.job import RealMLPJob, Rows
from mlp_parity.realmlp.training.losses import SmoothedLoss
from mlp_parity.realmlp.training.members import start_run, train_members


class BaseRealMLP(CurvesMixin, SavingMixin):
    """A subclass supplies the target's encoding, the head and the loss."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = RECIPE_CONSTRAINTS | {
        "categorical_features": ["array-like", None],
        "validation_fraction": [FRACTION],
        "n_members": [AT_LEAST_ONE],
        "n_jobs": [Integral, None],
        "optimizer": [callable, None],
        "loss": [callable, None],
        "callbacks": [list, tuple, None],
        "device": [str, torch.device],
        "progress_bar": ["boolean"],
        "random_state": ["random_state"],
    }
    # The gate puts a run that shows its steps here.
    _start_run: Any = staticmethod(start_run)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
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
            Rows that choose the epoch. With them, every row of `X` is trained on.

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
        job, encoder, target = self._plan(X, y, sample_weight, X_val, y_val)
        trained = train_members(job, self._start_run, self.n_jobs, self.progress_bar)
        members, histories = zip(*trained, strict=True)
        self._adopt(job.recipe, encoder, target, Ensemble(members), list(histories))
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

    def _predict(self, X: Any) -> np.ndarray:
        table = self.encode(X)
        if not AT_LEAST_ONE.is_satisfied_by(self.batch_size_predict):
            self._validate_params()
        return predict_table(self._model, table, self.batch_size_predict)

    def _plan(
        self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any
    ) -> tuple[RealMLPJob, TableEncoder, Any]:
        self._check_settings()
        recipe = Recipe.of(self.get_params(deep=False))
        objective, device = self._objective(), resolve_device(self.device)
        if y is None:
            raise ValueError("RealMLP requires y to be passed, but the target y is None.")
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass X_val and y_val together, or neither.")

        table = read_table(X, with_dtypes=True)
        held = None if X_val is None else read_table(X_val, with_dtypes=True)
        encoder = TableEncoder.learn(table, held, self.categorical_features)
        target, encoded_y, encoded_y_val = self._read_targets(y, y_val)
        weight = checked_sample_weight(sample_weight, table.n_rows)
        if weight is not None and weight.min() < 0:
            raise ValueError("Negative values in data passed to sample_weight.")
        rows = self._rows(encoder, table, encoded_y, weight, "")
        class_weights = self._class_weights(target, encoded_y, weight)
        validation = None
        if held is not None:
            validation = self._rows(encoder, held, encoded_y_val, None, "_val").weighted(
                class_weights
            )
        job = RealMLPJob(
            recipe=recipe,
            columns=encoder.columns,
            head=self._head(target),
            objective=objective,
            has_custom_loss=self.loss is not None,
            rows=rows.weighted(class_weights),
            validation=validation,
            validation_fraction=float(self.validation_fraction),
            seed=self._seed(),
            n_members=int(self.n_members),
            device=device,
            optimizer=self.optimizer,
            callbacks=list(self.callbacks or ()),
        )
        return job, encoder, target

    def _check_settings(self) -> None:
        self._validate_params()
        if self.optimizer is not None and tuple(self.betas) != DEFAULT_BETAS:
            raise ValueError("betas is for the built-in Adam. Give your optimizer its own betas.")
        if isinstance(self.loss, type):
            raise ValueError(f"loss must be an instance, such as {self.loss.__name__}().")

    def _rows(
        self, encoder: TableEncoder, table: RawTable, y: np.ndarray, weight: Any, suffix: str
    ) -> Rows:
        if table.n_rows != len(y):
            raise ValueError(
                f"X{suffix} and y{suffix} have inconsistent numbers of samples: "
                f"{table.n_rows} and {len(y)}."
            )
        return Rows(encoder.encode(table, type(self).__name__), y, weight, weight)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(0, 2**31 - 1))

    def _adopt(
        self,
        recipe: Recipe,
        encoder: TableEncoder,
        target: Any,
        model: Ensemble,
        histories: list[MemberHistory],
    ) -> None:
        self._recipe, self._encoder, self._target = recipe, encoder, target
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
            "recipe": asdict(self._recipe),
            "encoder": asdict(self._encoder),
            "target": self._target,
            "weights": {name: value.numpy() for name, value in self._model.state_dict().items()},
            "histories": [asdict(history) for history in self.histories_],
        }

    def _import_state(self, state: dict[str, Any]) -> None:
        recipe, target = Recipe(**state["recipe"]), state["target"]
        columns = tuple(Column(**column) for column in state["encoder"]["columns"])
        histories = [MemberHistory(**history) for history in state["histories"]]
        model = Ensemble(ScaledNetwork(recipe, columns, self._head(target)) for _ in histories)
        model.load_state_dict({name: torch.tensor(each) for name, each in state["weights"].items()})
        encoder = TableEncoder(columns, state["encoder"]["named"])
        self._adopt(recipe, encoder, target, model, histories)

    def __getstate__(self) -> dict[str, Any]:
        """Hold arrays in place of modules: skops can store those, and equal models hash alike."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__():
            for rebuilt in ("_recipe", "_encoder", "_target", "_model", "histories_"):
                del state[rebuilt]
            state["_exported"] = self._export_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        exported = state.pop("_exported", None)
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

    def _read_targets(self, y: Any, y_val: Any) -> tuple[Any, np.ndarray, Any]:
        """Return a description of the target that can be saved, and `y` and `y_val` encoded."""
        raise NotImplementedError

    def _publish_target(self, target: Any) -> None:
        raise NotImplementedError

    def _head(self, target: Any) -> Head:
        raise NotImplementedError

    def _objective(self) -> SmoothedLoss:
        raise NotImplementedError

    def _class_weights(self, target: Any, y: np.ndarray, weight: Any) -> np.ndarray | None:
        return None
