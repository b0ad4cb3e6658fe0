"""The network."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import nn

from mlp_parity.common.docstrings import with_shared_text
from mlp_parity.common.torch_threads import on_own_threads
from mlp_parity.mlp.nn.shortcut import forward_through
from mlp_parity.mlp.nn.tensors import cast, numpy_dtype
from mlp_parity.mlp.rules.activations import ACTIVATION_TEXT, HIDDEN_ACTIVATIONS
from mlp_parity.mlp.rules.architecture import Architecture, hidden_sizes

ACTIVATIONS: dict[str, type[nn.Module]] = {
    name: getattr(nn, each.torch_layer) for name, each in HIDDEN_ACTIVATIONS.items()
}


@with_shared_text(activation=ACTIVATION_TEXT)
class ResidualMLP(nn.Module):
    """scikit-learn's network, with its initial weights for the same `random_state`.

    Shape: (rows, n_inputs) → (rows, n_outputs).

    Parameters
    ----------
    n_inputs, n_outputs : int
        The widths of the input and of the output.
    hidden_layer_sizes : int or sequence of int
        The width of each hidden layer.
    {activation}
    random_state : int, RandomState or None, default=None
        Draws the initial weights. None means NumPy's global generator.
    dtype : torch or NumPy dtype, default=torch.float64
        float32 or float64. Inputs are cast to it.

    Attributes
    ----------
    net : torch.nn.Sequential
        A linear layer and the activation for each hidden size, then a linear output.
    stream : numpy.random.RandomState
        The generator that drew the weights. `make_loaders(model=)` continues it.

    Examples
    --------
    >>> import torch
    >>> from mlp_parity import ResidualMLP
    >>> ResidualMLP(3, 2, (8, 8), random_state=0)(torch.zeros(5, 3)).shape
    torch.Size([5, 2])
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        hidden_layer_sizes: int | Iterable[int],
        activation: str = "relu",
        *,
        random_state: int | np.random.RandomState | None = None,
        dtype: Any = torch.float64,
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {list(ACTIVATIONS)}, got {activation!r}.")
        for name, size in (("n_inputs", n_inputs), ("n_outputs", n_outputs)):
            if not isinstance(size, Integral) or size < 1:
                raise ValueError(f"{name} must be a positive integer, got {size!r}.")
        units = (int(n_inputs), *hidden_sizes(hidden_layer_sizes), int(n_outputs))
        self.architecture = Architecture(units, str(activation))
        self.stream = check_random_state(random_state)
        self.dropout = 0.0
        self._dropout_generator: torch.Generator | None = None

        layers: list[nn.Module] = []
        for fan_in, fan_out in pairwise(units):
            # On the meta device a layer draws nothing from torch's global generator.
            layers += [nn.Linear(fan_in, fan_out, device="meta"), ACTIVATIONS[activation]()]
        self.net = nn.Sequential(*layers[:-1])
        self.load_flat(self.architecture.initial_weights(self.stream, numpy_dtype(dtype)))

    @classmethod
    def viewing(cls, shape: Architecture, flat: torch.Tensor, dropout: float) -> "ResidualMLP":
        """Build a network whose parameters are views of a flat vector.

        Parameters
        ----------
        shape : Architecture
            The widths and the activation.
        flat : Tensor
            Each layer's (fan_in, fan_out) matrix, then each bias.
        dropout : float
            The share of hidden units to drop in training.

        Returns
        -------
        ResidualMLP
        """
        n_inputs, *hidden, n_outputs = shape.units
        network = cls(n_inputs, n_outputs, hidden, shape.activation, random_state=0)
        network.dropout = dropout
        network._view(flat)
        return network

    @classmethod
    def copying(cls, shape: Architecture, flat: np.ndarray, dropout: float = 0) -> "ResidualMLP":
        """Build a network that owns a copy of a flat vector.

        Parameters
        ----------
        shape, flat, dropout : Architecture, ndarray and float
            As for `viewing`.

        Returns
        -------
        ResidualMLP
        """
        network = cls.viewing(shape, torch.from_numpy(flat), dropout)
        network.load_flat(flat)
        return network

    def load_flat(self, flat: np.ndarray) -> None:
        """Replace the parameters by copies of a flat vector's matrices and biases.

        Parameters
        ----------
        flat : ndarray
            Each layer's (fan_in, fan_out) matrix, as in scikit-learn's `coefs_`, then each bias.
        """
        self._view(torch.from_numpy(flat))
        for parameter in self.parameters():
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)

    def matrices_and_biases(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """List the parameters, layer by layer.

        Returns
        -------
        matrices, biases : list of Tensor
            A matrix has torch's shape, (fan_out, fan_in).
        """
        layers = self._linear()
        return [each.weight for each in layers], [each.bias for each in layers]

    def seed_dropout(self, seed: int) -> None:
        """Seed the next masks. With a seed for each step, a resumed fit draws the same ones.

        Parameters
        ----------
        seed : int
            For a generator of the network's own.
        """
        if self.dropout:
            device = self._linear()[0].weight.device
            self._dropout_generator = torch.Generator(device).manual_seed(seed)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first: Any = next(iter(self.net))
        if x.shape[-1:] != (first.in_features,):
            raise ValueError(
                f"The network takes {first.in_features} features, but the input has shape "
                f"{tuple(x.shape)}."
            )
        x = cast(x, first.weight.dtype)
        return on_own_threads(self._forward, x, lambda: self.architecture.n_weights)

    def _forward(self, x: torch.Tensor) -> torch.Tensor:
        if not (self.dropout and self.training):
            return forward_through(self.net, x)
        for layer in self.net:
            x = layer(x)
            if not isinstance(layer, nn.Linear):
                keep = torch.empty_like(x).uniform_(generator=self._dropout_generator)
                x = x * keep.ge_(self.dropout).div_(1 - self.dropout)
        return x

    def _linear(self) -> list[nn.Linear]:
        return [layer for layer in self.net if isinstance(layer, nn.Linear)]

    def _view(self, flat: torch.Tensor) -> None:
        matrices, biases = self.architecture.unpack(flat)
        for layer, matrix, bias in zip(self._linear(), matrices, biases, strict=True):
            layer.weight, layer.bias = nn.Parameter(matrix.t()), nn.Parameter(bias)
