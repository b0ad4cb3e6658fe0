"""The loop over batches, and the updates that end each step."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from mlp_parity.common.compiled.adam import AdamStep, Parameters, adam, starting_at
from mlp_parity.common.compiled.jit import kernel, subkernel
from mlp_parity.common.compiled.matrix import (
    Matrix,
    Pointer,
    advance,
    columns_of,
    pointer_to,
    row,
    row_major,
    rows_of,
    transposed,
)
from mlp_parity.common.compiled.products import product, total
from mlp_parity.common.compiled.rows import Block, share_of
from mlp_parity.common.compiled.team import TeamMember, claim, finish_task, wait_for
from mlp_parity.common.compiled.vector_math import flush_denormals, restore_float_mode
from mlp_parity.realmlp.compiled import layout
from mlp_parity.realmlp.compiled.embeddings import embed, find_table_gradient, pass_back_scale
from mlp_parity.realmlp.compiled.layout import (
    InputAddresses,
    Net,
    Places,
    by_feature,
    by_row,
    net_of,
    of_layer,
    weights_of,
)
from mlp_parity.realmlp.compiled.losses import Target, compare
from mlp_parity.realmlp.compiled.passes import Dropout, backward, forward, gain_of, input_of
from mlp_parity.realmlp.compiled.periodic import find_wave_gradients

# What the schedules give a step, its `number` from 1, and the `loss` that it leaves.
STEP = np.dtype(
    [(name, np.int64) for name in ("number", "key", "least_kept")]
    + [(name, float) for name in ("boost", "rate", "decay", "loss")]
)


class Training(NamedTuple):
    """What stays the same throughout a fit. `state` is the gradient and Adam's two moments."""

    places: Places
    tasks: np.ndarray
    source: InputAddresses
    target: Target
    batch_size: int
    adam_settings: tuple[float, float, float]
    state: np.ndarray
    scratch: np.ndarray
    draws: np.ndarray


class _Update(NamedTuple):
    """A step's settings, before each tensor's factors."""

    rule: AdamStep
    decay: float
    sums: Pointer
    state_size: int


@kernel(_nrt=False)
def take_steps(
    training: Training,
    order: np.ndarray,
    steps: np.ndarray,
    private: np.ndarray,
    board: np.ndarray,
    rank: int,
    team_size: int,
) -> None:
    """Take each of `steps` on the next batch of the rows in `order`; the last may be short."""
    float_mode = flush_denormals()
    member, tasks = TeamMember(pointer_to(board), rank, team_size), training.tasks
    spare = advance(pointer_to(private), rank * private.shape[1])
    net = net_of(training.places, pointer_to(training.scratch), spare)
    phase_end = 0
    for position in range(len(steps)):
        step, start = steps[position], position * training.batch_size
        batch = Block(pointer_to(order), True, start, min(start + training.batch_size, len(order)))
        n_rows = batch.stop - batch.start
        draws = np.intp(training.draws.ctypes.data)
        masks = Dropout(draws, n_rows, step.key, step.least_kept, step.boost)

        # First the team shares out the batch's rows, and then the network's weights.
        phase_end += team_size
        for turn in range(team_size):
            share = claim(member, turn, team_size, phase_end)
            if share >= 0:
                rows = share_of(batch, share, team_size)
                _propagate(net, training.source, training.target, masks, rows, rows.start - start)
                finish_task(member)
        wait_for(member, phase_end)

        update = _plan_update(step, training.adam_settings, training.state)
        phase_end += len(tasks)
        for turn in range(len(tasks)):
            index = claim(member, turn, len(tasks), phase_end)
            if index >= 0:
                _do_task(net, tasks[index], training.source, batch, update)
                if index == 0:
                    step.loss = total(advance(net.scratch, net.inputs.terms), n_rows) / n_rows
                finish_task(member)
        wait_for(member, phase_end)
    restore_float_mode(float_mode)


@subkernel
def _propagate(
    net: Net, source: InputAddresses, target: Target, masks: Dropout, rows: Block, top: int
) -> None:
    n_rows, last = rows.stop - rows.start, len(net.layers) - 1
    embed(net, source, rows, top)
    outputs = forward(net, masks, top, n_rows)
    deltas = by_row(net, net.layers[last], net.layers[last].deltas, top, n_rows)
    terms = advance(net.scratch, net.inputs.terms + top)
    compare(target, rows, outputs, deltas, gain_of(net, last) / masks.n_rows, terms)
    backward(net, masks, top, n_rows)
    pass_back_scale(net, top, n_rows)


@subkernel(forceinline=True)
def _plan_update(step: Any, settings: tuple[float, float, float], state: np.ndarray) -> _Update:
    """torch's Adam, with its bias corrections folded into the rate and ε."""
    beta_1, beta_2, epsilon = settings
    root = math.sqrt(1 - math.pow(beta_2, step.number))
    rate = step.rate * root / (1 - math.pow(beta_1, step.number))
    rule = AdamStep(rate, beta_1, beta_2, epsilon * root, 1.0, 0.0, 1.0)
    return _Update(rule, step.rate * step.decay, pointer_to(state), state.shape[1])


@subkernel
def _do_task(net: Net, task: Any, source: InputAddresses, batch: Block, update: _Update) -> None:
    """Find the gradient of the task's weights, and update them while it is in cache."""
    inputs, n_rows = net.inputs, batch.stop - batch.start
    index, start, stop = task.index, task.start, task.stop
    if task.kind == layout.MATRIX_TASK:
        layer, tensor = net.layers[index], of_layer(index, layout.WEIGHT)
        before = transposed(columns_of(input_of(net, index, 0, n_rows), start, stop))
        sums = _sums(net, update, tensor, start, stop, layer.units)
        product(sums, before, by_row(net, layer, layer.deltas, 0, n_rows), net.spare, True)
        _apply(net, update, tensor, start * layer.units, stop * layer.units)
    elif task.kind == layout.VECTORS_TASK:
        layer, gain = net.layers[index], gain_of(net, index)
        deltas = by_row(net, layer, layer.deltas, 0, n_rows)
        _apply_column_sums(net, update, of_layer(index, layout.BIAS), deltas, 1 / gain)
        if index < len(net.layers) - 1:
            terms = by_row(net, layer, layer.gaps, 0, n_rows)
            _apply_column_sums(net, update, of_layer(index, layout.BLEND), terms, 1.0)
    elif task.kind == layout.WAVES_TASK:
        n_waves, n_learnt = inputs.n_waves, inputs.n_learnt
        x = row(by_feature(net, inputs.numbers, stop, 0, n_rows), start)
        deltas = by_feature(net, inputs.deltas, stop * n_learnt, 0, n_rows)
        deltas = rows_of(deltas, start * n_learnt, stop * n_learnt)
        find_wave_gradients(net, start, x, deltas, update.sums)
        for tensor, size in (
            (layout.FREQUENCY, inputs.n_frequencies),
            (layout.PHASE, n_waves),
            (layout.WAVE_WEIGHT, n_waves * n_learnt),
            (layout.WAVE_BIAS, n_learnt),
        ):
            _apply(net, update, tensor, start * size, stop * size)
    elif task.kind == layout.TABLE_TASK:
        sums = _sums(net, update, layout.TABLES, start, stop, inputs.table_width)
        find_table_gradient(net, source, batch, index, start, sums)
        _apply(net, update, layout.TABLES, start * sums.n_columns, stop * sums.n_columns)
    else:
        terms = by_feature(net, inputs.embedded, stop, 0, n_rows)
        sums = _sums(net, update, layout.FRONT_SCALE, 0, stop, 1)
        for j in range(start, stop):
            sums.data[j] = total(row(terms, j), n_rows)
        _apply(net, update, layout.FRONT_SCALE, start, stop)


@subkernel(forceinline=True)
def _sums(net: Net, update: _Update, tensor: int, start: int, stop: int, width: int) -> Matrix:
    """Rows `start` to `stop` of a tensor's gradient."""
    data = advance(update.sums, net.tensors[tensor].start + start * width)
    return row_major(data, stop - start, width, width)


@subkernel
def _apply_column_sums(net: Net, update: _Update, tensor: int, terms: Matrix, scale: float) -> None:
    width, sums = terms.n_columns, advance(update.sums, net.tensors[tensor].start)
    for j in range(width):
        sums[j] = 0
    for i in range(terms.n_rows):
        line = row(terms, i)
        for j in range(width):
            sums[j] += line[j]
    for j in range(width):
        sums[j] *= f32(scale)
    _apply(net, update, tensor, 0, width)


@subkernel
def _apply(net: Net, update: _Update, tensor: int, start: int, stop: int) -> None:
    """Decay and Adam on a stretch of a tensor. One that is not trained has no rate."""
    place = net.tensors[tensor]
    if place.lr_factor == 0:
        return
    rate, beta_1, beta_2, epsilon, _, alpha, scale = update.rule
    shrink = 1 - update.decay * place.decay_factor
    rule = AdamStep(rate * place.lr_factor, beta_1, beta_2, epsilon, shrink, alpha, scale)
    sums, size = advance(update.sums, place.start), update.state_size
    whole = Parameters(weights_of(net, tensor), sums, advance(sums, size), advance(sums, 2 * size))
    adam(rule, starting_at(whole, start), stop - start)
