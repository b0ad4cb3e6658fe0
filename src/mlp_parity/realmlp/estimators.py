"""RealMLP-TD as a scikit-learn regressor and classifier. docs/realmlp.md lists the parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import StrOptions
from torch.nn import functional

from mlp_parity.common.params import store_arguments
from mlp_parity.common.weights import weight_of_each_class
from mlp_parity.realmlp.base import BaseRealMLP
from mlp_parity.realmlp.model.heads import ClassHead, RegressionHead
from mlp_parity.realmlp.recipe import DEFAULT_BETAS, FRACTION
from mlp_parity.realmlp.tables.targets import read_labels, read_values
from mlp_parity.realmlp.training.losses import Loss, Objective, is_cross_entropy
from mlp_parity.realmlp.training.optimizer import MakeOptimizer


class RealMLPRegressor(MultiOutputMixin, RegressorMixin, BaseRealMLP):
    """A tabular MLP with tuned defaults, for one numeric target or several.

    It takes tables as they come, with text, categories and gaps. A fifth of the rows is held
    out to choose the best epoch, and `n_members=k` averages k networks.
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

    def predict(self, X: Any) -> np.ndarray:
        """Return float64 predictions, shaped like the `y` that was fitted."""
        return self._predict(X).reshape(-1, *self._target)

    def _read_targets(self, y: Any, y_val: Any) -> tuple[tuple[int, ...], np.ndarray, Any]:
        return read_values(y, y_val)

    def _publish_target(self, row_shape: tuple[int, ...]) -> None:
        self.n_outputs_ = int(np.prod(row_shape))

    def _head(self, row_shape: tuple[int, ...]) -> RegressionHead:
        return RegressionHead(int(np.prod(row_shape)), self.normalize_output, self.clamp_output)

    def _objective(self) -> Objective:
        return Objective(functional.mse_loss if self.loss is None else self.loss)


class RealMLPClassifier(ClassifierMixin, BaseRealMLP):
    """A tabular MLP with tuned defaults, for two classes or more.

    It takes tables as they come, with text, categories and gaps. A fifth of the rows is held
    out to choose the best epoch, and `n_members=k` averages the probabilities of k networks.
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

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, for each row."""
        return self._predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        best = self._predict(X).argmax(axis=1)
        return self.classes_[best]

    def _read_targets(self, y: Any, y_val: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        return read_labels(y, y_val)

    def _publish_target(self, classes: np.ndarray) -> None:
        self.classes_ = classes

    def _head(self, classes: np.ndarray) -> ClassHead:
        return ClassHead(len(classes))

    def _objective(self) -> Objective:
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
        return Objective(loss, float(self.ls_eps))

    def _class_weights(self, classes: np.ndarray, y: np.ndarray, weight: Any) -> np.ndarray | None:
        if self.class_weight is None:
            return None
        return weight_of_each_class(self.class_weight, classes, y, weight)
