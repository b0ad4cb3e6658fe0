"""The shape of a network, where its weights lie in one flat vector, and how they start."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mlp_parity.mlp.rules.activations import HIDDEN_ACTIVATIONS, HiddenActivation


@dataclass(frozen=True)
class Architecture:
    """A flat weight vector holds every layer's (fan_in, fan_out) matrix, then every bias."""

    units: tuple[int, ...]
    activation: str
    output: str = "identity"

    @property
    def n_penalised(self) -> int:
        """How many entries at the front of the flat vector are matrices and not biases."""
        return sum(fan_in * fan_out for fan_in, fan_out in pairwise(self.units))

    @property
    def n_weights(self) -> int:
        return self.n_penalised + sum(self.units[1:])

    def unpack(self, flat: Any) -> tuple[list[Any], list[Any]]:
        """Return views of the matrices and the biases in a flat array or tensor."""
        matrices, biases, start = [], [], 0
        for fan_in, fan_out in pairwise(self.units):
            matrices.append(flat[start : start + fan_in * fan_out].reshape(fan_in, fan_out))
            start += fan_in * fan_out
        for fan_out in self.units[1:]:
            biases.append(flat[start : start + fan_out])
            start += fan_out
        return matrices, biases

    def initial_weights(self, stream: np.random.RandomState, dtype: DTypeLike) -> np.ndarray:
        """Draw weights and biases uniformly in ±sqrt(gain / (fan_in + fan_out))."""
        flat = np.empty(self.n_weights, dtype)
        # A layer that a user has added to `ACTIVATIONS` gets the default.
        gain = HIDDEN_ACTIVATIONS.get(self.activation, HiddenActivation).gain
        for matrix, bias in zip(*self.unpack(flat), strict=True):
            bound = math.sqrt(gain / sum(matrix.shape))
            matrix[:] = stream.uniform(-bound, bound, matrix.shape)
            bias[:] = stream.uniform(-bound, bound, bias.shape)
        return flat


def pack(matrices: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> np.ndarray:
    """Copy matrices and biases into one flat vector: the inverse of `Architecture.unpack`."""
    return np.concatenate([*matrices, *biases], axis=None)


def hidden_sizes(hidden_layer_sizes: int | Iterable[int]) -> tuple[int, ...]:
    """Return `hidden_layer_sizes` as a tuple of plain positive integers."""
    sizes = (
        list(hidden_layer_sizes)
        if isinstance(hidden_layer_sizes, Iterable)
        else [hidden_layer_sizes]
    )
    if not all(isinstance(size, Integral) for size in sizes):
        raise ValueError(f"hidden_layer_sizes must be integers, got {hidden_layer_sizes!r}.")
    if any(size <= 0 for size in sizes):
        raise ValueError(f"hidden_layer_sizes must be > 0, got {sizes}.")
    return tuple(int(size) for size in sizes)
