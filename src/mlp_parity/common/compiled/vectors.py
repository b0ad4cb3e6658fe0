"""Vector instructions, written in LLVM's portable types so that any CPU can run them."""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features

from mlp_parity.common.compiled.jit import emit_call, intrinsic
from mlp_parity.common.compiled.matrix import Matrix
from mlp_parity.common.compiled.vector_math import IS_X86, emit_multiply_add, llvm_suffix


def _vector_registers() -> tuple[int, int, int]:
    """Return their size in bytes, how many a tile's sums may take, and how many it may be wide."""
    chosen = getattr(config, "CPU_FEATURES", None)  # From NUMBA_CPU_FEATURES.
    features = get_host_cpu_features() if chosen is None else chosen
    if "+avx512f" in features:
        return 64, 24, 4
    if "+avx" in features:
        return 32, 12, 2
    # SSE spends an instruction on each broadcast, and a register on each product.
    return (16, 8, 4) if IS_X86 else (16, 24, 4)


VECTOR_BYTES, SUM_REGISTERS, PANEL_VECTORS = _vector_registers()

_index = cgutils.intp_t
_int32 = cgutils.int32_t


@dataclass
class Vectors:
    """Emits the few vector instructions that the products need."""

    builder: ir.IRBuilder
    kind: ir.VectorType

    @classmethod
    def of(cls, context: Any, builder: ir.IRBuilder, matrix_type: Any) -> "Vectors":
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

    def store_first(self, vector: Any, address: Any, count: Any) -> None:
        """Lane by lane: without AVX-512, a masked store takes AMD's processors twenty cycles."""
        if VECTOR_BYTES == 64:
            return self.store(vector, address, self.first_lanes(count))
        builder = self.builder
        done = builder.append_basic_block()
        for lane in range(self.kind.count - 1):
            if lane:
                following = builder.append_basic_block()
                builder.cbranch(builder.icmp_signed(">", count, _index(lane)), following, done)
                builder.position_at_end(following)
            builder.store(
                builder.extract_element(vector, _int32(lane)), builder.gep(address, [_index(lane)])
            )
        builder.branch(done)
        builder.position_at_end(done)

    def _constants(self, values: Any) -> Any:
        return ir.VectorType(_int32, self.kind.count)([_int32(value) for value in values])

    def _masked(self, verb: str, result: Any, args: list[Any]) -> Any:
        suffix = llvm_suffix(self.kind)
        return emit_call(self.builder, f"llvm.masked.{verb}.{suffix}.p0{suffix}", args, result)


def _lanes(real: Any) -> int:
    return VECTOR_BYTES * 8 // real.bitwidth


def unpack_matrix(builder: ir.IRBuilder, matrix: Any) -> Matrix:
    return Matrix(*cgutils.unpack_tuple(builder, matrix))


@intrinsic
def lanes(typing: Any, pointer: Any) -> Any:
    """How many of the pointer's entries fill a vector register."""
    return types.intp(pointer), lambda *_: _index(_lanes(pointer.dtype))


@intrinsic
def copy_vector(typing: Any, target: Any, source: Any, count: Any) -> Any:
    """Write one vector: the source's first `count` entries, and zeros if those are too few."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vectors = Vectors.of(context, builder, [target])
        vectors.store(vectors.load(args[1], vectors.first_lanes(args[2])), args[0])

    return types.none(target, source, types.intp), emit


@intrinsic
def add_vector(typing: Any, target: Any, factor: Any, source: Any, count: Any) -> Any:
    """target += factor·source, for the first `count` entries of one vector."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vectors = Vectors.of(context, builder, [target])
        mask = vectors.first_lanes(args[3])
        operands = (
            vectors.broadcast(args[1]),
            vectors.load(args[2], mask),
            vectors.load(args[0], mask),
        )
        vectors.store(emit_multiply_add(builder, *operands), args[0], mask)

    return types.none(target, target.dtype, source, types.intp), emit


@intrinsic
def transpose_square(typing: Any, target: Any, source: Any) -> Any:
    """target ← sourceᵀ, for the square of one vector's side at the start of both."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vectors = Vectors.of(context, builder, target)
        target_, source_ = (unpack_matrix(builder, arg) for arg in args)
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


DOT_LANES = 16


@intrinsic
def dot_of_lanes(typing: Any, a: Any, b: Any, count: Any) -> Any:
    """Σ a·b over a multiple of `DOT_LANES` entries, in an order that no compiler may change."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vectors = Vectors(builder, ir.VectorType(context.get_value_type(a.dtype), DOT_LANES))
        sums = cgutils.alloca_once_value(builder, vectors.kind(None))
        with cgutils.for_range_slice(builder, _index(0), args[2], _index(DOT_LANES)) as (i, _):
            x, y = (vectors.load(builder.gep(pointer, [i])) for pointer in args[:2])
            builder.store(emit_multiply_add(builder, x, y, builder.load(sums)), sums)
        total, half = builder.load(sums), DOT_LANES
        while half := half // 2:
            folded = [half + lane % half for lane in range(DOT_LANES)]
            total = builder.fadd(total, vectors.shuffle(total, total, folded))
        return builder.extract_element(total, _int32(0))

    return a.dtype(a, b, types.intp), emit
