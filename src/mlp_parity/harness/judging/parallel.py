"""Where trials run: in this process, in joblib's workers, or on a Dask cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import joblib

from mlp_parity.common.cluster import on_dask


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    scheduler: str | None = None

    def map(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        on_progress: Callable[[int, int], None],
    ) -> list[Any]:
        """Return the results in the order of `items`."""
        tasks = [joblib.delayed(function)(item) for item in items]
        on_progress(0, len(tasks))
        if self.scheduler:
            with on_dask(self.scheduler):
                return joblib.Parallel(batch_size=1)(tasks)
        results = []
        for result in joblib.Parallel(self.jobs, return_as="generator")(tasks):
            results.append(result)
            on_progress(len(results), len(tasks))
        return results
