"""RealMLP-TD as a scikit-learn regressor and classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import StrOptions
from torch.nn import functional

from mlp_parity.common.docstrings import with_shared_text
from mlp_parity.common.params import store_arguments
from mlp_parity.common.weights import weight_of_each_class
from mlp_parity.realmlp.base import BaseRealMLP
from mlp_parity.realmlp.model.heads import ClassHead, RegressionHead
from mlp_parity.realmlp.recipe import DEFAULT_BETAS, FRACTION
from mlp_parity.realmlp.tables.targets import read_labels, read_values
from mlp_parity.realmlp.texts import ATTRIBUTES_TEXT, PARAMETERS_TEXT, ROWS_TEXT, SUMMARY_TEXT
from mlp_parity.realmlp.training.losses import Loss, SmoothedLoss, is_cross_entropy
from mlp_parity.realmlp.training.optimizer import MakeOptimizer


@with_shared_text(summary=SUMMARY_TEXT, parameters=PARAMETERS_TEXT, attributes=ATTRIBUTES_TEXT)
class RealMLPRegressor(MultiOutputMixin, RegressorMixin, BaseRealMLP):
    """A tabular MLP with tuned defaults, for one numeric target or several.

    {summary}

    Parameters
    ----------
    lr : float, default=0.2
        The learning rate, before its schedule.
    act : {"mish", "selu", "relu", "silu", "gelu", "elu"}, default="mish"
        The hidden blocks' activation.
    normalize_output : bool, default=True
        Train on standardised targets.
    clamp_output : bool, default=True
        Clip predictions to the range of the training targets.
    loss : callable, optional
        A torch loss in place of the squared error, both to train and to choose the epoch. It is
        called as `loss(outputs, targets)`, both standardised and of shape (rows, targets). With
        weights, a function of your own must return a value for each row.
    {parameters}

    Attributes
    ----------
    n_outputs_ : int
        The number of targets.
    {attributes}

    Examples
    --------
    >>> import pandas as pd
    >>> from mlp_parity import RealMLPRegressor
    >>> X = pd.DataFrame({"area": [50, 80, None, 120] * 10, "town": ["Ely", "Rye"] * 20})
    >>> model = RealMLPRegressor(epochs=40, random_state=0).fit(X, [100, 240, 150, 360] * 10)
    >>> model.predict(pd.DataFrame({"town": ["Ely", "Rye"], "area": [50, 120]})) > 200
    array([False,  True])
    """

    _saved_as = "RealMLPRegressor"
    _parameter_constraints: ClassVar = BaseRealMLP._parameter_constraints | {
        "normalize_output": ["boolean"],
        "clamp_output": ["boolean"],
    }

    def __init__(
        self,
        *,
        epochs: int = 256,
        batch_size: int = 256,
        batch_size_predict: int = 1024,
        drop_last: bool = True,
        betas: tuple[float, float] = DEFAULT_BETAS,
        lr: float = 0.2,
        n_hidden_layers: int = 3,
        hidden_width: int = 256,
        act: str = "mish",
        use_parametric_act: bool = True,
        p_drop: float = 0.15,
        p_drop_sched: str = "flat_cos",
        wd: float = 0.02,
        wd_sched: str = "flat_cos",
        lr_sched: str = "coslog4",
        bias_lr_factor: float = 0.1,
        act_lr_factor: float = 0.1,
        scale_lr_factor: float = 6.0,
        plr_lr_factor: float = 0.1,
        add_front_scale: bool = True,
        num_emb_type: str = "pbld",
        plr_sigma: float = 0.1,
        plr_hidden_1: int = 16,
        plr_hidden_2: int = 4,
        max_one_hot_cat_size: int = 9,
        embedding_size: int = 8,
        normalize_output: bool = True,
        clamp_output: bool = True,
        categorical_features: Sequence[Any] | None = None,
        validation_fraction: float = 0.2,
        patience: int | None = None,
        min_delta: float = 0.0,
        n_members: int = 1,
        n_jobs: int | None = None,
        optimizer: MakeOptimizer | None = None,
        loss: Loss | None = None,
        callbacks: Sequence[Any] | None = None,
        device: str | torch.device = "cpu",
        progress_bar: bool = False,
        random_state: int | np.random.RandomState | None = None,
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
        ndarray of float64
            Shaped like the `y` that was fitted.

        Examples
        --------
        >>> from mlp_parity import RealMLPRegressor
        >>> RealMLPRegressor(epochs=1).fit([["a"], ["b"]], [[0, 1], [1, 0]]).predict([["a"]]).shape
        (1, 2)
        """
        return self._predict(X).reshape(-1, *self._target)

    def _read_targets(self, y: Any, y_val: Any) -> tuple[tuple[int, ...], np.ndarray, Any]:
        return read_values(y, y_val)

    def _publish_target(self, row_shape: tuple[int, ...]) -> None:
        self.n_outputs_ = int(np.prod(row_shape))

    def _head(self, row_shape: tuple[int, ...]) -> RegressionHead:
        return RegressionHead(int(np.prod(row_shape)), self.normalize_output, self.clamp_output)

    def _objective(self) -> SmoothedLoss:
        return SmoothedLoss(functional.mse_loss if self.loss is None else self.loss)


@with_shared_text(summary=SUMMARY_TEXT, parameters=PARAMETERS_TEXT, attributes=ATTRIBUTES_TEXT)
class RealMLPClassifier(ClassifierMixin, BaseRealMLP):
    """A tabular MLP with tuned defaults, for two classes or more.

    {summary}

    Parameters
    ----------
    lr : float, default=0.04
        The learning rate, before its schedule.
    act : {"mish", "selu", "relu", "silu", "gelu", "elu"}, default="selu"
        The hidden blocks' activation.
    ls_eps : float, default=0.1
        Label smoothing: the loss is 1 − `ls_eps` times the cross-entropy with the labels, plus
        `ls_eps` times that with equal probabilities. The second term ignores class weights.
    class_weight : dict or "balanced", optional
        A weight for each label, in the loss and in the validation error.
    loss : callable, optional
        A torch loss in place of the cross-entropy, both to train and to choose the epoch. It is
        called as `loss(logits, class_positions)`, and unless it is a cross-entropy needs
        `ls_eps=0`. With weights, a function of your own must return a value for each row.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    {attributes}

    Examples
    --------
    >>> import pandas as pd
    >>> from mlp_parity import RealMLPClassifier
    >>> X = pd.DataFrame({"area": [50, 80, None, 120] * 10, "town": ["Ely", "Rye"] * 20})
    >>> model = RealMLPClassifier(epochs=20, random_state=0).fit(X, ["cheap", "dear"] * 20)
    >>> model.predict(pd.DataFrame({"town": ["Rye"], "area": [120]})).tolist()
    ['dear']
    """

    _saved_as = "RealMLPClassifier"
    _parameter_constraints: ClassVar = BaseRealMLP._parameter_constraints | {
        "ls_eps": [FRACTION],
        "class_weight": [Mapping, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        epochs: int = 256,
        batch_size: int = 256,
        batch_size_predict: int = 1024,
        drop_last: bool = True,
        betas: tuple[float, float] = DEFAULT_BETAS,
        lr: float = 0.04,
        n_hidden_layers: int = 3,
        hidden_width: int = 256,
        act: str = "selu",
        use_parametric_act: bool = True,
        p_drop: float = 0.15,
        p_drop_sched: str = "flat_cos",
        wd: float = 0.02,
        wd_sched: str = "flat_cos",
        lr_sched: str = "coslog4",
        bias_lr_factor: float = 0.1,
        act_lr_factor: float = 0.1,
        scale_lr_factor: float = 6.0,
        plr_lr_factor: float = 0.1,
        add_front_scale: bool = True,
        num_emb_type: str = "pbld",
        plr_sigma: float = 0.1,
        plr_hidden_1: int = 16,
        plr_hidden_2: int = 4,
        max_one_hot_cat_size: int = 9,
        embedding_size: int = 8,
        ls_eps: float = 0.1,
        class_weight: str | Mapping[Any, float] | None = None,
        categorical_features: Sequence[Any] | None = None,
        validation_fraction: float = 0.2,
        patience: int | None = None,
        min_delta: float = 0.0,
        n_members: int = 1,
        n_jobs: int | None = None,
        optimizer: MakeOptimizer | None = None,
        loss: Loss | None = None,
        callbacks: Sequence[Any] | None = None,
        device: str | torch.device = "cpu",
        progress_bar: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        store_arguments(self, locals())

    @with_shared_text(X=ROWS_TEXT)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class, as the mean of the members'.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from mlp_parity import RealMLPClassifier
        >>> model = RealMLPClassifier(epochs=64, random_state=0).fit([[0], [1]] * 9, ["a", "b"] * 9)
        >>> model.predict_proba([[1]]).shape
        (1, 2)
        """
        return self._predict(X)

    @with_shared_text(X=ROWS_TEXT)
    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's most probable class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.

        Examples
        --------
        >>> from mlp_parity import RealMLPClassifier
        >>> model = RealMLPClassifier(epochs=64, random_state=0).fit([[0], [1]] * 9, ["a", "b"] * 9)
        >>> model.predict([[1], [0]]).tolist()
        ['b', 'a']
        """
        best = self._predict(X).argmax(axis=1)
        return self.classes_[best]

    def _read_targets(self, y: Any, y_val: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        return read_labels(y, y_val)

    def _publish_target(self, classes: np.ndarray) -> None:
        self.classes_ = classes

    def _head(self, classes: np.ndarray) -> ClassHead:
        return ClassHead(len(classes))

    def _objective(self) -> SmoothedLoss:
        if self.ls_eps and not is_cross_entropy(self.loss):
            raise ValueError(
                f"Label smoothing (ls_eps={self.ls_eps}) is defined for cross-entropy alone. "
                f"Set ls_eps=0 to train with loss={self.loss!r}."
            )
        if self.ls_eps and getattr(self.loss, "label_smoothing", 0):
            raise ValueError(
                "The loss has its own label_smoothing, so the labels would be smoothed twice. "
                "Set it or ls_eps to 0."
            )
        loss = functional.cross_entropy if self.loss is None else self.loss
        return SmoothedLoss(loss, float(self.ls_eps))

    def _class_weights(self, classes: np.ndarray, y: np.ndarray, weight: Any) -> np.ndarray | None:
        if self.class_weight is None:
            return None
        return weight_of_each_class(self.class_weight, classes, y, weight)
