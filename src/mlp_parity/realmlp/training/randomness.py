"""A member's random choices, from one seed and without touching a global generator."""

import numpy as np
import torch
from torch import Tensor

from mlp_parity.realmlp.training import dropout


class Stream:
    """One member's draws. The first member's `generator` gives pytabkit's numbers."""

    def __init__(self, seed: int, member: int = 0) -> None:
        member_seed = np.random.RandomState(seed).randint(0, 2**31 - 1, size=member + 1)[member]
        self._keys = np.random.default_rng(member_seed)
        self.generator = torch.Generator().manual_seed(int(self._keys.integers(0, 2**24)))

    def batch_order(self, n_rows: int) -> Tensor:
        return torch.randperm(n_rows, generator=self.generator)

    def seed(self) -> int:
        return int(self._keys.integers(2**31))

    def mask_keys(self, n_steps: int) -> np.ndarray:
        return self._keys.bit_generator.random_raw(n_steps) >> np.uint64(1)

    def keep_mask(self, shape: tuple[int, int, int], p_drop: float, device: torch.device) -> Tensor:
        """Return booleans, each False with probability `p_drop`."""
        key = self.mask_keys(1).item()
        if device.type != "cpu":
            generator = torch.Generator(device).manual_seed(key)
            return torch.rand(shape, generator=generator, device=device) >= p_drop
        return torch.from_numpy(dropout.keep_mask(key, p_drop, shape))
