"""Running a user's function on a case, in the same way as the reference and as a port."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.families.function.contents import curves_of, parameters_of, to_array
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import as_floats
from mlp_parity.harness.goldens.traces import LOSS_CURVE, N_ITER, PREDICTIONS, Trace, stage_of
from mlp_parity.harness.ports import Port, port_outputs

_LENGTHS = ("max_iter", "max_epochs", "epochs", "n_epochs", "num_epochs")
Snapshots = dict[int, dict[torch.Tensor, np.ndarray]]


def traced(case: Case, function: Port, horizon: int) -> Trace:
    """With a horizon, a second fit of that many epochs shows the model there, if params can ask."""
    trace = _fit(case, function)
    return trace | at_horizon(case, function, horizon) if horizon else trace


def length_of(case: Case) -> tuple[str, int] | None:
    """The parameter that sets the number of epochs, and its value."""
    return next(((n, v) for n in _LENGTHS if type(v := case.values.get(n)) is int), None)


def at_horizon(case: Case, function: Port, horizon: int) -> Trace:
    if not (length := length_of(case)):
        return {}
    short = _fit(case.with_params(**{length[0]: horizon}), function)
    return {
        f"horizon/{name.partition('/')[2]}": array
        for name, array in short.items()
        if stage_of(name) == "end" and name != N_ITER
    }


def held_out_predictions(model: Any, case: Case) -> np.ndarray:
    X = as_floats(case.data["X_test"])
    return port_outputs(model, X, case.is_classification, case.data["y_train"])


def _fit(case: Case, function: Port) -> Trace:
    refuse_unknown(case.fit, ["seed"], "fit option")
    X, y = as_floats(case.data["X_train"]), case.data["y_train"]
    weights = case.data.get("sample_weight")
    seed = case.fit.get("seed", case.values.get("random_state"))
    with _seeded(seed if type(seed) is int else 0):
        with _snapshots() as snapshots:
            model = function.train(
                X, y, case.values, classes=case.is_classification, sample_weight=weights
            )
        predictions = held_out_predictions(model, case)
    parameters, trace = parameters_of(model, len(y)), {}
    for step, weights in snapshots.items():
        for name, tensor in parameters.items():
            if isinstance(tensor, torch.Tensor) and tensor in weights:
                trace[f"step_{step}/{name}"] = weights[tensor]
    trace |= curves_of(model)
    if LOSS_CURVE in trace:
        trace[N_ITER] = np.array(len(trace[LOSS_CURVE]), np.int64)
    ends = {f"end/{name}": to_array(value) for name, value in parameters.items()}
    return trace | ends | {PREDICTIONS: predictions}


@contextmanager
def _snapshots() -> Iterator[Snapshots]:
    """The weights after steps 1, 2, 4, 8… of any torch optimiser, which costs little memory."""
    kept: Snapshots = {}
    step = 0

    def keep(optimizer: torch.optim.Optimizer, *_: object) -> None:
        nonlocal step
        step += 1
        if step.bit_count() == 1:
            groups = optimizer.param_groups
            kept[step] = {each: to_array(each) for group in groups for each in group["params"]}

    with register_optimizer_step_post_hook(keep):
        yield kept


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A notebook seeds the global generators in a cell that its function does not hold."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        try:
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
            torch.manual_seed(seed)
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002
