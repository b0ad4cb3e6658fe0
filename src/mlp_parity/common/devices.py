"""The `device=` parameter."""

import numpy as np
import torch
from numpy.typing import DTypeLike


def resolve_device(device: str | torch.device, dtype: DTypeLike = "float32") -> torch.device:
    """Return the torch device, or say why this machine cannot compute on it."""
    try:
        resolved = torch.device(device)
        torch.zeros(1, device=resolved).cpu()
    # torch raises each of these for a backend that is missing, depending on the backend.
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(
            f"device={device!r} is not available on this machine ({reason}). Use device='cpu'."
        ) from error
    if resolved.type == "mps" and np.dtype(dtype) == np.float64:
        raise ValueError(f"device={device!r} has no float64. Pass X as float32.")
    return resolved
