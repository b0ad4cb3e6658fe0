"""The loop over batches: the one kernel that Python calls."""

from typing import NamedTuple

import numpy as np

from mlp_parity.common.compiled.adam import Parameters
from mlp_parity.common.compiled.jit import kernel, subkernel
from mlp_parity.common.compiled.matrix import advance, pointer_at, pointer_to
from mlp_parity.common.compiled.products import total
from mlp_parity.common.compiled.rows import Block, share_of, table_row
from mlp_parity.common.compiled.team import TeamMember, claim, finish_task, wait_for
from mlp_parity.common.compiled.vector_math import flush_denormals, restore_float_mode
from mlp_parity.mlp.engines.compiled.inputs import FeatureAddresses
from mlp_parity.mlp.engines.compiled.passes import Targets, add_gradient, backward, forward
from mlp_parity.mlp.engines.compiled.updates import UpdateRule, at_step, update
from mlp_parity.mlp.engines.compiled.workspace import Workspace, values_of


class Setup(NamedTuple):
    """What stays the same throughout a fit."""

    layers: np.ndarray
    tasks: np.ndarray
    activation: int
    output: int
    alpha: float
    block_rows: int
    scratch: np.ndarray
    panels: np.ndarray


class Request(NamedTuple):
    """One pass over `n_rows` rows: those in `order`, or if that is empty the table's own.

    With `outputs`, an address, the rows only go forward, and the last layer's values go there.
    Otherwise each task adds its part of Σ batch loss · batch rows to its entry of `losses`.
    """

    features: FeatureAddresses
    targets: Targets
    order: np.ndarray
    n_rows: int
    batch_size: int
    rule: UpdateRule
    losses: np.ndarray
    outputs: int


@kernel(_nrt=False)
def run_blocks(
    setup: Setup,
    request: Request,
    parameters: Parameters,
    position: int,
    pause_at: int,
    step: int,
    board: np.ndarray,
    rank: int,
    team_size: int,
) -> tuple[int, int]:
    """Go on from row `position`, in whole blocks, to `pause_at`. Return the position and step."""
    float_mode = flush_denormals()
    member = TeamMember(pointer_to(board), rank, team_size)
    space = _workspace(setup, parameters, rank)
    order, shuffled = pointer_to(request.order), len(request.order) > 0
    batch_start, batch_stop, batch_weight, phase_end = 0, 0, 0.0, 0
    while position < pause_at:
        if position >= batch_stop:
            batch_start = position - position % request.batch_size
            batch_stop = min(batch_start + request.batch_size, request.n_rows)
            batch = Block(order, shuffled, batch_start, batch_stop)
            batch_weight = _batch_weight(space, request.targets, batch)
        if batch_weight == 0:
            position = batch_stop
            continue
        block = Block(order, shuffled, position, min(position + setup.block_rows, batch_stop))
        position = block.stop

        # First the team shares out the block's rows, and then the network's weights.
        phase_end += team_size
        for turn in range(team_size):
            share = claim(member, turn, team_size, phase_end)
            if share >= 0:
                rows = share_of(block, share, team_size)
                top = rows.start - block.start
                forward(space, request.features, rows, top)
                if request.outputs:
                    _hand_over(space, request.outputs, rows, top)
                else:
                    backward(space, request.targets, rows, top)
                finish_task(member)
        wait_for(member, phase_end)
        if request.outputs:
            continue

        ends_batch = block.stop == batch_stop
        step += ends_batch
        rule = at_step(request.rule, step)
        phase_end += len(setup.tasks)
        for turn in range(len(setup.tasks)):
            index = claim(member, turn, len(setup.tasks), phase_end)
            if index >= 0:
                task = setup.tasks[index]
                layer, start, stop = task.layer, task.start, task.stop
                is_first = block.start == batch_start
                add_gradient(space, request.features, block, layer, start, stop, is_first)
                loss = _data_loss(space, block) if index == 0 else 0.0
                if ends_batch:
                    loss += _step(space, rule, layer, start, stop, setup.alpha, batch_weight)
                request.losses[index] += loss / batch_weight * (batch_stop - batch_start)
                finish_task(member)
        wait_for(member, phase_end)
    restore_float_mode(float_mode)
    return position, step


@subkernel(forceinline=True)
def _workspace(setup: Setup, arrays: Parameters, rank: int) -> Workspace:
    weights, sums, first, second = arrays
    parameters = Parameters(
        pointer_to(weights), pointer_to(sums), pointer_to(first), pointer_to(second)
    )
    spare = advance(pointer_to(setup.panels), rank * setup.panels.shape[1])
    scratch = pointer_to(setup.scratch)
    return Workspace(setup.layers, setup.activation, setup.output, parameters, scratch, spare)


@subkernel
def _batch_weight(space: Workspace, targets: Targets, batch: Block) -> float:
    """S = Σ s"""
    if not targets.row_weights:
        return batch.stop - batch.start
    row_weights, result = pointer_at(targets.row_weights, space.scratch), 0.0
    for i in range(batch.stop - batch.start):
        result += row_weights[table_row(batch, i)]
    return result


@subkernel
def _hand_over(space: Workspace, address: int, rows: Block, top: int) -> None:
    """Copy the last layer's values to their rows of the array at `address`."""
    values = values_of(space, len(space.layers) - 1, top, rows.stop - rows.start)
    outputs = advance(pointer_at(address, values.data), rows.start * values.n_columns)
    for i in range(values.n_rows * values.n_columns):
        outputs[i] = values.data[i]


@subkernel
def _data_loss(space: Workspace, block: Block) -> float:
    terms = values_of(space, len(space.layers) - 1, 0, block.stop - block.start)
    return total(terms.data, terms.n_rows * terms.n_columns)


@subkernel
def _step(
    space: Workspace,
    rule: UpdateRule,
    layer: int,
    start: int,
    stop: int,
    alpha: float,
    batch_weight: float,
) -> float:
    """Update the weights of one task, and return their penalty. Biases carry none."""
    place, parameters = space.layers[layer], space.parameters
    if start == 0:
        update(rule, parameters, place.bias, place.bias + place.units, 0.0, batch_weight)
    first, last = place.matrix + start * place.units, place.matrix + stop * place.units
    return update(rule, parameters, first, last, alpha, batch_weight)
