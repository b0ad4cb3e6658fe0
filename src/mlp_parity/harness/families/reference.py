"""Running scikit-learn's own MLP safely."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_INTERRUPTED = "Training interrupted by user"


@contextmanager
def quiet_and_interruptible() -> Iterator[None]:
    """Hide warnings, but for the one with which scikit-learn swallows Ctrl-C.

    It would return a half-trained model, which must be neither frozen nor compared with.
    """
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", _INTERRUPTED)
        try:
            yield
        except UserWarning as warning:
            if _INTERRUPTED in str(warning):
                raise KeyboardInterrupt from None
            raise
