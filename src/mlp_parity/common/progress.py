"""The progress bar of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def epoch_bar(total: int, enabled: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the loss of each finished epoch."""
    if not enabled:
        yield lambda loss: None
        return

    from tqdm.auto import tqdm

    with tqdm(total=total, unit="epoch") as bar:

        def advance(loss: float) -> None:
            bar.set_postfix(loss=f"{loss:.4g}", refresh=False)
            bar.update()

        yield advance
