"""Sending joblib's work to a Dask cluster in a way that outlives a worker."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib

from mlp_parity.common.extras import require


@contextmanager
def on_dask(scheduler: Any) -> Iterator[None]:
    """Run joblib's tasks, such as a search's fits, on a scheduler's address or a Dask `Client`.

    joblib's own Dask backend parks each large argument on one worker, and the whole call fails if
    that worker dies. Here the arguments travel with each task, so Dask can run it again anywhere.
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
