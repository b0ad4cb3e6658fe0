"""A view into running fits, through which the gate sees where two runs first part."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

import numpy as np


class Observer(Protocol):
    """Is shown flat vectors that it must copy to keep. For L-BFGS an evaluation is an epoch."""

    @property
    def wants_gradient(self) -> bool: ...

    def on_gradient(self, weights: np.ndarray, gradient: np.ndarray) -> None: ...

    def on_epoch(self, weights: np.ndarray, loss: float) -> None: ...


current_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    """Show `observer` every fit that this thread runs inside the block."""
    token = current_observer.set(observer)
    try:
        yield
    finally:
        current_observer.reset(token)
