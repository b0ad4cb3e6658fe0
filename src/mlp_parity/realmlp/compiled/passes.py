"""The dense layers, on some rows of a batch, which lie in scratch from `top` on.

A layer is a = gain·(h·W) + b. Its deltas are the gradient with respect to h·W.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import (
    Matrix,
    advance,
    pointer_at,
    row,
    row_major,
    transposed,
)
from mlp_parity.common.compiled.products import product
from mlp_parity.realmlp.compiled.activations import Mask, Units, activate, blend_and_drop, pass_back
from mlp_parity.realmlp.compiled.layout import (
    BIAS,
    BLEND,
    WEIGHT,
    Net,
    by_feature,
    by_row,
    of_layer,
    weights_of,
)
from mlp_parity.realmlp.training import dropout

subkernel(dropout.scramble, forceinline=True)
two_draws = subkernel(dropout.two_draws, forceinline=True)

NO_DRAWING = -1


class Dropout(NamedTuple):
    """`draws` is the address of the batch's, laid out as in `dropout.keep_mask`.

    They are drawn under `key`, or with `NO_DRAWING` taken as they are.
    """

    draws: int | np.intp
    n_rows: int
    key: int
    least_kept: int
    boost: float


@subkernel
def forward(net: Net, masks: Dropout, top: int, n_rows: int) -> Matrix:
    """Take the features through every layer, and return the outputs."""
    last = len(net.layers) - 1
    for index in range(last + 1):
        layer, bias = net.layers[index], weights_of(net, of_layer(index, BIAS))
        values, gain = by_row(net, layer, layer.values, top, n_rows), gain_of(net, index)
        product(values, input_of(net, index, top, n_rows), _matrix(net, index), net.spare, False)
        blend = weights_of(net, of_layer(index, BLEND))
        for i in range(top, top + n_rows):
            units = _units(net, index, i)
            if index == last:
                for j in range(units.width):
                    units.values[j] = units.values[j] * f32(gain) + bias[j]
            else:
                activate(net.inputs.activation, units, gain, bias)
                blend_and_drop(units, blend, _mask(masks, index, i, units.width, masks.key))
    return values


@subkernel
def backward(net: Net, masks: Dropout, top: int, n_rows: int) -> None:
    """Take the last layer's deltas back to the features."""
    following = net.layers[len(net.layers) - 1]
    deltas = by_row(net, following, following.deltas, top, n_rows)
    for index in range(len(net.layers) - 2, -1, -1):
        layer, blend = net.layers[index], weights_of(net, of_layer(index, BLEND))
        d_out, gain = by_row(net, layer, net.inputs.d_out, top, n_rows), gain_of(net, index)
        product(d_out, deltas, transposed(_matrix(net, index + 1)), net.spare, False)
        for i in range(n_rows):
            mask = _mask(masks, index, top + i, layer.units, NO_DRAWING)
            pass_back(_units(net, index, top + i), row(d_out, i), gain, blend, mask)
        deltas = by_row(net, layer, layer.deltas, top, n_rows)
    d_features = by_feature(net, net.inputs.deltas, net.inputs.n_features, top, n_rows)
    product(d_features, _matrix(net, 0), transposed(deltas), net.spare, False)


@subkernel(forceinline=True)
def input_of(net: Net, index: int, top: int, n_rows: int) -> Matrix:
    if index == 0:
        return transposed(by_feature(net, net.inputs.features, net.inputs.n_features, top, n_rows))
    before = net.layers[index - 1]
    return by_row(net, before, before.values, top, n_rows)


@subkernel(forceinline=True)
def gain_of(net: Net, index: int) -> float:
    return 1 / math.sqrt(net.layers[index].n_inputs)


@subkernel(forceinline=True)
def _matrix(net: Net, index: int) -> Matrix:
    layer, data = net.layers[index], weights_of(net, of_layer(index, WEIGHT))
    return row_major(data, layer.n_inputs, layer.units, layer.units)


@subkernel(forceinline=True)
def _units(net: Net, index: int, i: int) -> Units:
    layer = net.layers[index]
    line = advance(net.scratch, i * layer.step)
    values, deltas = advance(line, layer.values), advance(line, layer.deltas)
    return Units(values, deltas, advance(line, layer.gaps), layer.units)


@subkernel
def _mask(masks: Dropout, index: int, i: int, width: int, key: int) -> Mask:
    pairs = (width + 1) // 2
    first = (index * masks.n_rows + i) * pairs if masks.least_kept else 0
    if key != NO_DRAWING and masks.least_kept:
        hashes = advance(pointer_at(masks.draws, np.uint32), first)
        for j in range(pairs):
            hashes[j] = two_draws(np.uint32(first + j), key)
    draws = advance(pointer_at(masks.draws, np.uint16), 2 * first)
    return Mask(draws, masks.least_kept, masks.boost)
