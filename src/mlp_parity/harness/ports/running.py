"""Calling a port: `train(X, y, params)`, or a class with `fit` and `predict`."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.ports.guards import PortError, silence, users_code

_KEYWORDS = {
    "max_epochs": "max_iter",
    "patience": "n_iter_no_change",
    "val_frac": "validation_fraction",
}


@dataclass(frozen=True)
class Port:
    """A training function or an estimator's class, and the name that messages call it by."""

    function: Callable[..., Any]
    name: str

    def train(
        self,
        X: Any,
        y: np.ndarray,
        params: Mapping[str, Any],
        *,
        classes: bool = False,
        sample_weight: np.ndarray | None = None,
        around: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> Any:
        """Run the port quietly on copies of the data, and return its trained model.

        With `classes`, `y` holds labels, and the port gets their indices. `params` arrives as
        given, so the port's own defaults are tested too; if it fails for want of a key, it is run
        again with scikit-learn's default. Each attempt runs inside its own `around()`.
        """
        from mlp_parity.common.torch_threads import torch_threads

        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if weights and not self._takes("sample_weight"):
            raise CannotRunError(f"the case has sample weights, and {self.name} no `sample_weight`")
        defaults, params, errors = reference_defaults(), dict(params), []
        forms = list(self._forms_of(np.asarray(y), classes))
        while forms:
            arguments = copy.deepcopy((X, forms[0], params, weights))
            try:
                with users_code(f"the port {self.name}"), silence(), torch_threads(), around():
                    model = self._fit(*arguments)
            except PortError as error:
                wanted = error.__cause__.args if isinstance(error.__cause__, KeyError) else ()
                if missing := [key for key in defaults.keys() - params if (key,) == wanted]:
                    params[missing[0]] = defaults[missing[0]]
                else:
                    errors.append(error)
                    forms.pop(0)
            else:
                if not callable(model) and not any(
                    hasattr(model, method) for method in ("predict", "predict_proba")
                ):
                    raise PortError(
                        f"the port {self.name} returned {type(model).__name__}; it must return "
                        "the trained torch.nn.Module, or an object with predict"
                    )
                return model
        raise errors[0]

    def _forms_of(self, y: np.ndarray, classes: bool) -> Iterator[np.ndarray]:
        if classes:
            yield y.astype(np.int64) if y.ndim == 2 else np.unique(y, return_inverse=True)[1]
            return
        # An estimator's `fit` is written for a flat `y`. In a function, that would broadcast
        # silently against a network's (rows, 1).
        if y.size == len(y) and isinstance(self.function, type):
            yield y.ravel()
        yield y.reshape(len(y), -1)

    def _fit(self, X: Any, y: np.ndarray, params: dict[str, Any], weights: dict[str, Any]) -> Any:
        if isinstance(self.function, type):
            estimator = self.function(**params)
            estimator.fit(X, y, **weights)
            return estimator
        settings = {**reference_defaults(), **params}
        offered = {word: settings[key] for word, key in _KEYWORDS.items()}
        if y.ndim == 2:
            offered["n_outputs"] = y.shape[1]
        else:
            offered["n_outputs"] = int(y.max()) + 1 if y.max() > 1 else 1
        named = inspect.signature(self.function).parameters
        keywords = {word: value for word, value in offered.items() if word in named}
        return self.function(X, y, params, **keywords, **weights)

    def _takes(self, keyword: str) -> bool:
        is_class = isinstance(self.function, type)
        fit: Any = getattr(self.function, "fit", self.function) if is_class else self.function
        parameters = inspect.signature(fit).parameters.values()
        return any(each.name == keyword or each.kind is each.VAR_KEYWORD for each in parameters)


@functools.cache
def reference_defaults() -> Mapping[str, Any]:
    """`MLPRegressor`'s parameters at their defaults."""
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor().get_params()
