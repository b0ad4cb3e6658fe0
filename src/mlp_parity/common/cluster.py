"""Sending joblib's work to a Dask cluster in a way that outlives a worker."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib

from mlp_parity.common.extras import require


@contextmanager
def on_dask(scheduler: Any) -> Iterator[None]:
    """Run joblib's tasks, such as a search's fits or RealMLP's members, on a Dask cluster.

    joblib's own Dask backend parks each large argument on one worker, and the whole call fails if
    that worker dies. Here the arguments travel with each task, so Dask can run it again anywhere.
    This needs the `dask` extra.

    Parameters
    ----------
    scheduler : str or distributed.Client
        The scheduler's address, or a client, which is left open.

    Yields
    ------
    None

    Examples
    --------
    >>> from distributed import Client
    >>> from sklearn.model_selection import cross_val_score
    >>> from mlp_parity import MLPRegressor, on_dask
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
    >>> local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    >>> with Client(**local, processes=False) as client, on_dask(client):
    ...     cross_val_score(MLPRegressor(tol=9), X, y, cv=2, n_jobs=-1).shape
    (2,)
    """
    distributed = require("distributed", "dask")
    from joblib._dask import DaskDistributedBackend

    class WithoutScattering(DaskDistributedBackend):
        def start_call(self) -> None:
            super().start_call()
            self.call_data_futures: Any = None

        def stop_call(self) -> None:
            self.call_data_futures = {}
            super().stop_call()

    with ExitStack() as stack:
        if not isinstance(scheduler, distributed.Client):
            scheduler = stack.enter_context(distributed.Client(scheduler, timeout=10))
        with joblib.parallel_config(backend=WithoutScattering(client=scheduler), n_jobs=-1):
            yield
