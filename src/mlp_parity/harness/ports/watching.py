"""Watching a port's matrix products, and handing on each pass of rows through its network.

Everything is taken by value from torch's function calls. So it does not matter whether the port
has modules, an optimiser or even autograd, nor what it calls its parameters.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode, _get_current_function_mode

from mlp_parity.harness.ports.reading import as_array

_PRODUCTS = {"linear", "matmul", "__matmul__", "mm", "addmm", "einsum"}
_SUMS = {"add", "add_", "__add__", "__radd__", "__iadd__"}
_WATCHED = frozenset({*_PRODUCTS, *_SUMS, "randperm"})
_PERMUTATIONS_KEPT = 16
TENSOR_FLOAT_BITS = 19


@dataclass
class SeenLayer:
    """One linear layer in one pass. `delta` is the gradient that came back to its output."""

    input: np.ndarray
    weights: np.ndarray
    bias: np.ndarray | None
    output: np.ndarray
    delta: np.ndarray | None = None


@dataclass
class Pass:
    """Some rows going through a network. `home` is where its first weights are stored.

    The gradient may arrive after the pass was handed on. `by_hand` means without autograd.
    """

    home: torch.UntypedStorage
    bits: int
    layers: list[SeenLayer] = field(default_factory=list)
    trained: bool = False
    by_hand: bool = False

    @functools.cached_property
    def units(self) -> tuple[int, ...]:
        return (len(self.layers[0].weights), *(layer.weights.shape[1] for layer in self.layers))

    @property
    def n_bytes(self) -> int:
        return sum(a.input.nbytes + a.weights.nbytes + a.output.nbytes for a in self.layers)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Every matrix and then every bias, in float64."""
        biases = [0 * each.weights[0] if each.bias is None else each.bias for each in self.layers]
        return np.concatenate(
            [*(layer.weights for layer in self.layers), *biases], axis=None, dtype=np.float64
        )

    def has_weights_of(self, other: "Pass") -> bool:
        # Nearly every step moves the last layer, and a few of its bytes are quick to compare.
        mine, theirs = (each.layers[-1].weights[:8].tobytes() for each in (self, other))
        return mine == theirs and np.array_equal(self.weights, other.weights)


class Watcher(TorchFunctionMode):
    """While active, calls `on_pass` for each pass of rows with `n_inputs` columns.

    `depth` is the number of layers to expect. Gradients are taken at the last layer, and at the
    others too while `every_gradient` is set.
    """

    def __init__(self, n_inputs: int, depth: int, on_pass: Callable[[Pass], object]) -> None:
        super().__init__()
        self.n_inputs, self.depth, self.on_pass = n_inputs, depth, on_pass
        self.every_gradient = True
        self.permutations: list[np.ndarray] = []
        self._open: Pass | None = None
        self._starts_frozen = False
        self._bits = functools.cache(_bits_of_products)
        self._awaiting_bias: torch.Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs) if kwargs else func(*args)
        if (name := getattr(func, "__name__", "")) not in _WATCHED:
            return result
        if name in _SUMS:
            if self._awaiting_bias is not None:
                self._sum(args, result)
        elif name == "randperm":
            if len(self.permutations) < _PERMUTATIONS_KEPT:
                self.permutations.append(as_array(result))
        elif operands := _operands(name, [*args, *(kwargs or {}).values()], result):
            self._product(*operands, result)
        return result

    def __enter__(self) -> "Watcher":
        self._away_in: threading.Thread | None = None
        self._hooks = (
            register_optimizer_step_pre_hook(self._look_away),
            register_optimizer_step_post_hook(self._look_back),
        )
        return super().__enter__()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        for hook in self._hooks:
            hook.remove()
        if not self._away_in:
            super().__exit__(kind, error, traceback)
        if kind is None:
            self._close()

    def _look_away(self, optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
        """Most of a step's calls are inside torch's own optimisers, which run no network."""
        is_plain = type(optimizer).__module__.startswith("torch.") and len(args) + len(kwargs) == 1
        if is_plain and _get_current_function_mode() is self:
            super().__exit__(None, None, None)
            self._away_in = threading.current_thread()

    def _look_back(self, *_: object) -> None:
        if self._away_in is threading.current_thread():
            super().__enter__()
            self._away_in = None

    def _close(self) -> None:
        finished, self._open, self._awaiting_bias = self._open, None, None
        if finished is not None:
            self.on_pass(finished)

    def _product(
        self, left: torch.Tensor, right: torch.Tensor, bias: Any, result: torch.Tensor
    ) -> None:
        if self._is_backward(left, right):
            return
        if not self._continues(left, right):
            if left.shape[1] != self.n_inputs:
                return
            self._close()
            self._open = Pass(right.untyped_storage(), self._bits(result.dtype, result.device))
            self._starts_frozen = not right.requires_grad
        current = self._open
        assert current is not None
        seen_bias = None if bias is None else as_array(bias).ravel()
        layer = SeenLayer(as_array(left), as_array(right), seen_bias, as_array(result))
        current.layers.append(layer)
        self._awaiting_bias = result if bias is None else None
        if result.requires_grad and (self.every_gradient or len(current.layers) >= self.depth):
            result.register_hook(functools.partial(_take_gradient, current, layer))

    def _continues(self, left: torch.Tensor, right: torch.Tensor) -> bool:
        current = self._open
        if current is None or current.trained or left.shape != current.layers[-1].output.shape:
            return False
        if left.shape[1] != self.n_inputs:
            return True
        if self._starts_frozen and right.requires_grad:
            # What came before was a scaler or a projection, and not a layer.
            self._open = None
            return False
        is_first_layer = right.untyped_storage().data_ptr() == current.home.data_ptr()
        same_weights = is_first_layer and np.array_equal(as_array(right), current.layers[0].weights)
        return not same_weights and (left.requires_grad or len(current.layers) < self.depth)

    def _is_backward(self, left: torch.Tensor, right: torch.Tensor) -> bool:
        """Backpropagation by hand multiplies a layer's input or weights from the other side."""
        current = self._open
        if current is None or (current.trained and not current.by_hand):
            return False
        if left.requires_grad and right.requires_grad and torch.is_grad_enabled():
            return False
        for layer in reversed(current.layers):
            for own, operand, delta in (
                (layer.input.T, left, right),
                (layer.input, right, left.T),
                (layer.weights.T, right, left),
            ):
                fits = own.shape == operand.shape and delta.shape == layer.output.shape
                if fits and np.array_equal(own, as_array(operand, copy=False)):
                    if not current.trained:
                        layer.delta = as_array(delta)
                        current.trained = current.by_hand = True
                    return True
        return False

    def _sum(self, args: Any, result: torch.Tensor) -> None:
        assert self._open is not None
        layer = self._open.layers[-1]
        others = [arg for arg in args[:2] if arg is not self._awaiting_bias]
        width = layer.weights.shape[1]
        if len(others) == 1 and torch.is_tensor(others[0]) and others[0].numel() == width:
            layer.bias, layer.output = as_array(others[0]).ravel(), as_array(result)
            self._awaiting_bias = None


def _bits_of_products(dtype: torch.dtype, device: torch.device) -> int:
    """Several of torch's settings let a float32 product round its operands, so it is tried."""
    if dtype is torch.float32:
        fine = torch.full((128, 128), 1 + 2**-14, dtype=dtype, device=device)
        if not (fine @ torch.eye(128, dtype=dtype, device=device)).equal(fine):
            return TENSOR_FLOAT_BITS
    return 8 * dtype.itemsize


def _take_gradient(seen: Pass, layer: SeenLayer, delta: torch.Tensor) -> None:
    layer.delta = as_array(delta) if layer.delta is None else layer.delta + as_array(delta)
    seen.trained = True


def _operands(name: str, args: list[Any], result: Any) -> tuple[Any, Any, Any] | None:
    """A call's (left, right, bias), if it computes left @ right + bias on dense matrices."""
    tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
    if name == "addmm":
        tensors = tensors[1:] + tensors[:1]
    if len(tensors) < 2 or any(t.ndim != 2 or t.is_sparse for t in (*tensors[:2], result)):
        return None
    left, right, *rest = tensors
    if name == "linear" or (name == "einsum" and _sums_over_both_last_axes(args[0])):
        right = right.T
    if result.shape != (left.shape[0], right.shape[1]) or left.shape[1] != right.shape[0]:
        return None
    return left, right, rest[0] if rest and rest[0].numel() == right.shape[1] else None


def _sums_over_both_last_axes(equation: object) -> bool:
    """As "bi,oi->bo" does."""
    left, _, right = str(equation).replace(" ", "").partition("->")[0].partition(",")
    return left[-1:] == right[-1:]
