"""The port's network, read off its passes, and the arithmetic on it with bounds on its rounding."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from mlp_parity.harness.judging.steps.problem import SINGLE
from mlp_parity.harness.ports.watching import Pass
from mlp_parity.mlp.rules.activations import HIDDEN_ACTIVATIONS, activate
from mlp_parity.mlp.rules.architecture import Architecture


def activation_between(before: np.ndarray, after: np.ndarray, asked: str) -> str | None:
    """The activation that turns `before` into `after`; the one asked for, if rounding allows."""
    if before.shape != after.shape:
        return None
    allowed = 64 * SINGLE * np.abs(after).max()
    for name in dict.fromkeys([asked, *HIDDEN_ACTIVATIONS]):
        if np.abs(activate(name, before.copy()) - after).max() <= allowed:
            return name
    return None


@dataclass(frozen=True)
class SeenNetwork:
    """An activation is None where something stands that scikit-learn does not have."""

    units: tuple[int, ...]
    activations: tuple[str | None, ...]
    has_bias: tuple[bool, ...]

    @classmethod
    def of(cls, seen: Pass, asked: str, thorough: bool) -> "SeenNetwork":
        """Unless `thorough`, a few rows show whether the activations are still those asked for."""
        rows = slice(None if thorough else 8)
        pairs = [(a.output[rows], b.input[rows]) for a, b in pairwise(seen.layers)]
        activations = tuple(activation_between(*pair, asked) for pair in pairs)
        if not thorough and set(activations) - {asked}:
            return cls.of(seen, asked, thorough=True)
        return _shared(
            seen.units, activations, tuple(each.bias is not None for each in seen.layers)
        )

    @cached_property
    def layout(self) -> Architecture:
        return Architecture(self.units, "identity")

    def layers(self, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(zip(*self.layout.unpack(weights), strict=True))

    def name_of(self, index: int) -> str:
        """Where an entry of the flat weights lies."""
        places = self.layout.unpack(np.arange(self.layout.n_weights))
        return next(
            f"layer {number}'s {what}"
            for what, arrays in zip(("weights", "biases"), places, strict=True)
            for number, array in enumerate(arrays, start=1)
            if index <= array.flat[-1]
        )

    def outputs(
        self, weights: np.ndarray, X: np.ndarray, X_error: np.ndarray, unit: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The last layer's values, and how far rounding by `unit` can move them."""
        values, variance = X, X_error**2
        layers = self.layers(weights)
        for (matrix, bias), name in zip(layers, [*self.activations, "identity"], strict=True):
            assert name is not None
            rounding = (unit * (16 + 2 * np.sqrt(len(matrix)))) ** 2
            variance = (variance + rounding * values**2) @ matrix**2
            values = values @ matrix + bias
            variance += rounding * (values**2 + bias**2)
            values = activate(name, values)
            if (rule := HIDDEN_ACTIVATIONS[name]).is_curved:
                variance *= np.minimum(1, rule.slope(values) + 2 * np.sqrt(variance)) ** 2
        return values, np.sqrt(variance)

    def gradient(
        self, seen: Pass, delta: np.ndarray, sizes: np.ndarray, factor: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Backpropagate `delta`. Return the gradient, and a bound on its rounding.

        `sizes` bounds the rounding in each column of `delta`. Across a foreign activation the
        port's own gradient is taken, over its loss's `factor`, if it was seen.
        """
        gradient, bound = np.empty(len(seen.weights)), np.empty(len(seen.weights))
        gradients, bounds = self.layers(gradient), self.layers(bound)
        delta = delta.astype(seen.layers[-1].output.dtype)
        ones = np.ones(len(delta), delta.dtype)
        for index, layer in reversed(list(enumerate(seen.layers))):
            norms = column_norms(layer.input)
            gradients[index][0][:] = layer.input.T @ delta
            gradients[index][1][:] = ones @ delta if self.has_bias[index] else 0
            # By Cauchy and Schwarz, no sum of products exceeds the product of the norms.
            np.multiply(norms[:, None], sizes, out=bounds[index][0])
            bounds[index][1][:] = np.sqrt(len(delta)) * sizes
            if not index:
                break
            if name := self.activations[index - 1]:
                delta = delta @ layer.weights.T
                # From the port's own activation, so a ReLU is on the side where it fell.
                delta *= HIDDEN_ACTIVATIONS[name].slope(layer.input)
                sizes = np.sqrt(np.square(layer.weights) @ sizes**2)
                sizes = sizes * (norms > 0) if name == "relu" else sizes
            elif (own := seen.layers[index - 1].delta) is not None:
                share = np.linalg.norm(sizes) / np.linalg.norm(delta)
                delta = own / factor
                sizes = share * column_norms(delta)
            else:
                return None
        return gradient, bound


_shared = lru_cache(maxsize=8)(SeenNetwork)


def column_norms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", values, values), dtype=np.float64)
