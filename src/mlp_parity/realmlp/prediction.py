"""A fitted model's predictions for an encoded table of any length, in little memory."""

import functools
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from mlp_parity.common.compiled.availability import compiler_fault
from mlp_parity.common.threads import for_each_in_threads
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.realmlp.model.ensemble import Ensemble, ScaledNetwork
from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.model.network import RealMLPNetwork

# Beside a chunk's arithmetic, its calls hold the GIL for long enough to queue any more threads.
_MOST_THREADS = 8

Forward = Callable[[Tensor, Tensor], Tensor]
# For each member, the first whose scaler equals its own, and its forward pass.
_PLANS: WeakKeyDictionary[Ensemble, list[tuple[int, Forward]]] = WeakKeyDictionary()


def predict_table(model: Ensemble, table: np.ndarray, chunk_rows: int) -> np.ndarray:
    """What `model(table)` gives. In the kernels, no row's result depends on its neighbours."""
    members = list(model.members)
    if model not in _PLANS:
        _PLANS[model] = _plan(members)
    plan, predictions = _PLANS[model], np.empty((len(table), members[0].head.n_outputs))

    def fill(start: int) -> None:
        rows = slice(start, start + chunk_rows)
        with torch_threads(), torch.inference_mode():
            chunk = torch.tensor(table[rows])

            @functools.cache
            def inputs(owner: int) -> tuple[Tensor, Tensor]:
                scaled, codes = members[owner].features(chunk)
                return scaled.float().contiguous(), codes

            each = (
                member.head(forward(*member.own_view(*inputs(owner))))
                for member, (owner, forward) in zip(members, plan, strict=True)
            )
            predictions[rows] = model.combine(each).numpy()

    for_each_in_threads(fill, range(0, len(table), chunk_rows), _MOST_THREADS)
    return predictions


def _plan(members: list[ScaledNetwork]) -> list[tuple[int, Forward]]:
    owners: dict[tuple, int] = {}
    plan = []
    for position, member in enumerate(members):
        fitted = (each.numpy().tobytes() for each in member.features.buffers())
        owner = owners.setdefault((*TableScaler.settings(member.recipe), *fitted), position)
        plan.append((owner, _forward_pass(member.network)))
    return plan


def _forward_pass(network: RealMLPNetwork) -> Forward:
    if compiler_fault(_compiled_trial):
        return network
    from mlp_parity.realmlp.compiled.inference import CompiledNetwork

    return CompiledNetwork(network)


def _compiled_trial() -> None:
    from mlp_parity.realmlp.compiled.inference import trial

    trial()
