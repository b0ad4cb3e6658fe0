"""What the processes of one distributed fit tell each other."""

from typing import Any

import lightning
import numpy as np
import torch
from torch import distributed


def world_size(module: lightning.LightningModule) -> int:
    return module._trainer.world_size if module._trainer else 1


def sum_over_processes(module: lightning.LightningModule, *values: float) -> list[float]:
    if world_size(module) == 1:
        return list(values)
    totals = torch.tensor(values, dtype=torch.float64, device=module.device)
    distributed.all_reduce(totals)
    return totals.tolist()


def gather_rows(
    module: lightning.LightningModule, batches: list[list[np.ndarray]]
) -> list[np.ndarray]:
    """Join the batches of every process, column by column, in the same order for each."""
    if world_size(module) > 1:
        by_process: list[Any] = [None] * world_size(module)
        distributed.all_gather_object(by_process, batches)
        batches = [batch for share in by_process for batch in share]
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]
