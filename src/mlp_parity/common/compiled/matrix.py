"""Views of memory for kernels.

NumPy's arrays would make Numba compile each kernel again for every layout, and for read-only
data. A pointer and two steps describe them all.
"""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from mlp_parity.common.compiled.jit import emit_call, intrinsic, subkernel

Pointer = Any


class Matrix(NamedTuple):
    """Entry (i, j) is `data[i * row_step + j * column_step]`. Nothing checks the bounds."""

    data: Pointer
    n_rows: int
    n_columns: int
    row_step: int
    column_step: int


@intrinsic
def pointer_to(typing: Any, array: Any) -> Any:
    """The first entry of an array, which the caller must keep alive."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def pointer_at(typing: Any, address: Any, kind: Any) -> Any:
    """An address as a pointer to `kind`: a NumPy scalar type, or what another pointer holds."""
    pointer = kind if isinstance(kind, types.CPointer) else types.CPointer(kind.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(address, kind), emit


@intrinsic
def advance(typing: Any, pointer: Any, n_entries: Any) -> Any:
    """The pointer, moved on by a number of entries."""
    signature = pointer(pointer, types.intp)
    return signature, lambda context, builder, _, args: builder.gep(args[0], [args[1]])


def emit_prefetch(builder: Any, pointer: Any) -> None:
    for_reading, keep_in_l2, is_data = (cgutils.int32_t(flag) for flag in (0, 2, 1))
    operands = [builder.bitcast(pointer, cgutils.voidptr_t), for_reading, keep_in_l2, is_data]
    emit_call(builder, "llvm.prefetch.p0i8", operands)


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Ask for an entry to be brought into cache. An address out of bounds does no harm."""

    return types.none(pointer), lambda context, builder, _, args: emit_prefetch(builder, args[0])


@subkernel(forceinline=True)
def row_major(data: Pointer, n_rows: int, n_columns: int, row_step: int) -> Matrix:
    return Matrix(data, n_rows, n_columns, row_step, 1)


@subkernel(forceinline=True)
def row(matrix: Matrix, i: int) -> Pointer:
    return advance(matrix.data, i * matrix.row_step)


@subkernel(forceinline=True)
def rows_of(matrix: Matrix, start: int, stop: int) -> Matrix:
    """matrix[start:stop]"""
    data, n_rows, n_columns, row_step, column_step = matrix
    n_rows = (stop if stop < n_rows else n_rows) - start
    return Matrix(advance(data, start * row_step), n_rows, n_columns, row_step, column_step)


@subkernel(forceinline=True)
def columns_of(matrix: Matrix, start: int, stop: int) -> Matrix:
    """matrix[:, start:stop]"""
    return transposed(rows_of(transposed(matrix), start, stop))


@subkernel(forceinline=True)
def transposed(matrix: Matrix) -> Matrix:
    data, n_rows, n_columns, row_step, column_step = matrix
    return Matrix(data, n_columns, n_rows, column_step, row_step)


@subkernel(forceinline=True)
def only_if(wanted: bool, matrix: Matrix) -> Matrix:
    """The matrix, or else one with no rows, which stands for an operand left out."""
    data, n_rows, n_columns, row_step, column_step = matrix
    return Matrix(data, n_rows if wanted else 0, n_columns, row_step, column_step)
