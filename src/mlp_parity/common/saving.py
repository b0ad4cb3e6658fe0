"""`save` and `load` for every estimator."""

import os
from importlib import import_module
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mlp_parity.common.archive import read_archive, storable, write_archive

_ESTIMATORS = ("MLPRegressor", "MLPClassifier", "RealMLPRegressor", "RealMLPClassifier")


class SavingMixin(BaseEstimator):
    """An estimator sets `_saved_as` to its public name and converts its fitted state."""

    _saved_as: ClassVar[str]

    def _export_state(self) -> dict[str, Any]:
        """Return the fitted state as dicts, lists, tuples, scalars and NumPy arrays."""
        raise NotImplementedError

    def _import_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a safetensors file. A failure leaves an old file whole."""
        check_is_fitted(self)
        params = self.get_params(deep=False) | {"device": str(self.device)}
        content = {
            "estimator": self._saved_as,
            "params": {name: storable(value) for name, value in params.items()},
            "state": self._export_state(),
        }
        write_archive(path, "model", content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model of this class that `save` wrote."""
        content = read_archive(path, "model")
        if content["estimator"] != cls._saved_as:
            raise ValueError(f"{path} holds a {content['estimator']}, not a {cls._saved_as}.")
        return cls._from_archive(content)

    @classmethod
    def _from_archive(cls, content: dict[str, Any]) -> Self:
        estimator = cls(**content["params"])
        estimator._import_state(content["state"])
        return estimator


def load(path: str | os.PathLike[str]) -> Any:
    """Read any estimator that `save` wrote."""
    content = read_archive(path, "model")
    if content["estimator"] not in _ESTIMATORS:
        raise ValueError(f"{path} holds an unknown estimator, {content['estimator']!r}.")
    return getattr(import_module("mlp_parity"), content["estimator"])._from_archive(content)
