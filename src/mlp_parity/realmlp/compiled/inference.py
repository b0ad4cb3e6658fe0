"""The forward pass without dropout."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from mlp_parity.common.compiled.jit import kernel, subkernel
from mlp_parity.common.compiled.matrix import Pointer, advance, pointer_to, row
from mlp_parity.common.compiled.memory import aligned
from mlp_parity.common.compiled.rows import Block, share_of
from mlp_parity.common.compiled.team import Team, TeamMember, claim, finish_task, wait_for
from mlp_parity.common.compiled.vector_math import flush_denormals, restore_float_mode
from mlp_parity.realmlp.compiled.embeddings import embed
from mlp_parity.realmlp.compiled.layout import (
    FLOAT,
    NO_PLACES,
    InputAddresses,
    Layout,
    Net,
    Places,
    net_of,
)
from mlp_parity.realmlp.compiled.passes import NO_DRAWING, Dropout, forward
from mlp_parity.realmlp.model.network import RealMLPNetwork

_BLOCK_ROWS = 96
_ALONE = Team(0)


class CompiledNetwork:
    """Called as the network is, whose current weights it reads. Threads may share it."""

    def __init__(self, network: RealMLPNetwork) -> None:
        self._layout = Layout(network, _BLOCK_ROWS)
        self._n_outputs, self._row_work = len(network.output.bias), network.n_dense_weights

    def __call__(self, scaled: Tensor, codes: Tensor, team: Team = _ALONE) -> Tensor:
        source, _alive = self._layout.source(scaled, codes)
        outputs = np.empty((len(scaled), self._n_outputs), FLOAT)
        size, layout = team.size_for(len(outputs) * self._row_work), self._layout
        each = layout.scratch_size + layout.private_size
        memory = aligned(size * each, FLOAT, np.empty).reshape(size, each)
        arguments = (layout.places, source, _BLOCK_ROWS, memory, layout.scratch_size, outputs)
        team.run(partial(_find_outputs, *arguments), size)
        return torch.from_numpy(outputs)


def trial() -> None:
    nothing = np.empty((0, 0), FLOAT)
    _ALONE.run(partial(_find_outputs, NO_PLACES, InputAddresses(0, 0), 1, nothing, 0, nothing), 1)


@kernel(_nrt=False)
def _find_outputs(
    places: Places,
    source: InputAddresses,
    block_rows: int,
    memory: np.ndarray,
    scratch_size: int,
    outputs: np.ndarray,
    board: np.ndarray,
    rank: int,
    team_size: int,
) -> None:
    """Each member works in its own row of `memory`: the scratch, and then its private part."""
    float_mode = flush_denormals()
    member = TeamMember(pointer_to(board), rank, team_size)
    scratch = advance(pointer_to(memory), rank * memory.shape[1])
    net = net_of(places, scratch, advance(scratch, scratch_size))
    every_row = Block(pointer_to(board), False, 0, len(outputs))
    # Any memory serves as the draws, where every unit is kept.
    keep_all = Dropout(np.intp(memory.ctypes.data), 0, NO_DRAWING, 0, 1.0)
    for turn in range(team_size):
        share = claim(member, turn, team_size, team_size)
        if share >= 0:
            rows = share_of(every_row, share, team_size)
            _go_forward(net, source, keep_all, rows, block_rows, pointer_to(outputs))
            finish_task(member)
    wait_for(member, team_size)
    restore_float_mode(float_mode)


@subkernel
def _go_forward(
    net: Net,
    source: InputAddresses,
    keep_all: Dropout,
    rows: Block,
    block_rows: int,
    outputs: Pointer,
) -> None:
    for start in range(rows.start, rows.stop, block_rows):
        n_rows = min(block_rows, rows.stop - start)
        embed(net, source, Block(rows.order, rows.shuffled, start, start + n_rows), 0)
        values = forward(net, keep_all, 0, n_rows)
        for i in range(n_rows):
            for j in range(values.n_columns):
                outputs[(start + i) * values.n_columns + j] = row(values, i)[j]
