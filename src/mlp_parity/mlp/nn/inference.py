"""Predictions from any torch module."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_array
from torch import nn

from mlp_parity.common.frames import names_as_text
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.mlp.nn.tensors import as_array, as_tensor

_ROWS_PER_BLOCK = 8192


def predict(lit_model: nn.Module, X: Any) -> np.ndarray:
    """Run any torch module on a table, in eval mode and without gradients.

    Parameters
    ----------
    lit_model : torch.nn.Module
        It keeps its mode. If it has `feature_names_in_`, as a module trained on a frame does, a
        frame with other columns, or with them in another order, is refused.
    X : array-like, frame, tensor or sparse matrix of shape (rows, n_inputs)
        It goes to the module's device and dtype in blocks.

    Returns
    -------
    ndarray of shape (rows, n_outputs)
        Two-dimensional even for one output.

    Examples
    --------
    >>> from mlp_parity import ResidualMLP, predict
    >>> predict(ResidualMLP(2, 1, (4,), random_state=0), [[0.0, 1.0], [2.0, 3.0]]).shape
    (2, 1)
    """
    check_column_names(lit_model, names_as_text(X))
    if isinstance(X, torch.Tensor):
        X = as_array(X)
    X = check_array(
        X, accept_sparse="csr", dtype=(np.float64, np.float32), ensure_min_samples=0, input_name="X"
    )
    return forward_in_blocks(lit_model, X)


def check_column_names(module: nn.Module, names: list[str] | None) -> None:
    trained_on = getattr(module, "feature_names_in_", None)
    if trained_on is None or names is None or names == (trained_on := list(trained_on)):
        return
    # Columns that were only numbered can show another order, and nothing else.
    if set(names) == set(trained_on) or not all(map(str.isdigit, trained_on)):
        raise ValueError(f"X has columns {names}; the model was trained on {trained_on}.")


@contextmanager
def in_eval_mode(module: nn.Module) -> Iterator[None]:
    """Without gradients, too. Each submodule gets its own mode back."""
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for each, training in modes.items():
            each.training = training


def forward_in_blocks(module: nn.Module, X: Any) -> np.ndarray:
    tensors = chain(module.parameters(), module.buffers())
    # A float32 constant beside float64 weights must not cost the input its precision.
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    like = max(floats, key=torch.Tensor.element_size, default=None)
    n_weights = sum(tensor.numel() for tensor in floats)
    blocks = []
    with in_eval_mode(module):
        for start in range(0, max(X.shape[0], 1), _ROWS_PER_BLOCK):
            block = as_tensor(X[start : start + _ROWS_PER_BLOCK])
            with torch_threads(len(block) * n_weights):
                blocks.append(as_array(module(block if like is None else block.to(like))))
    outputs = np.concatenate(blocks)
    return outputs[:, None] if outputs.ndim == 1 else outputs
