"""A fitted model's predictions for an encoded table of any length, in little memory."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mlp_parity.common.compiled.availability import compiler_fault
from mlp_parity.common.threads import for_each_in_threads
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.realmlp.model.ensemble import Ensemble
from mlp_parity.realmlp.model.network import RealMLPNetwork

# Beside a chunk's arithmetic, its calls hold the GIL for long enough to queue any more threads.
_MOST_THREADS = 8


def predict_table(model: Ensemble, table: np.ndarray, chunk_rows: int) -> np.ndarray:
    """What `model(table)` gives. In the kernels, no row's result depends on its neighbours."""
    members = [(member, _forward_pass(member.network, len(table))) for member in model.members]
    predictions = np.empty((len(table), members[0][0].head.n_outputs))

    def fill(start: int) -> None:
        rows = slice(start, start + chunk_rows)
        with torch_threads(), torch.inference_mode():
            chunk = torch.tensor(table[rows])
            each = (member.head(forward(*member.features(chunk))) for member, forward in members)
            predictions[rows] = model.combine(each).numpy()

    for_each_in_threads(fill, range(0, len(table), chunk_rows), _MOST_THREADS)
    return predictions


def _forward_pass(network: RealMLPNetwork, n_rows: int) -> Callable[[Tensor, Tensor], Tensor]:
    if compiler_fault(_compiled_trial):
        return network
    from mlp_parity.realmlp.compiled.inference import CompiledNetwork

    return CompiledNetwork(network, n_rows)


def _compiled_trial() -> None:
    from mlp_parity.realmlp.compiled.inference import trial

    trial()
