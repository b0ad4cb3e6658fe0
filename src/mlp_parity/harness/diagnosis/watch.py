"""Watch a port's matrix products, and keep each pass of the probe's rows through its network.

Everything is taken by value from torch's function calls. So it does not matter whether the port
has modules, an optimiser or even autograd, nor what it calls its parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from mlp_parity.harness.diagnosis.probes import Probe
from mlp_parity.harness.ports.reading import as_array

_PRODUCTS = {"linear", "matmul", "__matmul__", "mm", "addmm", "einsum"}
_SUMS = {"add", "add_", "__add__", "__radd__", "__iadd__"}
# A port that ignores max_iter is stopped once it has also made this many training passes.
_PASSES_ALLOWED = 300


class Overrun(BaseException):
    """Stops a port that trains far past max_iter. No `except Exception` in the port catches it."""


@dataclass
class Layer:
    """One linear layer in one pass. `delta` is the gradient that came back to its output."""

    input: np.ndarray
    weights: np.ndarray
    bias: np.ndarray | None
    delta: np.ndarray | None = None

    @property
    def output(self) -> np.ndarray:
        return self.apply(self.input)

    def apply(self, X: np.ndarray) -> np.ndarray:
        return X @ self.weights + (0 if self.bias is None else self.bias)


@dataclass
class Pass:
    """Some of the probe's rows going through the network."""

    rows: np.ndarray
    dtype: torch.dtype
    layers: list[Layer] = field(default_factory=list)
    trained: bool = False

    @property
    def parameters(self) -> np.ndarray:
        """Every weight and bias, in the order in which scikit-learn draws them."""
        arrays = [array for layer in self.layers for array in (layer.weights, layer.bias)]
        return np.concatenate([array.ravel() for array in arrays if array is not None])

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(layer.weights.shape[1] for layer in self.layers)


class Watcher(TorchFunctionMode):
    """While active, collects the port's `passes` and the `permutations` that it asks torch for."""

    def __init__(self, probe: Probe) -> None:
        super().__init__()
        self.probe = probe
        self.passes: list[Pass] = []
        self.permutations: list[np.ndarray] = []
        self._row_of = {key: row for row, key in enumerate(_row_keys(probe.X))}
        self._open: Pass | None = None
        self._awaiting_bias: tuple[Layer, torch.Tensor] | None = None
        self._training_passes = self._training_rows = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in _PRODUCTS:
            operands = _operands(name, [*args, *(kwargs or {}).values()], result)
            if operands:
                self._product(*operands, result)
        elif name in _SUMS and self._awaiting_bias is not None:
            self._sum(args, *self._awaiting_bias)
        elif name == "randperm":
            self.permutations.append(as_array(result))
        return result

    def _product(
        self, left: torch.Tensor, right: torch.Tensor, bias: Any, result: torch.Tensor
    ) -> None:
        inputs, weights = _values(left), _values(right)
        if (rows := self._rows(inputs)) is not None:
            self._check_overrun()
            self._open = Pass(rows, result.dtype)
        elif not self._continues_pass(inputs):
            # Backpropagation by hand ends by multiplying the batch from the other side.
            if self.passes and any(self._rows(x) is not None for x in (inputs.T, weights)):
                self._mark_trained(self.passes[-1])
            return
        current = self._open
        assert current is not None
        layer = Layer(inputs, weights, None if bias is None else _values(bias).ravel())
        current.layers.append(layer)
        self._awaiting_bias = (layer, result) if bias is None else None
        if result.requires_grad:
            result.register_hook(lambda delta: self._backward(current, layer, delta))
        if weights.shape[1] == self.probe.y.shape[1]:
            self.passes.append(current)
            self._open = None

    def _continues_pass(self, inputs: np.ndarray) -> bool:
        if self._open is None:
            return False
        return inputs.shape == (len(self._open.rows), self._open.widths[-1])

    def _sum(self, args: Any, layer: Layer, product: torch.Tensor) -> None:
        others = [arg for arg in args[:2] if arg is not product]
        width = layer.weights.shape[1]
        if len(others) == 1 and torch.is_tensor(others[0]) and others[0].numel() == width:
            layer.bias = _values(others[0]).ravel()
            self._awaiting_bias = None

    def _backward(self, current: Pass, layer: Layer, delta: torch.Tensor) -> None:
        layer.delta = _values(delta)
        self._mark_trained(current)

    def _mark_trained(self, current: Pass) -> None:
        if not current.trained:
            current.trained = True
            self._training_passes += 1
            self._training_rows += len(current.rows)

    def _check_overrun(self) -> None:
        epochs = self._training_rows / len(self.probe.X)
        if self._training_passes > _PASSES_ALLOWED and epochs > 2 * self.probe["max_iter"]:
            raise Overrun

    def _rows(self, inputs: np.ndarray) -> np.ndarray | None:
        if inputs.shape[1] != self.probe.X.shape[1] or not len(inputs):
            return None
        rows = [self._row_of.get(key, -1) for key in _row_keys(inputs)]
        return None if -1 in rows else np.array(rows)


def _row_keys(X: np.ndarray) -> list[bytes]:
    """Keys that know a row again after a cast to float32."""
    return [row.tobytes() for row in X.astype(np.float32)]


def _values(tensor: torch.Tensor) -> np.ndarray:
    return as_array(tensor).astype(np.float64, copy=False)


def _operands(name: str, args: list[Any], result: torch.Tensor) -> tuple[Any, Any, Any] | None:
    """A call's (left, right, bias), if it computes left @ right + bias on matrices."""
    tensors = [arg for arg in args if torch.is_tensor(arg)]
    if name == "addmm":
        tensors = tensors[1:] + tensors[:1]
    if len(tensors) < 2 or any(tensor.ndim != 2 for tensor in (*tensors[:2], result)):
        return None
    left, right, *rest = tensors
    if name == "linear" or (name == "einsum" and right.shape[0] != left.shape[1]):
        right = right.T
    if result.shape != (left.shape[0], right.shape[1]) or left.shape[1] != right.shape[0]:
        return None
    return left, right, rest[0] if rest and rest[0].numel() == right.shape[1] else None
