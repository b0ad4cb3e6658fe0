"""The innermost loops of a matrix product.

A tile of the result stays in vector registers while its sums run, which no compiler does for a
plain loop. Each entry is summed in the order of k whatever the tile's shape, so the way that a
product is cut up, between tiles or between threads, never changes a bit of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mlp_parity.common.compiled.jit import intrinsic
from mlp_parity.common.compiled.matrix import Matrix, emit_prefetch
from mlp_parity.common.compiled.vector_math import emit_multiply_add
from mlp_parity.common.compiled.vectors import PANEL_VECTORS, SUM_REGISTERS, Vectors, unpack_matrix

_TALLEST_TILE = 8

_index = cgutils.intp_t


@intrinsic
def multiply_panel(
    typing: Any, out: Any, a: Any, b: Any, addend: Any, floor: Any, gate: Any, ahead: Any
) -> Any:
    """out ← max(addend + a·b, floor), or 0 where gate is 0, for up to `PANEL_VECTORS` of width.

    Only `a` may have a column step other than 1. Each row of `b` is read to the end of a vector.
    The start of each row of `ahead` is brought into cache on the way.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vectors = Vectors.of(context, builder, out)
        out_, a_, b_, addend_, gate_ = (unpack_matrix(builder, args[i]) for i in (0, 1, 2, 3, 5))
        out_, b_, addend_, gate_ = (
            matrix._replace(column_step=_index(1)) for matrix in (out_, b_, addend_, gate_)
        )
        floor_, ahead_ = vectors.broadcast(args[4]), unpack_matrix(builder, args[6])
        panel = _Panel(vectors, out_, a_, b_, addend_, floor_, gate_, ahead_)
        n_vectors = builder.udiv(
            builder.add(out_.n_columns, _index(vectors.kind.count - 1)), _index(vectors.kind.count)
        )
        for width in range(1, PANEL_VECTORS + 1):
            with builder.if_then(builder.icmp_signed("==", n_vectors, _index(width))):
                panel.emit_tiles(width)

    return types.none(out, a, b, addend, out[0].dtype, gate, ahead), emit


@dataclass
class _Panel:
    vectors: Vectors
    out: Matrix
    a: Matrix
    b: Matrix
    addend: Matrix
    floor: Any
    gate: Matrix
    ahead: Matrix

    def emit_tiles(self, width: int) -> None:
        """Cover the rows with tiles as tall as the registers allow, and the rest with low ones."""
        builder, n_rows = self.vectors.builder, self.out.n_rows
        start = _index(0)
        tallest = min(_TALLEST_TILE, SUM_REGISTERS // width)
        for height in (tallest, *range(min(3, tallest - 1), 0, -1)):
            stop = builder.sub(n_rows, builder.urem(builder.sub(n_rows, start), _index(height)))
            with cgutils.for_range_slice(builder, start, stop, _index(height)) as (top, _):
                self.emit_tile(top, height, width)
            start = stop

    def emit_tile(self, top: Any, height: int, width: int) -> None:
        vectors, builder = self.vectors, self.vectors.builder
        zero = vectors.kind(None)
        rows = [builder.add(top, _index(i)) for i in range(height)]
        columns = [_index(j * vectors.kind.count) for j in range(width)]
        in_last = builder.sub(self.out.n_columns, columns[-1])
        is_ragged = builder.icmp_signed("<", in_last, _index(vectors.kind.count))
        cells = list(product(range(height), range(width)))
        sums = {cell: cgutils.alloca_once_value(builder, zero) for cell in cells}

        def for_each_cell(matrix: Matrix, action: Callable[[Any, Any, Any], None]) -> None:
            """Whole vectors go without a mask, which is slow on all but Intel's processors."""

            def emit(chosen: list[tuple[int, int]], mask: Any) -> None:
                for i, j in chosen:
                    action(sums[i, j], vectors.address(matrix, rows[i], columns[j]), mask)

            emit([(i, j) for i, j in cells if j < width - 1], None)
            last = [(i, width - 1) for i in range(height)]
            with builder.if_else(is_ragged) as (ragged, whole):
                with ragged:
                    emit(last, vectors.first_lanes(in_last))
                with whole:
                    emit(last, None)

        def start(total: Any, address: Any, mask: Any) -> None:
            builder.store(vectors.load(address, mask), total)

        def shut(total: Any, address: Any, mask: Any) -> None:
            is_shut = builder.fcmp_ordered("==", vectors.load(address, mask), zero)
            builder.store(builder.select(is_shut, zero, builder.load(total)), total)

        def finish(total: Any, address: Any, mask: Any) -> None:
            value = builder.load(total)
            value = builder.select(builder.fcmp_ordered("<", value, self.floor), self.floor, value)
            if mask is None:
                vectors.store(value, address)
            else:
                vectors.store_first(value, address, in_last)

        with builder.if_then(builder.icmp_signed(">", self.addend.n_rows, _index(0))):
            for_each_cell(self.addend, start)

        is_first = builder.icmp_signed("==", top, _index(0))
        stride = builder.select(is_first, self.ahead.row_step, _index(0))
        with cgutils.for_range(builder, self.a.n_columns) as k:
            if height * width == SUM_REGISTERS:  # Smaller tiles have no load to spare.
                emit_prefetch(builder, builder.gep(self.ahead.data, [builder.mul(k.index, stride)]))
            body = builder.block
            b_row = [vectors.load(vectors.address(self.b, k.index, j)) for j in columns]
            for i in range(height):
                a_entry = vectors.broadcast(builder.load(vectors.address(self.a, rows[i], k.index)))
                for j in range(width):
                    so_far = builder.load(sums[i, j])
                    builder.store(emit_multiply_add(builder, a_entry, b_row[j], so_far), sums[i, j])
        _unroll_twice(builder.module, body.terminator)

        with builder.if_then(builder.icmp_signed(">", self.gate.n_rows, _index(0))):
            for_each_cell(self.gate, shut)
        for_each_cell(self.out, finish)


def _unroll_twice(module: ir.Module, back_edge: ir.Instruction) -> None:
    """Left to itself, LLVM 14 unrolls a tile's loop until its sums spill, at half the speed."""
    name = ir.MetaDataString(module, "llvm.loop.unroll.count")
    setting = module.add_metadata([name, cgutils.int32_t(2)])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, setting)  # LLVM knows a loop's settings by this cycle.
    back_edge.set_metadata("llvm.loop", loop)
