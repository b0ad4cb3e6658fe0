"""The progress bar of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any


@dataclass
class _LateBar:
    """Opens at its first use, so that it can be pickled for a worker process and shown there."""

    total: int
    shown: Any = None

    def __call__(self, loss: float) -> None:
        from tqdm.auto import tqdm

        if self.shown is None:
            self.shown = tqdm(total=self.total, unit="epoch")
        self.shown.set_postfix(loss=f"{loss:.4g}", refresh=False)
        self.shown.update()


@contextmanager
def epoch_bar(total: int, enabled: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the loss of each finished epoch."""
    bar = _LateBar(total)
    try:
        yield bar if enabled else lambda loss: None
    finally:
        if bar.shown is not None:
            bar.shown.close()


@contextmanager
def member_bar(total: int | None, enabled: bool) -> Iterator[Callable[[], object] | None]:
    """Yield a function to call as each member of an ensemble is trained, or None."""
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="member") if enabled else nullcontext() as bar:
        yield None if bar is None else bar.update
