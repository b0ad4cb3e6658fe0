"""Backpropagation on a block of rows. Layer l has values aₗ, deltas δₗ, matrix Wₗ and bias bₗ.

`forward` and `backward` treat each row on its own, and `add_gradient` each weight, so threads can
share out the rows of the first two and the weights of the third.
"""

from typing import NamedTuple

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import (
    Matrix,
    columns_of,
    only_if,
    pointer_at,
    row_major,
    rows_of,
    transposed,
)
from mlp_parity.common.compiled.products import NO_FLOOR, multiply
from mlp_parity.common.compiled.rows import Block, gather
from mlp_parity.mlp.engines.compiled.activations import RELU, activate, apply_smooth_slope
from mlp_parity.mlp.engines.compiled.inputs import (
    FeatureAddresses,
    is_sparse,
    sparse_add_transposed,
    sparse_multiply,
)
from mlp_parity.mlp.engines.compiled.losses import compare, weigh
from mlp_parity.mlp.engines.compiled.workspace import (
    Workspace,
    bias_of,
    deltas_of,
    matrix_of,
    values_of,
)


class Targets(NamedTuple):
    """The addresses of y and of the row weights, which is 0 if there are none."""

    y: int
    row_weights: int


@subkernel
def forward(space: Workspace, features: FeatureAddresses, block: Block, top: int) -> None:
    """aₗ = f(aₗ₋₁·Wₗ + bₗ), with no f in the last layer. The rows go to scratch from `top` on."""
    n_rows, weights = block.stop - block.start, space.parameters.weights
    inputs = _dense_inputs(space, features, block, top)
    if block.shuffled and not is_sparse(features):
        gather(inputs, _table(space, features, block.stop), block)
    for layer in range(1, len(space.layers)):
        values = values_of(space, layer, top, n_rows)
        matrix, bias = matrix_of(space, layer, weights), bias_of(space, layer, weights, n_rows)
        needs_activation = layer < len(space.layers) - 1
        if layer == 1 and is_sparse(features):
            sparse_multiply(values, features, block, matrix, bias.data)
        elif layer > 1 and values.n_columns == 1:
            # One column would fill one lane of each vector, so compute it as a row: Wᵀ·aᵀ.
            for i in range(n_rows):
                values.data[i] = bias.data[0]
            out, a, b = transposed(values), transposed(matrix), transposed(inputs)
            multiply(out, a, b, out, NO_FLOOR, only_if(False, out), space.spare, False)
        else:
            floor = NO_FLOOR
            if needs_activation and space.activation == RELU:
                floor, needs_activation = 0.0, False
            multiply(values, inputs, matrix, bias, floor, only_if(False, bias), space.spare, False)
        if needs_activation:
            activate(space.activation, values)
        inputs = values


@subkernel
def backward(space: Workspace, targets: Targets, block: Block, top: int) -> None:
    """δ = s·(output − y) in the last layer, and δₗ₋₁ = δₗ·Wₗᵀ ∘ f′ before it.

    The last layer's values become the terms of the loss.
    """
    n_rows, last = block.stop - block.start, len(space.layers) - 1
    outputs, deltas = values_of(space, last, top, n_rows), deltas_of(space, last, top, n_rows)
    y = pointer_at(targets.y, outputs.data)
    gather(deltas, row_major(y, block.stop, outputs.n_columns, outputs.n_columns), block)
    compare(space.output, outputs, deltas)
    if targets.row_weights:
        weigh(outputs, deltas, pointer_at(targets.row_weights, y), block)
    for layer in range(last - 1, 0, -1):
        following, deltas = deltas, deltas_of(space, layer, top, n_rows)
        values = values_of(space, layer, top, n_rows)
        matrix = transposed(matrix_of(space, layer + 1, space.parameters.weights))
        no_addend, gate = only_if(False, deltas), only_if(space.activation == RELU, values)
        multiply(deltas, following, matrix, no_addend, NO_FLOOR, gate, space.spare, False)
        apply_smooth_slope(space.activation, deltas, values)


@subkernel
def add_gradient(
    space: Workspace,
    features: FeatureAddresses,
    block: Block,
    layer: int,
    start: int,
    stop: int,
    is_first_block: bool,
) -> None:
    """Add aₗ₋₁ᵀ·δₗ to rows start to stop of Wₗ's sums, and with row 0 add Σδₗ to those of bₗ."""
    n_rows, sums = block.stop - block.start, space.parameters.sums
    deltas = deltas_of(space, layer, 0, n_rows)
    out = rows_of(matrix_of(space, layer, sums), start, stop)
    if layer == 1 and is_sparse(features):
        if is_first_block:
            for i in range(out.n_rows * out.n_columns):
                out.data[i] = 0
        sparse_add_transposed(out, features, block, start, deltas)
    else:
        inputs = values_of(space, layer - 1, 0, n_rows)
        if layer == 1:
            inputs = _dense_inputs(space, features, block, 0)
        a, b = transposed(columns_of(inputs, start, stop)), deltas
        if layer > 1 and out.n_columns == 1:  # As a row, for the same reason as in `forward`.
            out, a, b = transposed(out), transposed(b), transposed(a)
        so_far, no_gate = only_if(not is_first_block, out), only_if(False, out)
        multiply(out, a, b, so_far, NO_FLOOR, no_gate, space.spare, True)
    if start == 0:
        space.spare[0] = 1
        out, ones = bias_of(space, layer, sums, 1), Matrix(space.spare, 1, n_rows, 0, 0)
        so_far, no_gate = only_if(not is_first_block, out), only_if(False, out)
        multiply(out, ones, deltas, so_far, NO_FLOOR, no_gate, space.spare, True)


@subkernel(forceinline=True)
def _dense_inputs(space: Workspace, features: FeatureAddresses, block: Block, top: int) -> Matrix:
    """Shuffled rows are gathered into scratch, and consecutive ones are used where they lie."""
    if block.shuffled:
        return values_of(space, 0, top, block.stop - block.start)
    return rows_of(_table(space, features, block.stop), block.start, block.stop)


@subkernel(forceinline=True)
def _table(space: Workspace, features: FeatureAddresses, n_rows: int) -> Matrix:
    data, n_features = pointer_at(features.values, space.scratch), space.layers[0].units
    return Matrix(data, n_rows, n_features, features.row_step, features.column_step)
