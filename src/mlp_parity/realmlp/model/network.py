"""The trainable network."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from mlp_parity.realmlp.model.choice import ChosenInputs
from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.model.layers import (
    CategoryEmbedding,
    Dense,
    HiddenBlock,
    PeriodicEmbedding,
    parameter,
)
from mlp_parity.realmlp.recipe import Recipe


class RealMLPNetwork(nn.Module):
    """Embeddings, a learnt scale for each feature, hidden blocks and a dense output.

    Shape: the two outputs of `TableScaler` to (rows, n_outputs). Trees' leaves follow the codes.
    """

    def __init__(
        self, recipe: Recipe, features: TableScaler | ChosenInputs, n_outputs: int
    ) -> None:
        super().__init__()
        self.periodic, self.categories = None, None
        self.n_features = features.n_scaled
        if features.n_numeric and recipe.num_emb_type != "none":
            self.periodic = PeriodicEmbedding(
                recipe.num_emb_type, features.n_numeric, recipe.plr_hidden_1, recipe.plr_hidden_2
            )
            self.n_features += self.periodic.n_outputs - self.periodic.n_replaced
        if table_sizes := features.table_sizes + [2**recipe.tree_depth] * recipe.n_trees:
            self.categories = CategoryEmbedding(table_sizes, recipe.embedding_size)
            self.n_features += self.categories.n_outputs

        widths = [self.n_features] + [recipe.hidden_width] * recipe.n_hidden_layers
        scaled = recipe.add_front_scale and recipe.n_hidden_layers
        self.front_scale = parameter(self.n_features, fill=1.0) if scaled else None
        self.blocks: Any = nn.ModuleList(
            HiddenBlock(n_inputs, width, recipe.act, recipe.use_parametric_act)
            for n_inputs, width in pairwise(widths)
        )
        self.output = Dense(widths[-1], n_outputs)

    @property
    def n_dense_weights(self) -> int:
        """The multiply-adds that a row costs, but for its embeddings."""
        return sum(layer.weight.numel() for layer in (*self.blocks, self.output))

    def embed(self, scaled: Tensor, codes: Tensor) -> Tensor:
        """[periodic embeddings | raw numbers | one-hot columns | category embeddings]."""
        blocks = [scaled.T]
        if (periodic := self.periodic) is not None:
            unreplaced = scaled.T[periodic.n_replaced :] if periodic.n_replaced else blocks[0]
            blocks = [periodic(scaled), unreplaced]
        if self.categories is not None:
            blocks.append(self.categories(codes).T)
        return torch.cat(blocks).T

    def forward(
        self, scaled: Tensor, codes: Tensor, keep: Tensor | None = None, p_drop: float = 0.0
    ) -> Tensor:
        """`keep`, for dropout, holds booleans of shape (hidden blocks, rows, width)."""
        h = self.embed(scaled.to(self.output.weight.dtype), codes)
        if self.front_scale is not None:
            h = h * self.front_scale
        masks = () if keep is None else keep.unbind()
        for position, block in enumerate(self.blocks):
            h = block(h, masks[position] if masks else None, p_drop)
        return self.output(h)


Network = RealMLPNetwork  # Its name in the first release's pickles.
