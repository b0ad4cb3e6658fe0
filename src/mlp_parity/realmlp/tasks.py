"""What a fitted regressor and a fitted classifier predict, however they were trained."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from mlp_parity.common.docstrings import with_shared_text
from mlp_parity.realmlp.base import BaseRealMLP
from mlp_parity.realmlp.model.heads import ClassHead, RegressionHead
from mlp_parity.realmlp.texts import ROWS_TEXT


class ValuePredictor(MultiOutputMixin, RegressorMixin, BaseRealMLP):
    """Its target is described by the shape of one row of `y`."""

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
        return self._predict(X)

    def _shaped(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.reshape(-1, *self._target)

    def _publish_target(self, row_shape: tuple[int, ...]) -> None:
        self.n_outputs_ = int(np.prod(row_shape))

    def _head(self, row_shape: tuple[int, ...]) -> RegressionHead:
        return RegressionHead(int(np.prod(row_shape)))


class ClassPredictor(ClassifierMixin, BaseRealMLP):
    """Its target is described by the sorted labels."""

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

    def _publish_target(self, classes: np.ndarray) -> None:
        self.classes_ = classes

    def _head(self, classes: np.ndarray) -> ClassHead:
        return ClassHead(len(classes))
