"""Elementary functions for kernels, with no branch or library call, so that loops vectorise.

Each takes a float32 or a float64 and returns the same type, within 4 ulp of the true value. NaN
gives NaN, and results that are out of range give 0 or infinity. Only kernels can call them.
"""

import math
import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mlp_parity.common.compiled.jit import emit_call, intrinsic, subkernel

_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058e-4
# Taylor coefficients of (eʳ − 1 − r) / r², and of (2·atanh(s) − 2s) / s³ in s².
_EXP_SINGLE, _EXP_DOUBLE = (tuple(1 / math.factorial(k) for k in range(2, n)) for n in (8, 14))
_LOG_SINGLE, _LOG_DOUBLE = (tuple(2 / k for k in range(3, n, 2)) for n in (11, 23))
_MANTISSA_BITS_AND_BIAS = {32: (23, 127), 64: (52, 1023)}

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_TO_ZERO_BITS = 0x8040


@intrinsic
def like(typing: Any, x: Any, value: Any) -> Any:
    """`value` in the type of `x`. A bare constant would turn float32 arithmetic into float64."""
    return x(x, value), lambda context, builder, _, args: context.cast(builder, args[1], value, x)


@intrinsic
def by_precision(typing: Any, x: Any, single: Any, double: Any) -> Any:
    """`single` if `x` is a float32, and otherwise `double`."""
    chosen = 1 if x == types.float32 else 2
    signature = (x, single, double)[chosen](x, single, double)
    return signature, lambda context, builder, _, args: args[chosen]


def emit_multiply_add(builder: ir.IRBuilder, a: Any, b: Any, c: Any) -> Any:
    """Emit a·b + c for scalars or vectors: one rounding on a CPU with FMA, and two without."""
    return emit_call(builder, f"llvm.fmuladd.{llvm_suffix(a.type)}", [a, b, c], a.type)


def llvm_suffix(kind: Any) -> str:
    """A float or vector type, as LLVM spells it in the names of its built-in functions."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in the type of `a`."""
    return a(a, a, a), lambda context, builder, _, args: emit_multiply_add(builder, *args)


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """c₀ + x·(c₁ + x·(c₂ + …))"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        *lower, total = (
            context.cast(builder, c, types.float64, x)
            for c in cgutils.unpack_tuple(builder, args[1])
        )
        for coefficient in reversed(lower):
            total = emit_multiply_add(builder, total, args[0], coefficient)
        return total

    return x(x, coefficients), emit


@intrinsic
def _power_of_two(typing: Any, n: Any) -> Any:
    """2ⁿ for a whole number n in the range of normal exponents."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        mantissa_bits, bias = _MANTISSA_BITS_AND_BIAS[n.bitwidth]
        real, integer = args[0].type, ir.IntType(n.bitwidth)
        in_low_bits = builder.bitcast(
            builder.fadd(args[0], real(2.0**mantissa_bits + bias)), integer
        )
        return builder.bitcast(builder.shl(in_low_bits, integer(mantissa_bits)), real)

    return n(n), emit


@intrinsic
def _exponent(typing: Any, x: Any) -> Any:
    """⌊log₂ x⌋ for a positive normal x, in the type of x."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        mantissa_bits, bias = _MANTISSA_BITS_AND_BIAS[x.bitwidth]
        real, integer = args[0].type, ir.IntType(x.bitwidth)
        biased = builder.lshr(builder.bitcast(args[0], integer), integer(mantissa_bits))
        carrier = builder.or_(biased, integer((bias + mantissa_bits) << mantissa_bits))
        return builder.fsub(builder.bitcast(carrier, real), real(2.0**mantissa_bits + bias))

    return x(x), emit


@subkernel(forceinline=True)
def clip(x: Any, low: Any, high: Any) -> Any:
    """x, kept between low and high. NaN stays NaN."""
    x = like(x, low) if x < like(x, low) else x
    return like(x, high) if x > like(x, high) else x


@subkernel(forceinline=True)
def nearest_whole(x: Any) -> Any:
    """x rounded, if it is small enough to have a quarter or less in its last place."""
    too_big_for_fractions = like(x, by_precision(x, 1.5 * 2**23, 1.5 * 2**52))
    return (x + too_big_for_fractions) - too_big_for_fractions


@subkernel(forceinline=True)
def _split_exp(x: Any) -> tuple[Any, Any]:
    """Return n and p such that eˣ = 2ⁿ·(1 + p), where |p| < 0.42."""
    n = nearest_whole(x * like(x, _LOG2_E))
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    return n, multiply_add(r * r, polynomial(r, by_precision(x, _EXP_SINGLE, _EXP_DOUBLE)), r)


@subkernel(forceinline=True)
def exp(x: Any) -> Any:
    """eˣ"""
    limit = by_precision(x, 105.0, 750.0)
    n, p = _split_exp(clip(x, -limit, limit))
    half = nearest_whole(n * like(x, 0.5))  # 2ⁿ itself may be out of range when the result is not.
    return (like(x, 1) + p) * _power_of_two(half) * _power_of_two(n - half)


@subkernel(forceinline=True)
def bounded_exp(x: Any, low: float, high: float) -> Any:
    """eˣ with x clipped first. It is quicker than `exp`, but eˣ must be a normal number."""
    n, p = _split_exp(clip(x, low, high))
    scale = _power_of_two(n)
    return multiply_add(scale, p, scale)


@subkernel(forceinline=True)
def tanh(x: Any) -> Any:
    """(e²ˣ − 1) / (e²ˣ + 1)"""
    n, p = _split_exp(clip(x + x, -40.0, 40.0))
    scale = _power_of_two(n)
    numerator = multiply_add(scale, p, scale - like(x, 1))
    return numerator / (numerator + like(x, 2))


@subkernel(forceinline=True)
def logistic(x: Any) -> Any:
    """1 / (1 + e⁻ˣ)"""
    return like(x, 1) / (like(x, 1) + exp(-x))


@subkernel(forceinline=True)
def log(x: Any) -> Any:
    """ln x = n·ln 2 + 2·atanh((m − 1) / (m + 1)), where x = 2ⁿ·m and √½ ≤ m < √2."""
    # Moved towards 1, so that neither a denormal nor 2⁻ⁿ needs care.
    shift = like(x, 60) if x < like(x, 1) else like(x, -60)
    moved = x * _power_of_two(shift)
    n = _exponent(moved * like(x, math.sqrt(2)))
    m = moved * _power_of_two(-n)
    s = (m - like(x, 1)) / (m + like(x, 1))
    series = polynomial(s * s, by_precision(x, _LOG_SINGLE, _LOG_DOUBLE))
    ln_m = multiply_add(s * s * s, series, s + s)
    result = multiply_add(n - shift, _LN2_HIGH, multiply_add(n - shift, _LN2_LOW, ln_m))
    result = result if x < like(x, math.inf) else x
    result = like(x, -math.inf) if x == like(x, 0) else result
    return like(x, math.nan) if x < like(x, 0) else result


def _emit_control_register(builder: ir.IRBuilder, instruction: str, slot: Any) -> None:
    emit_call(builder, f"llvm.x86.sse.{instruction}", [builder.bitcast(slot, cgutils.voidptr_t)])


@intrinsic
def flush_denormals(typing: Any) -> Any:
    """Make this thread treat denormals as 0: x86 can be a hundred times slower on them.

    Return the previous mode. Give it to `restore_float_mode` before the kernel returns.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, cgutils.int32_t(0))
        if not IS_X86:
            return builder.load(slot)
        _emit_control_register(builder, "stmxcsr", slot)
        previous = builder.load(slot)
        builder.store(builder.or_(previous, cgutils.int32_t(_FLUSH_TO_ZERO_BITS)), slot)
        _emit_control_register(builder, "ldmxcsr", slot)
        return previous

    return types.int32(), emit


@intrinsic
def restore_float_mode(typing: Any, mode: Any) -> Any:
    """Undo `flush_denormals`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        if IS_X86:
            _emit_control_register(builder, "ldmxcsr", cgutils.alloca_once_value(builder, args[0]))

    return types.none(types.int32), emit
