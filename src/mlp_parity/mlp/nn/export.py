"""A fitted estimator as a plain module."""

import numpy as np
import torch
from torch import nn

from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.rules.architecture import Architecture


class Exp(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.exp()


class TwoClassProbabilities(nn.Module):
    """(rows, 1) logits of the second class → (rows, 2) probabilities."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([-x, x], dim=-1).sigmoid()


def to_sequential(architecture: Architecture, weights: np.ndarray, raw: bool) -> nn.Sequential:
    layers = ResidualMLP.copying(architecture, weights).net
    if not raw and architecture.output != "identity":
        two_classes = architecture.units[-1] == 1
        heads = {
            "exp": Exp(),
            "softmax": nn.Softmax(dim=-1),
            "logistic": TwoClassProbabilities() if two_classes else nn.Sigmoid(),
        }
        layers.append(heads[architecture.output])
    return layers.eval()
