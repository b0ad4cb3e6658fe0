"""The drop-in classifier."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from mlp_parity.common.docstrings import with_shared_text
from mlp_parity.common.params import store_arguments
from mlp_parity.common.weights import weight_of_each_class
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
class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's `MLPClassifier`: its parameters, its attributes and, for a seed, its model.

    Parameters
    ----------
    {parameters}
    loss : "log_loss" or callable, default="log_loss"
        A torch function is called as `loss(logits, y)`. `y` holds class indices for three classes
        or more, and otherwise zeros and ones in the shape of the logits. It returns the batch's
        mean or, as weights require, a loss for each row.
    class_weight : dict or "balanced", optional
        A weight for each label. It multiplies `sample_weight`, on validation rows too. Not for
        multilabel targets.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    {attributes}

    Examples
    --------
    >>> from mlp_parity import MLPClassifier
    >>> MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["a", "b"]).predict([[1]])
    array(['b'], dtype='<U1')
    """

    _saved_as = "MLPClassifier"
    _numeric_targets = False
    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "loss": [StrOptions({"log_loss"}), callable],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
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
        loss: str | Callable[..., Any] = "log_loss",
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        store_arguments(self, locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @with_shared_text(X=ROWS_TEXT)
    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            Labels of shape (rows,), or for multilabel targets a row of zeros and ones.

        Examples
        --------
        >>> from mlp_parity import MLPClassifier
        >>> model = MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["a", "b"])
        >>> model.predict([[1], [0]]).tolist()
        ['b', 'a']
        """
        probability = self._outputs(X)
        classes, multilabel = labelling_of(self)
        if probability.shape[1] == 1:
            return classes[np.where(probability[:, 0] > 0.5, -1, 0)]
        return (
            (probability > 0.5).astype(int) if multilabel else classes[probability.argmax(axis=1)]
        )

    @with_shared_text(X=ROWS_TEXT)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from mlp_parity import MLPClassifier
        >>> model = MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["a", "b"])
        >>> model.predict_proba([[1]]).round(1)
        array([[0., 1.]])
        """
        probability = self._outputs(X)
        two_classes = probability.shape[1] == 1
        return np.hstack([1 - probability, probability]) if two_classes else probability

    @with_shared_text(X=ROWS_TEXT)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from mlp_parity import MLPClassifier
        >>> model = MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["a", "b"])
        >>> model.predict_log_proba([[1]]).argmax(axis=1).tolist()
        [1]
        """
        return np.log(self.predict_proba(X))

    @available_if(BaseMLP._has_epochs)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch, going on from the weights and the optimiser's state so far.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As for `fit`.
        classes : array-like, optional
            Every label that will occur. The first call needs it.

        Returns
        -------
        self

        Examples
        --------
        >>> from mlp_parity import MLPClassifier
        >>> model = MLPClassifier().partial_fit([[0]], ["a"], classes=["a", "b"])
        >>> model.partial_fit([[1]], ["b"]).t_
        2
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' would change with each call of partial_fit. Pass a dict, "
                "such as one from sklearn.utils.class_weight.compute_class_weight."
            )
        with unchanged_on_error(self):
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
            self._fit_one_epoch(X, y, sample_weight)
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
        self._multilabel = y.ndim == 2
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

    def _export_state(self) -> dict[str, Any]:
        state = super()._export_state()
        state["classes_"], state["_multilabel"] = labelling_of(self)
        return state


def labelling_of(classifier: Any) -> tuple[np.ndarray, bool]:
    """Return the classes of ours or scikit-learn's, and whether a row may have several.

    scikit-learn predicts through a binarizer, so code that rebuilds a classifier assigns one.
    """
    if binarizer := getattr(classifier, "_label_binarizer", None):
        multilabel = binarizer.y_type_.startswith("multilabel")
        return np.array(binarizer.classes_), multilabel
    classes = np.array(classifier.classes_)
    if hasattr(classifier, "_multilabel"):
        return classes, classifier._multilabel
    several_outputs = np.size(classifier.intercepts_[-1]) > 1
    return classes, several_outputs and classifier.out_activation_ == "logistic"
