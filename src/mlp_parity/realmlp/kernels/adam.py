"""Weight decay and Adam for all of a network's tensors in one call."""

from typing import Any, cast

import numpy as np
from numba import carray, types
from numba.extending import intrinsic
from numpy import float32 as f32

from mlp_parity.common.compiled.jit import kernel

# A tensor's addresses and size, where its moments start, and its group's settings.
ENTRY = np.dtype(
    [(name, np.int64) for name in ("weight", "gradient", "size", "start")]
    + [("shrink", f32), ("rate", f32)]
)
# Moments below this no longer move a weight, and some processors crawl once they go denormal.
_NEGLIGIBLE = f32(1e-30)


@kernel
def adam_step(
    entries: np.ndarray, moments: np.ndarray, beta1: float, beta2: float, step: int
) -> None:
    """weight ← weight·shrink − rate·m̂/(√v̂ + 1e-8), where `step` counts from 1."""
    unbias = f32(1 / (1 - beta2**step))
    for entry in entries:
        weight = carray(_floats_at(entry["weight"]), entry["size"])
        gradient = carray(_floats_at(entry["gradient"]), entry["size"])
        mean, square = moments[0, entry["start"] :], moments[1, entry["start"] :]
        shrink, stride = entry["shrink"], f32(entry["rate"] / (1 - beta1**step))
        for i in range(len(weight)):
            m = f32(beta1) * mean[i] + f32(1 - beta1) * gradient[i]
            v = f32(beta2) * square[i] + f32(1 - beta2) * gradient[i] * gradient[i]
            mean[i] = f32(0) if abs(m) < _NEGLIGIBLE else m
            square[i] = f32(0) if v < _NEGLIGIBLE else v
            weight[i] = weight[i] * shrink - stride * m / (np.sqrt(v * unbias) + f32(1e-8))


@cast(Any, intrinsic)
def _floats_at(typing: Any, address: Any) -> Any:
    pointer = types.CPointer(types.float32)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(address), emit
