"""What a trained model says of itself: its predictions, and its layers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from scipy.special import expit, softmax

from mlp_parity.harness.ports.guards import PortError, silence, users_code

if TYPE_CHECKING:
    import torch

Layers = list[tuple[np.ndarray, np.ndarray]]
_MOST_LAYERS_TO_REORDER = 6
_FAR = 1e3


def port_outputs(model: Any, X: Any, classes: bool, y_train: np.ndarray) -> np.ndarray:
    """What the gate compares: a classifier's probabilities, and otherwise the predictions."""
    if classes:
        return _probabilities(model, X, multilabel=y_train.ndim == 2)
    return port_predictions(model, X)


def port_predictions(model: Any, X: Any) -> np.ndarray:
    """What `predict` gives, or a module in eval mode, as (rows, outputs) in its own precision."""
    return _call(model, "predict", X)


def _probabilities(model: Any, X: Any, multilabel: bool) -> np.ndarray:
    """As `predict_proba` gives them. A module may give logits instead."""
    values = _call(model, "predict_proba", X)
    independent = multilabel or values.shape[1] == 1
    if not hasattr(model, "predict_proba") and _gives_logits(model, X, values, independent):
        values = expit(values) if independent else softmax(values, axis=1)
    return np.hstack([1 - values, values]) if independent and not multilabel else values


def _gives_logits(module: Any, X: Any, values: np.ndarray, independent: bool) -> bool:
    if not independent:
        return not (values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=1e-3))
    if values.min() < 0 or values.max() > 1:
        return True
    # Logits can all lie between 0 and 1 by chance, but they are a layer's output as it stands.
    from mlp_parity.harness.ports.watching import Pass, Watcher

    passes: list[Pass] = []
    with Watcher(X.shape[1], 0, passes.append):
        _call(module, "predict_proba", X)
    if passes:
        return np.array_equal(passes[-1].layers[-1].output, values)
    far = _call(module, "predict_proba", np.vstack([_FAR * X, -_FAR * X]))
    return bool(far.min() < 0 or far.max() > 1)


def _call(model: Any, method: str, X: Any) -> np.ndarray:
    import torch

    is_module = isinstance(model, torch.nn.Module)
    if not is_module and not hasattr(model, method):
        raise PortError(
            f"the port returned {type(model).__name__}; it must return the trained "
            f"torch.nn.Module, or an object with {method}"
        )
    with users_code("the port's trained model"), silence(), torch.no_grad():
        output = _call_module(model, method, X) if is_module else getattr(model, method)(X.copy())
        values = as_array(output) if torch.is_tensor(output) else np.asarray(output)
        return values.reshape(X.shape[0], -1).astype(np.result_type(values, np.float32))


def _call_module(module: torch.nn.Module, method: str, X: Any) -> Any:
    """A module's own `predict` comes first: it may hold a scaler that `forward` lacks."""
    import torch

    def tensor() -> torch.Tensor:
        rows = torch.tensor(X.toarray() if scipy.sparse.issparse(X) else np.asarray(X))
        own = itertools.chain(module.parameters(), module.buffers())
        return rows.to(next(filter(torch.is_floating_point, own), rows))

    was_training = module.training
    module.eval()
    try:
        if not hasattr(module, method):
            return module(tensor())
        try:
            return getattr(module, method)(X.copy())
        except (TypeError, AttributeError):
            return getattr(module, method)(tensor())
    finally:
        module.train(was_training)


def linear_layers(model: Any) -> Layers | None:
    """Each layer's (weights as fan_in × fan_out, bias), or None if it is no plain stack of them."""
    import torch

    if hasattr(model, "coefs_") and hasattr(model, "intercepts_"):
        return list(
            zip(map(np.asarray, model.coefs_), map(np.asarray, model.intercepts_), strict=True)
        )
    if not isinstance(model, torch.nn.Module):
        return None
    if (layers := _chain_layers(list(model.parameters()))) is None:
        return None
    return [(as_array(weights), as_array(bias).ravel()) for weights, bias in layers]


def _chain_layers(
    tensors: Sequence[torch.Tensor],
) -> list[tuple[torch.Tensor, torch.Tensor]] | None:
    """Pair matrices with biases so that each layer feeds the next, as views in the order of use.

    Only shapes are read, so raw parameters in either orientation serve as well as `nn.Linear`.
    """
    matrices = [tensor for tensor in tensors if tensor.ndim == 2]
    biases = [tensor for tensor in tensors if tensor.ndim == 1]
    if not matrices or not len(matrices) == len(biases) == len(tensors) / 2:
        return None
    for oriented in ([matrix.T for matrix in matrices], matrices):
        layers = list(zip(oriented, biases, strict=True))
        if any(weights.shape[1] != len(bias) for weights, bias in layers):
            continue
        few = len(layers) <= _MOST_LAYERS_TO_REORDER
        for order in itertools.permutations(layers) if few else [tuple(layers)]:
            if all(a.shape[1] == b.shape[0] for (a, _), (b, _) in itertools.pairwise(order)):
                return list(order)
    return None


def as_array(tensor: torch.Tensor, copy: bool = True) -> np.ndarray:
    """Half precision, which NumPy may lack, becomes float32."""
    values = (tensor.float() if tensor.element_size() < 4 else tensor).numpy(force=True)
    return values.copy("K") if copy else values
