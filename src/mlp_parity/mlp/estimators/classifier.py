"""The drop-in classifier."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from mlp_parity.common.weights import weight_of_each_class
from mlp_parity.mlp.estimators.base import BaseMLP
from mlp_parity.mlp.estimators.parameters import SHARED_CONSTRAINTS


@dataclass(repr=False, eq=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's `MLPClassifier`: its parameters, its attributes and, for a seed, its model.

    It has `MLPRegressor`'s further parameters, and these:

    loss : "log_loss", or a function of (logits, y) in torch. y holds class indices for three
        classes or more, and otherwise zeros and ones in the shape of the logits
    class_weight : a dict from label to weight, or "balanced"; it multiplies `sample_weight`

    >>> MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["a", "b"]).predict([[1]])
    array(['b'], dtype='<U1')
    """

    loss: str | Callable[..., Any] = field(default="log_loss", kw_only=True)
    class_weight: dict[Any, float] | str | None = field(default=None, kw_only=True)

    _saved_as = "MLPClassifier"
    _numeric_targets = False
    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "loss": [StrOptions({"log_loss"}), callable],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, or for multilabel targets a row of zeros and ones."""
        probability = self._outputs(X)
        if self.out_activation_ == "softmax":
            return self.classes_[probability.argmax(axis=1)]
        if self.n_outputs_ > 1:
            return (probability > 0.5).astype(int)
        return self.classes_[np.where(probability[:, 0] > 0.5, -1, 0)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return shape (rows, classes), in the order of `classes_`."""
        probability = self._outputs(X)
        return np.hstack([1 - probability, probability]) if self.n_outputs_ == 1 else probability

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))

    @available_if(BaseMLP._has_epochs)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call must name all `classes`."""
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' would change with each call of partial_fit. Pass a dict, "
                "such as one from sklearn.utils.class_weight.compute_class_weight."
            )
        with self._unchanged_on_error():
            if hasattr(self, "classes_"):
                if classes is not None and not np.array_equal(self.classes_, np.unique(classes)):
                    raise ValueError(
                        f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                        f"was: {self.classes_!r}"
                    )
            elif classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            else:
                self.classes_: np.ndarray = unique_labels(classes)
            self._partial_fit(X, y, sample_weight)
        return self

    def _learn_targets(self, y: np.ndarray, incremental: bool) -> str:
        # After the first call of partial_fit, `_encode` alone refuses what is not a known label.
        if not (incremental and hasattr(self, "coefs_")):
            if "multioutput" in (kind := type_of_target(y, input_name="y")):
                raise ValueError(f"Multioutput target data is not supported: y is {kind}.")
            classes = unique_labels(y)
            if not hasattr(self, "classes_"):
                self.classes_ = classes
            elif not incremental and set(classes) != set(self.classes_):
                raise ValueError(
                    "warm_start can only be used where `y` has the same classes as in the "
                    f"previous call to fit. Previously got {self.classes_}, `y` has {classes}"
                )
        return "softmax" if y.ndim == 1 and len(self.classes_) > 2 else "logistic"

    def _encode(
        self, y: np.ndarray, weight: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if y.ndim == 2:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one label a row; use sample_weight instead.")
            if y.shape[1] != len(self.classes_) or not np.isin(y, (0, 1)).all():
                raise ValueError(f"A multilabel y needs {len(self.classes_)} columns of 0 and 1.")
            return y, weight
        if not (known := np.isin(y, self.classes_)).all():
            raise ValueError(
                f"`y` has classes not in `self.classes_`. `self.classes_` has {self.classes_}. "
                f"'y' has {np.unique(y[~known])} too."
            )
        codes = np.searchsorted(self.classes_, y)
        if self.class_weight is not None:
            by_class = weight_of_each_class(self.class_weight, self.classes_, codes, weight)
            weight = by_class[codes] if weight is None else by_class[codes] * weight
        columns = np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])
        return codes[:, None] == columns, weight
