"""Every random choice of a fit, from one seed and without touching a global generator."""

from math import ceil

import numpy as np
import torch
from torch import Tensor

from mlp_parity.realmlp.training import dropout


def split_rows(
    n_rows: int, validation_fraction: float, seed: int, member: int = 0, n_members: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return a member's training and validation rows.

    Members rotate one permutation, so that their hold-outs overlap as little as they can.
    """
    order = torch.randperm(n_rows, generator=torch.Generator().manual_seed(seed)).numpy()
    order = np.roll(order, member * n_rows // n_members)
    n_training = ceil((1 - validation_fraction) * n_rows)
    return order[:n_training], order[n_training:]


class Stream:
    """One member's draws. The first member's `generator` gives pytabkit's numbers."""

    def __init__(self, seed: int, member: int = 0) -> None:
        member_seed = np.random.RandomState(seed).randint(0, 2**31 - 1, size=member + 1)[member]
        self._keys = np.random.default_rng(member_seed)
        self.generator = torch.Generator().manual_seed(int(self._keys.integers(0, 2**24)))

    def batch_order(self, n_rows: int) -> Tensor:
        return torch.randperm(n_rows, generator=self.generator)

    def mask_key(self) -> int:
        return int(self._keys.bit_generator.random_raw()) >> 1

    def keep_mask(self, shape: tuple[int, int, int], p_drop: float, device: torch.device) -> Tensor:
        """Return booleans, each False with probability `p_drop`."""
        key = self.mask_key()
        if device.type != "cpu":
            generator = torch.Generator(device).manual_seed(key)
            return torch.rand(shape, generator=generator, device=device) >= p_drop
        return torch.from_numpy(dropout.keep_mask(key, p_drop, shape))
