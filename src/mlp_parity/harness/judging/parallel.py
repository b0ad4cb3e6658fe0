"""Where trials run: in this process, in joblib's workers, or on a Dask cluster."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib

from mlp_parity.common.cluster import on_dask
from mlp_parity.common.threads import thread_share

_WORTH_STARTING = 60
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


@dataclass(frozen=True)
class Workers:
    """With `jobs` None, many items get a process for each core that we may use."""

    jobs: int | None = 1
    scheduler: str | None = None

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Yield the results in the order of `items`."""
        if self.scheduler:
            with on_dask(self.scheduler):
                yield from _in_order(function, items, None)
        else:
            jobs = self.jobs or (min(thread_share(), 8) if len(items) >= _WORTH_STARTING else 1)
            yield from _in_order(partial(_in_worker, os.getpid(), function), items, jobs)


def _in_order(function: Callable[[Any], Any], items: Sequence[Any], jobs: int | None) -> Any:
    tasks = map(joblib.delayed(function), items)
    return joblib.Parallel(jobs, batch_size=1, return_as="generator")(tasks)


def _in_worker(caller: int, function: Callable[[Any], Any], item: Any) -> Any:
    """Keep the collector off a worker's imports. Without psutil, joblib runs it each second."""
    if os.getpid() == caller:
        return function(item)
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    n_modules = len(sys.modules)
    result = function(item)
    if len(sys.modules) > n_modules:
        gc.freeze()
    return result
