"""Dense matrix products.

BLAS would copy both operands at every call, is poor at the thin shapes of first and last layers,
and gives other bits on another number of threads.
"""

import math

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import (
    Matrix,
    Pointer,
    advance,
    columns_of,
    only_if,
    row,
    row_major,
    rows_of,
    transposed,
)
from mlp_parity.common.compiled.tiles import multiply_panel
from mlp_parity.common.compiled.vector_math import multiply_add
from mlp_parity.common.compiled.vectors import (
    DOT_LANES,
    PANEL_VECTORS,
    VECTOR_BYTES,
    copy_vector,
    dot_of_lanes,
    lanes,
    transpose_square,
)

NO_FLOOR = -math.inf

# A panel is this many rows of the right-hand operand, a tile wide. It stays in the nearest caches.
_PANEL_DEPTH = 256
PANEL_BYTES = _PANEL_DEPTH * PANEL_VECTORS * VECTOR_BYTES


@subkernel
def multiply(
    out: Matrix,
    a: Matrix,
    b: Matrix,
    addend: Matrix,
    floor: float,
    gate: Matrix,
    spare: Pointer,
    b_is_padded: bool,
) -> None:
    """out ← max(addend + a·b, floor), or 0 where gate is 0. `only_if` leaves either operand out.

    Unless `b` is row-major and padded to whole vectors, it goes through `spare`, of `PANEL_BYTES`.
    """
    width = PANEL_VECTORS * lanes(out.data)
    for k in range(0, b.n_rows, _PANEL_DEPTH):
        k_stop = k + _PANEL_DEPTH
        is_last = k_stop >= b.n_rows
        for j in range(0, out.n_columns, width):
            panel = columns_of(rows_of(b, k, k_stop), j, j + width)
            multiply_panel(
                columns_of(out, j, j + width),
                columns_of(a, k, k_stop),
                panel if b_is_padded else _packed(panel, spare),
                columns_of(addend if k == 0 else out, j, j + width),
                floor if is_last else NO_FLOOR,
                columns_of(only_if(is_last, gate), j, j + width),
                _following(panel, 0 if b_is_padded else width),
            )


@subkernel
def product(out: Matrix, a: Matrix, b: Matrix, spare: Pointer, b_is_padded: bool) -> None:
    """out ← a·b"""
    multiply(out, a, b, only_if(False, out), NO_FLOOR, only_if(False, out), spare, b_is_padded)


@subkernel(forceinline=True)
def dot(a: Pointer, b: Pointer, count: int) -> float:
    whole = count - count % DOT_LANES
    result = dot_of_lanes(a, b, whole)
    for i in range(whole, count):
        result = multiply_add(a[i], b[i], result)
    return result


@subkernel
def total(values: Pointer, count: int) -> float:
    """Σ values, in float64. Four sums at a time, so that none waits for the one before."""
    a = b = c = d = 0.0
    whole = count - count % 4
    for i in range(0, whole, 4):
        a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
    for i in range(whole, count):
        a += values[i]
    return (a + b) + (c + d)


@subkernel(forceinline=True)
def _following(panel: Matrix, width: int) -> Matrix:
    """The panel `width` columns on, cut into as many pieces as this one has rows."""
    step = panel.row_step if panel.column_step == 1 and width else width
    return row_major(advance(panel.data, width * panel.column_step), panel.n_rows, width, step)


@subkernel
def _packed(panel: Matrix, spare: Pointer) -> Matrix:
    """Copy a row-major or column-major panel into `spare`, as rows of whole vectors."""
    side = lanes(spare)
    n_rows, n_columns = panel.n_rows, panel.n_columns
    packed = row_major(spare, n_rows, n_columns, (n_columns + side - 1) // side * side)
    if panel.column_step == 1:
        whole = n_columns - n_columns % side
        for i in range(n_rows):
            target, source = row(packed, i), row(panel, i)
            for j in range(0, whole, side):
                copy_vector(advance(target, j), advance(source, j), side)
            if whole < n_columns:
                copy_vector(advance(target, whole), advance(source, whole), n_columns - whole)
    else:
        copy_transposed(packed, transposed(panel))
    return packed


@subkernel
def copy_transposed(target: Matrix, source: Matrix) -> None:
    """target ← sourceᵀ, both row-major."""
    side = lanes(target.data)
    n_rows, n_columns = source.n_rows, source.n_columns
    if n_rows < side or n_columns < side:
        for i in range(n_rows):
            for j in range(n_columns):
                row(target, j)[i] = row(source, i)[j]
        return
    for top in range(0, n_rows, side):
        for left in range(0, n_columns, side):
            # The last squares step back to fit, and copy some entries twice.
            i, j = min(top, n_rows - side), min(left, n_columns - side)
            transpose_square(
                row_major(advance(row(target, j), i), side, side, target.row_step),
                row_major(advance(row(source, i), j), side, side, source.row_step),
            )
