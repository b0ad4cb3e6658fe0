"""The innermost loops of a matrix product, in LLVM's portable vector types.

A tile of the result stays in vector registers while its sums run, which no compiler does for a
plain loop. Each entry is summed in the order of k whatever the tile's shape, so the way that a
product is cut up, between tiles or between threads, never changes a bit of it.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from mlp_parity.common.vector_math import emit_multiply_add, llvm_suffix
from mlp_parity.mlp.engines.compiled.matrix import Matrix


def _vector_registers() -> tuple[int, int]:
    """Return their size in bytes, and how many of them a tile's sums may take."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    if "+avx512f" in features:
        return 64, 24
    if "+avx" in features:
        return 32, 12
    return (16, 12) if "+sse2" in features else (16, 24)


VECTOR_BYTES, _N_SUMS = _vector_registers()
PANEL_VECTORS = _N_SUMS // 6
_TALLEST_TILE = 8

_index = cgutils.intp_t
_int32 = cgutils.int32_t


@dataclass
class _Vectors:
    """Emits the few vector instructions that the loops below need."""

    builder: ir.IRBuilder
    kind: ir.VectorType

    @classmethod
    def of(cls, context: Any, builder: ir.IRBuilder, matrix_type: Any) -> "_Vectors":
        real = matrix_type[0].dtype
        return cls(builder, ir.VectorType(context.get_value_type(real), _lanes(real)))

    def address(self, matrix: Matrix, i: Any, j: Any) -> Any:
        mul = self.builder.mul
        offset = self.builder.add(mul(i, matrix.row_step), mul(j, matrix.column_step))
        return self.builder.gep(matrix.data, [offset])

    def broadcast(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, self.kind.count)(ir.Undefined)
        single = self.builder.insert_element(empty, scalar, _int32(0))
        return self.shuffle(single, empty, [0] * self.kind.count)

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, self._constants(lanes))

    def first_lanes(self, count: Any) -> Any:
        limit = self.broadcast(self.builder.trunc(count, _int32))
        return self.builder.icmp_signed("<", self._constants(range(self.kind.count)), limit)

    def load(self, address: Any, mask: Any = None) -> Any:
        pointer = self.builder.bitcast(address, self.kind.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=1)
        return self._masked("load", self.kind, [pointer, _int32(1), mask, self.kind(None)])

    def store(self, vector: Any, address: Any, mask: Any = None) -> None:
        pointer = self.builder.bitcast(address, self.kind.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=1)
        else:
            self._masked("store", ir.VoidType(), [vector, pointer, _int32(1), mask])

    def _constants(self, values: Any) -> Any:
        return ir.VectorType(_int32, self.kind.count)([_int32(value) for value in values])

    def _masked(self, verb: str, result: Any, args: list[Any]) -> Any:
        suffix = llvm_suffix(self.kind)
        signature = ir.FunctionType(result, [arg.type for arg in args])
        name = f"llvm.masked.{verb}.{suffix}.p0{suffix}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, args)


def _lanes(real: Any) -> int:
    return VECTOR_BYTES * 8 // real.bitwidth


def _unpack(builder: ir.IRBuilder, matrix: Any) -> Matrix:
    return Matrix(*cgutils.unpack_tuple(builder, matrix))


@intrinsic
def lanes(typing: Any, pointer: Any) -> Any:
    """How many of the pointer's entries fill a vector register."""
    return types.intp(pointer), lambda *_: _index(_lanes(pointer.dtype))


@intrinsic
def multiply_panel(
    typing: Any, out: Any, a: Any, b: Any, addend: Any, floor: Any, gate: Any
) -> Any:
    """out ← max(addend + a·b, floor), or 0 where gate is 0, for up to `PANEL_VECTORS` of width.

    Only `a` may have a column step other than 1. Each row of `b` is read to the end of a vector.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vectors = _Vectors.of(context, builder, out)
        out_, a_, b_, addend_, gate_ = (_unpack(builder, args[i]) for i in (0, 1, 2, 3, 5))
        out_, b_, addend_, gate_ = (
            matrix._replace(column_step=_index(1)) for matrix in (out_, b_, addend_, gate_)
        )
        panel = _Panel(vectors, out_, a_, b_, addend_, vectors.broadcast(args[4]), gate_)
        n_vectors = builder.udiv(
            builder.add(out_.n_columns, _index(vectors.kind.count - 1)), _index(vectors.kind.count)
        )
        for width in range(1, PANEL_VECTORS + 1):
            with builder.if_then(builder.icmp_signed("==", n_vectors, _index(width))):
                panel.emit_tiles(width)

    return types.none(out, a, b, addend, out[0].dtype, gate), emit


@dataclass
class _Panel:
    vectors: _Vectors
    out: Matrix
    a: Matrix
    b: Matrix
    addend: Matrix
    floor: Any
    gate: Matrix

    def emit_tiles(self, width: int) -> None:
        """Cover the rows with tiles as tall as the registers allow, and the rest with low ones."""
        builder, n_rows = self.vectors.builder, self.out.n_rows
        start = _index(0)
        for height in (min(_TALLEST_TILE, _N_SUMS // width), 2, 1):
            stop = builder.sub(n_rows, builder.urem(builder.sub(n_rows, start), _index(height)))
            with cgutils.for_range_slice(builder, start, stop, _index(height)) as (top, _):
                self.emit_tile(top, height, width)
            start = stop

    def emit_tile(self, top: Any, height: int, width: int) -> None:
        vectors, builder = self.vectors, self.vectors.builder
        zero = vectors.kind(None)
        rows = [builder.add(top, _index(i)) for i in range(height)]
        columns = [_index(j * vectors.kind.count) for j in range(width)]
        masks = [None] * (width - 1)
        masks.append(vectors.first_lanes(builder.sub(self.out.n_columns, columns[-1])))
        sums = {
            cell: cgutils.alloca_once_value(builder, zero)
            for cell in product(range(height), range(width))
        }

        def load(matrix: Matrix, i: int, j: int) -> Any:
            return vectors.load(vectors.address(matrix, rows[i], columns[j]), masks[j])

        with builder.if_then(builder.icmp_signed(">", self.addend.n_rows, _index(0))):
            for cell, total in sums.items():
                builder.store(load(self.addend, *cell), total)

        with cgutils.for_range(builder, self.a.n_columns) as k:
            b_row = [vectors.load(vectors.address(self.b, k.index, j)) for j in columns]
            for i in range(height):
                a_entry = vectors.broadcast(builder.load(vectors.address(self.a, rows[i], k.index)))
                for j in range(width):
                    so_far = builder.load(sums[i, j])
                    builder.store(emit_multiply_add(builder, a_entry, b_row[j], so_far), sums[i, j])

        with builder.if_then(builder.icmp_signed(">", self.gate.n_rows, _index(0))):
            for cell, total in sums.items():
                shut = builder.fcmp_ordered("==", load(self.gate, *cell), zero)
                builder.store(builder.select(shut, zero, builder.load(total)), total)

        for (i, j), total in sums.items():
            value = builder.load(total)
            value = builder.select(builder.fcmp_ordered("<", value, self.floor), self.floor, value)
            vectors.store(value, vectors.address(self.out, rows[i], columns[j]), masks[j])


@intrinsic
def copy_vector(typing: Any, target: Any, source: Any, count: Any) -> Any:
    """Write one vector: the source's first `count` entries, and zeros if those are too few."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vectors = _Vectors.of(context, builder, [target])
        vectors.store(vectors.load(args[1], vectors.first_lanes(args[2])), args[0])

    return types.none(target, source, types.intp), emit


@intrinsic
def transpose_square(typing: Any, target: Any, source: Any) -> Any:
    """target ← sourceᵀ, for the square of one vector's side at the start of both."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vectors = _Vectors.of(context, builder, target)
        target_, source_ = (_unpack(builder, arg) for arg in args)
        side, half = vectors.kind.count, vectors.kind.count // 2
        rows = [vectors.load(vectors.address(source_, _index(i), _index(0))) for i in range(side)]
        # Interleaving the top half with the bottom half, log₂(side) times, is a transposition.
        zipped = [lane for j in range(side) for lane in (j, side + j)]
        for _ in range(half.bit_length()):
            rows = [
                vectors.shuffle(upper, lower, lanes)
                for upper, lower in zip(rows[:half], rows[half:], strict=True)
                for lanes in (zipped[:side], zipped[side:])
            ]
        for i, vector in enumerate(rows):
            vectors.store(vector, vectors.address(target_, _index(i), _index(0)))

    return types.none(target, source), emit
