"""Runs pytabkit, and nothing of ours."""

import signal
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.families.realmlp.tracer import (
    RealMLPTracer,
    Tensors,
    table_of,
    uses_reference_masks,
)
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.differences import differences_between
from mlp_parity.harness.goldens.traces import Recording, Trace

_RENAMED = {
    "epochs": "n_epochs",
    "batch_size_predict": "predict_batch_size",
    "validation_fraction": "val_fraction",
}
_PERIODIC = {"weight_1": "frequency", "bias_1": "phase", "weight_2": "weight", "bias_2": "bias"}
# A fit is exact only if the reference stays this many times closer to itself than the tolerance.
_MARGIN = 10


def record(case: Case) -> Recording:
    """Run the reference, and again with its numbers moved by one ulp to see if it is stable."""
    trace = replay(case, 0)
    if not all(np.isfinite(array).all() for array in trace.values()):
        raise ValueError("its fit diverges. Lower lr.")
    versions = {package: version(package) for package in ("pytabkit", "torch", "numpy")}
    if RealMLPTracer(case).is_exact:
        nudged, strict = _run(case, nudge=True), case.tolerances.exact / _MARGIN
        if all(each.holds for each in differences_between(trace, nudged, strict)):
            return Recording(trace, None, versions)
    start = {name: a for name, a in trace.items() if not name.startswith(("gradient", "step"))}
    return Recording(start, 0, versions)


def replay(case: Case, horizon: int) -> Trace:
    """A RealMLP golden is exact to its end or at its start alone, so `horizon` is always 0."""
    return _run(case, nudge=False)


def _run(case: Case, nudge: bool) -> Trace:
    if find_spec("pytabkit") is None:
        raise CannotRunError("RealMLP's reference, pytabkit, is not installed")
    if "sample_weight" in case.data:
        raise CannotRunError("pytabkit takes no sample weights")
    X, y = table_of(case.data["X_train"]), case.data["y_train"].copy()
    if nudge:
        numbers = X.select_dtypes("floating").astype(np.float32)
        X[numbers.columns] = numbers.where(numbers % 1 == 0, np.nextafter(numbers, np.inf))
    watch = _Watch(case)
    with _contained():
        estimator = _reference(case)
        with watch.installed():
            estimator.fit(X, y)
        n_epochs = estimator.get_config()["n_epochs"]
        [best_epoch] = estimator.fit_params_["stop_epoch"].values()
        return watch.tracer.trace(
            estimator,
            np.reshape(watch.losses, (n_epochs, -1)).mean(axis=1),
            watch.errors,
            best_epoch if watch.errors else n_epochs,
            _named(estimator.alg_interface_.model.model.parameters()),
        )


def _reference(case: Case) -> Any:
    import pytabkit

    kind = "Classifier" if case.is_classification else "Regressor"
    reference = getattr(pytabkit, f"RealMLP_TD_{kind}")
    params = {_RENAMED.get(name, name): value for name, value in case.values.items()}
    if "betas" in params:
        params["mom"], params["sq_mom"] = params.pop("betas")
    # pytabkit ignores these two unless its layers are declared "rectangular".
    params["hidden_sizes"] = [params.pop("hidden_width", 256)] * params.pop("n_hidden_layers", 3)
    refuse_unknown(params, reference().get_params(), "pytabkit parameter")
    return reference(**params | {"device": "cpu", "n_threads": 1})


class _Watch:
    """Wraps four of pytabkit's methods, none of which changes a number."""

    def __init__(self, case: Case) -> None:
        self.tracer, self.keeps_masks = RealMLPTracer(case), uses_reference_masks(case)
        self.losses: list[float] = []
        self.errors: list[float] = []

    @contextmanager
    def installed(self) -> Iterator[None]:
        from pytabkit.models.nn_models.nn import DropoutLayer
        from pytabkit.models.optim.optimizers import OptimizerBase
        from pytabkit.models.training.lightning_modules import TabNNModule
        from pytabkit.models.training.metrics import Metrics

        with ExitStack() as stack:
            for owner, name, wrapper in (
                (TabNNModule, "training_step", self._step),
                (OptimizerBase, "_opt_step_with_loss", self._update),
                (DropoutLayer, "forward_cont", self._dropout),
                (Metrics, "apply", self._score),
            ):
                stack.enter_context(
                    patch.object(owner, name, _around(getattr(owner, name), wrapper))
                )
            yield

    def _step(self, original: Callable, module: Any, *arguments: Any) -> Any:
        self.parameters = list(module.model.parameters())
        self.tracer.before_step(lambda: _named(self.parameters))
        loss = original(module, *arguments)
        self.losses.append(loss.item())
        return loss

    def _update(self, original: Callable, *arguments: Any) -> Any:
        self.tracer.on_gradient(lambda: _named(self.parameters, gradients=True))
        return original(*arguments)

    def _dropout(self, original: Callable, layer: Any, x: torch.Tensor) -> torch.Tensor:
        if not (self.keeps_masks and layer.training and layer.hyper_getter()):
            return original(layer, x)
        scaled_mask = original(layer, torch.ones_like(x))
        self.tracer.on_mask(scaled_mask.numpy() > 0)
        return x * scaled_mask

    def _score(self, original: Callable, *arguments: Any) -> Any:
        score = original(*arguments)
        if not score.requires_grad:  # The training loss comes through here too.
            self.errors.append(score.item())
        return score


def _around(original: Callable, wrapper: Callable) -> Callable:
    return lambda *arguments: wrapper(original, *arguments)


def _named(parameters: Iterable[Any], gradients: bool = False) -> Tensors:
    """Give pytabkit's tensors our names. Its category tables become one, as ours are."""
    parts: dict[str, list[np.ndarray]] = {}
    layers: dict[str, int] = {}
    for parameter in parameters:
        place, _, role = str(parameter.context.scope).rpartition("/")
        if place == "/plr":
            name = f"periodic.{_PERIODIC[role]}"
        elif role in ("emb", "scale"):
            name = "categories.weight" if role == "emb" else "front_scale"
        else:
            name = f"blocks.{layers.setdefault(place, len(layers))}.{role.replace('act', 'blend')}"
        tensor = parameter.grad if gradients else parameter
        parts.setdefault(name, []).append(tensor.detach().numpy().ravel())
    last = f"blocks.{len(layers) - 1}."
    return {name.replace(last, "output."): np.concatenate(part) for name, part in parts.items()}


@contextmanager
def _contained() -> Iterator[None]:
    """Keep pytabkit's seeding and warnings in, and never let an interruption pass for a success."""
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise SystemExit(stop.code or 128 + signal.SIGTERM) from None
