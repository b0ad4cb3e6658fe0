"""Initial weights. The order and the shape of each draw are part of the recipe."""

from math import pi, sqrt

import torch
from torch import Generator, Tensor

from mlp_parity.realmlp.model.layers import Dense, PeriodicEmbedding
from mlp_parity.realmlp.model.network import RealMLPNetwork
from mlp_parity.realmlp.recipe import Recipe

# The dense layers see a random subset of the rows once a layer's input would hold more numbers.
MOST_NUMBERS = 2**26
_ROWS_AT_ONCE = 512
# Features are of order 1, so a unit with less spread than this is constant but for rounding.
_NO_SPREAD = 1e-6
_FLOAT = torch.float32


@torch.no_grad()
def initialise(
    network: RealMLPNetwork, scaled: Tensor, codes: Tensor, recipe: Recipe, generator: Generator
) -> None:
    """Draw the embeddings, then fit each dense layer in turn to the training rows."""
    if network.periodic is not None:
        _draw_periodic(network.periodic, recipe.plr_sigma, generator)
    if network.categories is not None:
        for table in network.categories.weight.split(network.categories.table_sizes):
            table.copy_(torch.randn(table.shape, generator=generator, dtype=_FLOAT))

    most_rows = MOST_NUMBERS // max(network.n_features, network.output.weight.shape[0])
    if len(scaled) > most_rows:
        rows = torch.randperm(len(scaled), generator=generator)[:most_rows]
        scaled, codes = scaled[rows], codes[rows]
    chunks = zip(scaled.split(_ROWS_AT_ONCE), codes.split(_ROWS_AT_ONCE), strict=True)
    h = torch.cat([network.embed(*chunk) for chunk in chunks])
    for block in network.blocks:
        _fit_dense(block, h, generator)
        h = torch.cat([block(chunk) for chunk in h.split(_ROWS_AT_ONCE)])
    _fit_dense(network.output, h, generator)
    for tensor in (network.front_scale, *network.output.parameters()):
        if tensor is not None:
            tensor.mul_(recipe.init_scale)


def _draw_periodic(layer: PeriodicEmbedding, sigma: float, generator: Generator) -> None:
    def symmetric_uniform(like: Tensor) -> Tensor:
        return 2 * torch.rand(like.shape, generator=generator, dtype=_FLOAT) - 1

    shape = layer.frequency.shape
    layer.frequency.copy_(sigma * torch.randn(shape, generator=generator, dtype=_FLOAT))
    if layer.phase is not None:
        layer.phase.copy_(pi * symmetric_uniform(layer.phase))
    for tensor in (layer.weight, layer.bias):
        tensor.copy_(symmetric_uniform(tensor) / sqrt(layer.weight.shape[1]))


def _fit_dense(layer: Dense, h: Tensor, generator: Generator) -> None:
    """Give each unit a spread of 1 over `h`, and a zero at a random mixture of five rows."""
    n_inputs, n_units = layer.weight.shape
    direction = torch.randn(n_inputs, n_units, generator=generator, dtype=_FLOAT)
    unscaled = h @ (direction * layer.gain)
    spread = unscaled.std(dim=0, correction=0)
    spread[spread < _NO_SPREAD] = 1
    layer.weight.copy_(direction / spread)

    rows = torch.randint(0, len(h), (n_units, 5), generator=generator)
    # What `exponential_` draws today; in torch 2.4 it takes other numbers from MKL.
    uniform = torch.rand(n_units, 5, generator=generator, dtype=torch.float64)
    shares = -torch.log1p(-uniform).float()
    shares /= shares.sum(dim=1, keepdim=True)
    layer.bias.copy_(-(shares * unscaled.T.gather(1, rows)).sum(dim=1) / spread)
