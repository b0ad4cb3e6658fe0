"""RealMLP-TD as a scikit-learn regressor and classifier."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils._param_validation import StrOptions
from torch.nn import functional

from mlp_parity.common.docstrings import with_shared_text
from mlp_parity.common.params import store_arguments
from mlp_parity.common.weights import weight_of_each_class
from mlp_parity.realmlp.model.heads import RegressionHead
from mlp_parity.realmlp.recipe import DEFAULT_BETAS, FRACTION
from mlp_parity.realmlp.single import SingleRealMLP
from mlp_parity.realmlp.tables.targets import read_labels, read_values
from mlp_parity.realmlp.tasks import ClassPredictor, ValuePredictor
from mlp_parity.realmlp.texts import (
    ATTRIBUTES_TEXT,
    CLASS_WEIGHT_TEXT,
    COMMON_PARAMETERS_TEXT,
    PARAMETERS_TEXT,
    SUMMARY_TEXT,
)
from mlp_parity.realmlp.training.losses import Loss, SmoothedLoss, is_cross_entropy
from mlp_parity.realmlp.training.optimizer import MakeOptimizer

_TEXTS = {
    "summary": SUMMARY_TEXT,
    "parameters": PARAMETERS_TEXT,
    "common_parameters": COMMON_PARAMETERS_TEXT,
    "attributes": ATTRIBUTES_TEXT,
}


@with_shared_text(**_TEXTS)
class RealMLPRegressor(ValuePredictor, SingleRealMLP):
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
    {common_parameters}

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
    _parameter_constraints: ClassVar = SingleRealMLP._parameter_constraints | {
        "normalize_output": ["boolean"],
        "clamp_output": ["boolean"],
    }

    def __init__(
        self,
        *,
        epochs: int = 256,
        passes_per_epoch: int = 1,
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
        init_scale: float = 1.0,
        num_emb_type: str = "pbld",
        plr_sigma: float = 0.1,
        plr_hidden_1: int = 16,
        plr_hidden_2: int = 4,
        rank_numbers: bool = False,
        n_components: int = 0,
        max_inputs: int | None = None,
        n_trees: int = 0,
        tree_depth: int = 3,
        max_one_hot_cat_size: int = 9,
        embedding_size: int = 8,
        normalize_output: bool = True,
        clamp_output: bool = True,
        categorical_features: Sequence[Any] | None = None,
        validation_fraction: float = 0.2,
        validation_metric: str | Callable[..., float] | None = None,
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

    def _read_targets(self, y: Any, y_val: Any) -> tuple[tuple[int, ...], np.ndarray, Any]:
        return read_values(y, y_val)

    def _head(self, row_shape: tuple[int, ...]) -> RegressionHead:
        return RegressionHead(int(np.prod(row_shape)), self.normalize_output, self.clamp_output)

    def _objective(self) -> SmoothedLoss:
        return SmoothedLoss(functional.mse_loss if self.loss is None else self.loss)


@with_shared_text(**_TEXTS, class_weight=CLASS_WEIGHT_TEXT)
class RealMLPClassifier(ClassPredictor, SingleRealMLP):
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
    {class_weight}
    loss : callable, optional
        A torch loss in place of the cross-entropy, both to train and to choose the epoch. It is
        called as `loss(logits, class_positions)`, and unless it is a cross-entropy needs
        `ls_eps=0`. With weights, a function of your own must return a value for each row.
    {parameters}
    {common_parameters}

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
    _parameter_constraints: ClassVar = SingleRealMLP._parameter_constraints | {
        "ls_eps": [FRACTION],
        "class_weight": [Mapping, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        epochs: int = 256,
        passes_per_epoch: int = 1,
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
        init_scale: float = 1.0,
        num_emb_type: str = "pbld",
        plr_sigma: float = 0.1,
        plr_hidden_1: int = 16,
        plr_hidden_2: int = 4,
        rank_numbers: bool = False,
        n_components: int = 0,
        max_inputs: int | None = None,
        n_trees: int = 0,
        tree_depth: int = 3,
        max_one_hot_cat_size: int = 9,
        embedding_size: int = 8,
        ls_eps: float = 0.1,
        class_weight: str | Mapping[Any, float] | None = None,
        categorical_features: Sequence[Any] | None = None,
        validation_fraction: float = 0.2,
        validation_metric: str | Callable[..., float] | None = None,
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

    def _read_targets(self, y: Any, y_val: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        return read_labels(y, y_val)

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
