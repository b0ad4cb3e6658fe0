"""From a batch's rows to the first layer's input, and back.

The features are [periodic embeddings | raw numbers | one-hot columns | category embeddings].
`embedded` holds them before the front scale, and `features` after it.
"""

import numpy as np
from numpy import float32 as f32

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import (
    Matrix,
    advance,
    columns_of,
    pointer_at,
    row,
    row_major,
    rows_of,
    transposed,
)
from mlp_parity.common.compiled.rows import Block, gather, table_row
from mlp_parity.realmlp.compiled.layout import (
    FRONT_SCALE,
    TABLES,
    InputAddresses,
    Net,
    by_feature,
    weights_of,
)
from mlp_parity.realmlp.compiled.periodic import embed_number


@subkernel
def embed(net: Net, source: InputAddresses, rows: Block, top: int) -> None:
    """The rows go to scratch from `top` on."""
    inputs, n_rows = net.inputs, rows.stop - rows.start
    n_scaled, n_numeric, n_learnt = inputs.n_scaled, inputs.n_numeric, inputs.n_learnt
    table = row_major(pointer_at(source.scaled, np.float32), rows.stop, n_scaled, n_scaled)
    embedded = by_feature(net, inputs.embedded, inputs.n_features, top, n_rows)
    numbers = by_feature(net, inputs.numbers, n_numeric, top, n_rows)
    gather(transposed(numbers), table, rows)
    for column in range(n_numeric):
        learnt = rows_of(embedded, column * n_learnt, (column + 1) * n_learnt)
        embed_number(net, column, row(numbers, column), learnt)
    raw = rows_of(embedded, n_numeric * n_learnt, _first_of_table(net, 0))
    gather(transposed(raw), columns_of(table, inputs.n_replaced, n_scaled), rows)
    width = inputs.table_width
    for index in range(inputs.n_tables):
        first = _first_of_table(net, index)
        for i in range(n_rows):
            entry = advance(weights_of(net, TABLES), _level(net, source, rows, i, index) * width)
            for j in range(width):
                row(embedded, first + j)[i] = entry[j]
    features = by_feature(net, inputs.features, inputs.n_features, top, n_rows)
    for j in range(features.n_rows):
        before, after, scale = row(embedded, j), row(features, j), _scale(net, j)
        for i in range(n_rows):
            after[i] = before[i] * scale


@subkernel
def pass_back_scale(net: Net, top: int, n_rows: int) -> None:
    """Carry the deltas to before the front scale, and leave its gradient's terms in `embedded`."""
    inputs = net.inputs
    n_rectified = inputs.n_numeric * inputs.n_learnt * inputs.rectified
    embedded = by_feature(net, inputs.embedded, inputs.n_features, top, n_rows)
    deltas = by_feature(net, inputs.deltas, inputs.n_features, top, n_rows)
    for j in range(deltas.n_rows):
        values, delta, scale = row(embedded, j), row(deltas, j), _scale(net, j)
        shut_at = f32(0 if j < n_rectified else -np.inf)
        for i in range(n_rows):
            value, d = values[i], delta[i]
            values[i], delta[i] = d * value, f32(0) if value <= shut_at else d * scale


@subkernel
def find_table_gradient(
    net: Net, source: InputAddresses, batch: Block, index: int, first_level: int, sums: Matrix
) -> None:
    """Write the gradient of a run of a column's levels, which is 0 for those not in the batch."""
    n_rows, width = batch.stop - batch.start, sums.n_columns
    deltas = by_feature(net, net.inputs.deltas, net.inputs.n_features, 0, n_rows)
    first = _first_of_table(net, index)
    for i in range(sums.n_rows * width):
        sums.data[i] = 0
    for i in range(n_rows):
        level = _level(net, source, batch, i, index) - first_level
        if 0 <= level < sums.n_rows:
            for j in range(width):
                row(sums, level)[j] += row(deltas, first + j)[i]


@subkernel(forceinline=True)
def _first_of_table(net: Net, index: int) -> int:
    return net.inputs.n_features - (net.inputs.n_tables - index) * net.inputs.table_width


@subkernel(forceinline=True)
def _level(net: Net, source: InputAddresses, rows: Block, i: int, index: int) -> int:
    """The row of the stacked tables that serves row i in an embedded column."""
    codes = pointer_at(source.codes, np.int64)
    return net.table_starts[index] + codes[table_row(rows, i) * net.inputs.n_tables + index]


@subkernel(forceinline=True)
def _scale(net: Net, feature: int) -> f32:
    return weights_of(net, FRONT_SCALE)[feature] if net.tensors[FRONT_SCALE].address else f32(1)
