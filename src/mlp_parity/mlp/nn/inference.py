"""Predictions from any torch module."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_array
from torch import nn

from mlp_parity.mlp.nn.tensors import as_tensor

_ROWS_PER_BLOCK = 8192


def predict(lit_model: nn.Module, X: Any) -> np.ndarray:
    """Run any module on `X` in eval mode, and return an array of shape (rows, n_outputs).

    `X` goes to the module's device and dtype in blocks, and the module keeps its mode.
    """
    trained_on = getattr(lit_model, "feature_names_in_", None)
    if trained_on is not None and hasattr(X, "columns") and list(X.columns) != trained_on:
        raise ValueError(f"X has columns {list(X.columns)}; the model was trained on {trained_on}.")
    if isinstance(X, torch.Tensor):
        X = X.detach().cpu().numpy()
    X = check_array(
        X, accept_sparse="csr", dtype=(np.float64, np.float32), ensure_min_samples=0, input_name="X"
    )
    return forward_in_blocks(lit_model, X)


@torch.no_grad()
def forward_in_blocks(module: nn.Module, X: Any) -> np.ndarray:
    tensors = chain(module.parameters(), module.buffers())
    # A float32 constant beside float64 weights must not cost the input its precision.
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    like = max(floats, key=torch.Tensor.element_size, default=None)
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        blocks = []
        for start in range(0, max(X.shape[0], 1), _ROWS_PER_BLOCK):
            block = as_tensor(X[start : start + _ROWS_PER_BLOCK])
            blocks.append(module(block if like is None else block.to(like)).cpu().numpy())
    finally:
        for each, training in modes.items():
            each.training = training
    outputs = np.concatenate(blocks)
    return outputs[:, None] if outputs.ndim == 1 else outputs
