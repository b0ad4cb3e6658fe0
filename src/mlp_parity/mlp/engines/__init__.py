"""The engines, and which of them serves a request. Each loads only when it is chosen."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from mlp_parity.common.compiled.availability import compiler_fault
from mlp_parity.mlp.engines.base import Engine
from mlp_parity.mlp.job import Extras, Table, TwinJob
from mlp_parity.mlp.rules.architecture import Architecture
from mlp_parity.mlp.rules.optimizer import Moments, Solver

if TYPE_CHECKING:
    from mlp_parity.mlp.engines.compiled import CompiledEngine

# Fastest first.
ENGINES = ("compiled", "torch", "lightning")


class UnsupportedRequestError(ValueError):
    """The engine that was asked for cannot honour a setting."""


def choose_engine(engine: str, solver: str, extras: Extras, dtype: DTypeLike) -> str:
    """Return the name of the engine to use; "auto" is the fastest that honours every setting."""
    refusals = {name: _refusal(name, solver, extras) for name in ENGINES}
    wants_compiled = engine in ("auto", "compiled") and refusals["compiled"] is None
    if wants_compiled and (fault := compiler_fault(_compiled_trial, np.dtype(dtype))):
        refusals["compiled"] = f"Numba as it is here ({fault})"
    able = [name for name in ENGINES if refusals[name] is None]
    if engine in able:
        return engine
    if not able:
        reasons = "; ".join(f"{name!r} lacks {reason}" for name, reason in refusals.items())
        raise UnsupportedRequestError(f"No engine serves these settings together: {reasons}.")
    if engine == "auto":
        return able[0]
    raise UnsupportedRequestError(
        f"engine={engine!r} does not support {refusals[engine]}. Use engine={able[0]!r}."
    )


def _refusal(engine: str, solver: str, extras: Extras) -> str | None:
    refused = {
        "dropout with solver='lbfgs'": extras.dropout > 0 and solver == "lbfgs",
        "solver='lbfgs'": solver == "lbfgs" and engine == "lightning",
        "trainer_params": bool(extras.trainer_params) and engine != "lightning",
        "dropout": extras.dropout > 0 and engine == "compiled",
        "a custom loss": extras.custom_loss is not None and engine == "compiled",
        f"device={extras.device!r}": str(extras.device) != "cpu" and engine == "compiled",
    }
    return next((setting for setting, applies in refused.items() if applies), None)


def build_engine(name: str, job: TwinJob) -> Engine:
    """Build an engine for the plain loop. Lightning has a loop of its own."""
    if name == "compiled":
        from mlp_parity.mlp.engines.compiled import CompiledEngine

        return CompiledEngine(job)

    from mlp_parity.mlp.engines.autograd import TorchEngine

    return TorchEngine(job)


def compiled_engine_works(dtype: np.dtype) -> bool:
    return not compiler_fault(_compiled_trial, dtype)


def idle_compiled_engine(network: Architecture, weights: np.ndarray) -> "CompiledEngine":
    """An engine with no rows to train on, for its forward pass."""
    from mlp_parity.mlp.engines.compiled import CompiledEngine

    X, y = (np.empty((0, network.units[end]), weights.dtype) for end in (0, -1))
    unused = Moments(weights, weights)
    return CompiledEngine(TwinJob(network, Table(X, y), 0.0, weights, Solver(), unused))


def _compiled_trial(dtype: np.dtype) -> None:
    engine = idle_compiled_engine(Architecture((1, 1), "identity"), np.zeros(2, dtype))
    engine.raw_outputs(np.zeros((1, 1), dtype))
