"""Where trials run: in this process, in joblib's workers, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import joblib

from mlp_parity.common.cluster import on_dask
from mlp_parity.common.threads import thread_share

_WORTH_STARTING = 60


@dataclass(frozen=True)
class Workers:
    """With `jobs` None, many items get a process for each core that we may use."""

    jobs: int | None = 1
    scheduler: str | None = None

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Yield the results in the order of `items`."""
        tasks = [joblib.delayed(function)(item) for item in items]
        if self.scheduler:
            with on_dask(self.scheduler):
                yield from joblib.Parallel(batch_size=1, return_as="generator")(tasks)
        else:
            jobs = self.jobs or (min(thread_share(), 8) if len(tasks) >= _WORTH_STARTING else 1)
            yield from joblib.Parallel(jobs, batch_size=1, return_as="generator")(tasks)
