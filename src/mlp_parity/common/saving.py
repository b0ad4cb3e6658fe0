"""`save` and `load` for every estimator."""

import os
from importlib import import_module
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mlp_parity.common.archive import read_archive, storable, write_archive

_ESTIMATORS = (
    "MLPRegressor",
    "MLPClassifier",
    "RealMLPRegressor",
    "RealMLPClassifier",
    "RealMLPEnsembleRegressor",
    "RealMLPEnsembleClassifier",
)


class SavingMixin(BaseEstimator):
    """An estimator sets `_saved_as` to its public name and converts its fitted state."""

    _saved_as: ClassVar[str]

    def _export_state(self) -> dict[str, Any]:
        """Return the fitted state as dicts, lists, tuples, scalars and NumPy arrays."""
        raise NotImplementedError

    def _import_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a safetensors file. A failure leaves an old file whole.

        The file holds no pickle and no code. So parameters that are code, such as a custom loss or
        callbacks, must be set again before the loaded model is trained.

        Parameters
        ----------
        path : path
            A file in a folder that exists.

        Examples
        --------
        >>> import mlp_parity
        >>> mlp_parity.MLPRegressor(tol=1).fit([[0], [1]], [0, 1]).save("model.safetensors")
        """
        check_is_fitted(self)
        params = self.get_params(deep=False) | {"device": str(self.device)}
        content = {
            "estimator": self._saved_as,
            "predicting_subclass": predicting_subclass(type(self)),
            "params": {name: storable(value) for name, value in params.items()},
            "state": self._export_state(),
        }
        write_archive(path, "model", content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model of this class that `save` wrote.

        Parameters
        ----------
        path : path
            A damaged file, or one from a newer version, is refused.

        Returns
        -------
        estimator
            Fitted, and of this class.

        Examples
        --------
        >>> import mlp_parity
        >>> mlp_parity.MLPRegressor(tol=1).fit([[0], [1]], [0, 1]).save("model.safetensors")
        >>> mlp_parity.MLPRegressor.load("model.safetensors")
        MLPRegressor(tol=1)
        """
        content = read_archive(path, "model")
        if content["estimator"] != cls._saved_as:
            raise ValueError(f"{path} holds a {content['estimator']}, not a {cls._saved_as}.")
        return cls._from_archive(content)

    @classmethod
    def _from_archive(cls, content: dict[str, Any]) -> Self:
        if (subclass := content.get("predicting_subclass")) and not predicting_subclass(cls):
            raise ValueError(
                f"This model is a {subclass}, which predicts in its own way. Read it with "
                f"{subclass}.load."
            )
        estimator = cls(**content["params"])
        estimator._import_state(content["state"])
        return estimator


def predicting_subclass(kind: type) -> str | None:
    """Name the user's class, if any, whose code the predictions depend on."""
    for each in kind.__mro__:
        if each.__module__.startswith("mlp_parity."):
            break
        if vars(each).keys() & {"predict", "predict_proba"}:
            return kind.__name__
    return None


def load(path: str | os.PathLike[str]) -> Any:
    """Read any estimator that `save` wrote.

    Parameters
    ----------
    path : path
        A damaged file, or one from a newer version, is refused.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Examples
    --------
    >>> import mlp_parity
    >>> mlp_parity.MLPRegressor(tol=1).fit([[0], [1]], [0, 1]).save("model.safetensors")
    >>> mlp_parity.load("model.safetensors")
    MLPRegressor(tol=1)
    """
    content = read_archive(path, "model")
    if content["estimator"] not in _ESTIMATORS:
        raise ValueError(f"{path} holds an unknown estimator, {content['estimator']!r}.")
    return getattr(import_module("mlp_parity"), content["estimator"])._from_archive(content)
