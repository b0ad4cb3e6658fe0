"""What a trained object shows of itself: its named parameters, and its curves."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch

from mlp_parity.harness.goldens.traces import LOSS_CURVE, Trace

_CURVE = re.compile(r"curve|history|loss|scores", re.IGNORECASE)
_CLOCK = re.compile(r"time|seconds|duration|elapsed", re.IGNORECASE)
_LOSS = re.compile(r"(^|\.)(train(ing)?_)?loss(es|_curve|_history)?_?$")
_DEEPEST = 16


def parameters_of(model: Any, n_rows: int) -> dict[str, Any]:
    """Every tensor and array of floats, but for those that only repeat the training rows.

    A lone number counts if its name ends in `_`, as scikit-learn marks what a fit has learnt.
    """
    found = {}
    for name, value in _leaves(model):
        if isinstance(value, torch.nn.Parameter):
            found[name] = value
        elif not (_is_curve(name, value) or _CLOCK.search(name)):
            array = to_array(value)
            is_learnt = isinstance(value, np.ndarray | torch.Tensor) or name.endswith("_")
            if (
                is_learnt
                and array.size
                and array.dtype.kind == "f"
                and array.shape[:1] != (n_rows,)
            ):
                found[name] = value
    return found


def curves_of(model: Any) -> Trace:
    """The first that is named like a training loss becomes `curve/loss`, wherever it is kept."""
    curves: Trace = {}
    for name, value in _leaves(model):
        if _is_curve(name, value) and not _CLOCK.search(name):
            is_first_loss = _LOSS.search(name) and LOSS_CURVE not in curves
            curves[LOSS_CURVE if is_first_loss else f"curve/{name}"] = to_array(value).astype(float)
    return curves


def to_array(value: Any) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        tensor = value.detach().cpu().to_dense()
        is_half = tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_half else tensor).numpy().copy()
    return np.array([*map(to_array, value)] if isinstance(value, list | tuple) else value)


def _is_curve(name: str, value: Any) -> bool:
    is_series = isinstance(value, list | tuple) or (type(value) is np.ndarray and value.ndim == 1)
    return is_series and len(value) > 0 and bool(_CURVE.search(name))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) or (isinstance(value, torch.Tensor) and value.ndim == 0)


def _leaves(model: Any) -> Iterator[tuple[str, Any]]:
    """Numbers, lists of numbers, arrays and tensors, under dotted names as in a `state_dict`."""
    seen = set()

    def walk(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        is_series = isinstance(value, list | tuple) and all(map(_is_number, value))
        is_array = isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
        if is_series or is_array or isinstance(value, Real | torch.Tensor):
            yield re.sub(r"[\s/\\]+", "_", ".".join(path)), value
        elif id(value) not in seen and len(path) < _DEEPEST:
            seen.add(id(value))
            for name, part in _parts(value, is_root=not path):
                yield from walk(part, (*path, str(name)))

    return walk(model, ())


def _parts(value: Any, is_root: bool) -> list[tuple[Any, Any]]:
    """Loggers, trainers and other tools that a model may keep are not looked into."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    parts: list[tuple[Any, Any]] = []
    if isinstance(value, torch.nn.Module):
        parts += value.named_parameters(recurse=False)
        parts += value.named_buffers(recurse=False)
        parts += value.named_children()
    is_model = any(hasattr(type(value), method) for method in ("predict", "transform", "forward"))
    if is_root or is_model or is_dataclass(value):
        parts += [each for each in getattr(value, "__dict__", {}).items() if each[0][:1] != "_"]
    return parts
