"""Load, run and read a user's port: `train(X, y, params)`, which returns a `torch.nn.Module`."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import inspect
import io
import itertools
import logging
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlp_parity.harness.errors import HarnessError

if TYPE_CHECKING:
    import torch

Layers = list[tuple[np.ndarray, np.ndarray]]

_KEYWORDS = {
    "max_epochs": "max_iter",
    "patience": "n_iter_no_change",
    "val_frac": "validation_fraction",
}
_MOST_LAYERS_TO_REORDER = 6


class PortError(HarnessError):
    """The user's code failed. The message holds its traceback, and `__cause__` its exception."""


@dataclass(frozen=True)
class Port:
    """A training function, and the name that messages call it by."""

    function: Callable[..., Any]
    name: str

    def train(self, X: np.ndarray, y: np.ndarray, params: Mapping[str, Any]) -> torch.nn.Module:
        """Run the port quietly on copies of the data, and return its trained module.

        `y` arrives as (rows, outputs) even for one output, because a flat `y` broadcasts silently
        against a network's (rows, 1). `params` arrives as given, so the port's own defaults are
        tested too; if it fails for want of a key, it is run again with scikit-learn's default.
        """
        import torch

        defaults = reference_defaults()
        targets = np.reshape(y, (len(y), -1))
        offered = {word: params.get(key, defaults[key]) for word, key in _KEYWORDS.items()}
        offered["n_outputs"] = targets.shape[1]
        named = inspect.signature(self.function).parameters
        keywords = {word: value for word, value in offered.items() if word in named}
        try:
            with _users_code(f"the port {self.name}"), _silence():
                module = self.function(
                    np.array(X), np.array(targets), copy.deepcopy(dict(params)), **keywords
                )
        except PortError as error:
            wanted = error.__cause__.args if isinstance(error.__cause__, KeyError) else ()
            missing = {key: defaults[key] for key in defaults.keys() - params if (key,) == wanted}
            if not missing:
                raise
        else:
            if not isinstance(module, torch.nn.Module):
                raise PortError(
                    f"the port {self.name} returned {type(module).__name__}; "
                    "it must return the trained torch.nn.Module"
                )
            return module
        return self.train(X, y, {**params, **missing})


def load_port(spec: str) -> Port:
    """Import `module:function` from the current folder or the environment."""
    module_name, _, attribute = spec.partition(":")
    words = [*module_name.split("."), *attribute.split(".")]
    if module_name.endswith(".py") or not all(words) or any(c in spec for c in "/\\"):
        raise HarnessError(
            f"a port is named as module:function, such as my_port:train for train() in "
            f"./my_port.py; got {spec!r}"
        )
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        with _users_code(f"importing {module_name}"), contextlib.redirect_stdout(io.StringIO()):
            module = importlib.import_module(module_name)
    except PortError as error:
        cause = error.__cause__
        if isinstance(cause, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{cause.name}."
        ):
            raise HarnessError(
                f"there is no module {module_name!r} in {folder} or in the environment"
            ) from None
        raise
    try:
        function: Any = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise HarnessError(f"the module {module_name!r} has no {attribute!r}") from None
    if not callable(function):
        raise HarnessError(f"{spec} is a {type(function).__name__}, not a function")
    return Port(function, spec)


@functools.cache
def reference_defaults() -> Mapping[str, Any]:
    """`MLPRegressor`'s parameters at their defaults."""
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor().get_params()


def port_predictions(module: torch.nn.Module, X: np.ndarray) -> np.ndarray:
    """The module's output in eval mode, as (rows, outputs) in its own precision."""
    import torch

    like = next(itertools.chain(module.parameters(), module.buffers()), torch.tensor(X[:0]))
    was_training = module.training
    with _users_code("the port's trained module"), _silence(), torch.no_grad():
        try:
            output = module.eval()(torch.tensor(X, dtype=like.dtype, device=like.device))
        finally:
            module.train(was_training)
        return as_array(output).reshape(len(X), -1)


def linear_layers(module: torch.nn.Module) -> Layers | None:
    """Each layer's (weights as fan_in × fan_out, bias), or None if it is no plain stack of them."""
    if (layers := _chain_layers(list(module.parameters()))) is None:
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


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """A NumPy copy of a tensor; half precision, which NumPy may lack, becomes float32."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.element_size() < 4 else tensor).numpy().copy()


@contextlib.contextmanager
def _users_code(what: str) -> Iterator[None]:
    """Turn any way out of the user's code but a plain return into an error."""
    with _signals_not_swallowed(what):
        try:
            yield
        except SystemExit as error:
            raise PortError(f"{what} exited ({error!r}) before it finished") from error
        except Exception as error:
            report = traceback.TracebackException.from_exception(error)
            ours = (__file__, importlib.__file__, contextlib.__file__)
            report.stack[:] = [
                frame
                for frame in report.stack
                if frame.filename not in ours and not frame.filename.startswith("<frozen")
            ]
            raise PortError(f"{what} failed:\n\n{''.join(report.format()).rstrip()}") from error


@contextlib.contextmanager
def _signals_not_swallowed(what: str) -> Iterator[None]:
    """Deliver Ctrl-C and SIGTERM again afterwards: Lightning turns SIGTERM into exit status 0."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    before = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN)
    }
    try:
        for number in before:
            signal.signal(number, interrupt)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
            raise PortError(f"{what} was interrupted")


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Keep banners, progress bars, warnings and log lines out of our output."""
    level = logging.root.manager.disable
    sink = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="replace")
    with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
        logging.disable(logging.WARNING)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            logging.disable(level)
