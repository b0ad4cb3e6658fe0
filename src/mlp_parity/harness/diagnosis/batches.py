"""Which rows each step sees: the `batch-size`, `drop-last` and `validation-split` rules."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mlp_parity.harness.diagnosis.findings import Cause, Finding
from mlp_parity.harness.diagnosis.runs import AUTO_BATCH, Run


def samples_with_replacement(run: Run) -> bool:
    """If so, the run has no epochs to speak of."""
    return any(len(np.unique(step.rows)) < len(step.rows) for step in run.steps)


def always_batches_automatically(runs: list[Run]) -> bool:
    return all(run.batch_size == min(AUTO_BATCH, run.n_training_rows) for run in runs)


def check_batch_size(run: Run) -> Iterator[Finding]:
    expected = min(run.asked_batch_size, run.n_training_rows)
    sizes = [len(step.rows) for step in run.epochs[0]]
    wrong = [size for size in sizes[:-1] or sizes if size != expected]
    if wrong or sizes[-1] > expected:
        yield Cause(
            "batch-size",
            f"with batch_size={run.probe['batch_size']!r} and {run.n_training_rows} training rows, "
            f"a batch has {(wrong or sizes[-1:])[0]} rows, not {expected}",
        )


def check_drop_last(run: Run) -> Iterator[Finding]:
    used = len(run.orders[0])
    if 0 < run.n_training_rows - used < run.batch_size:
        yield Cause("drop-last", f"an epoch uses {used} of the {run.n_training_rows} training rows")


def check_split(run: Run) -> Iterator[Finding]:
    n_rows, held_out = len(run.probe.X), run.held_out
    fraction = run.probe["validation_fraction"]
    expected = run.probe.n_held_out
    if not run.probe["early_stopping"]:
        if len(held_out):
            yield Cause(
                "validation-split",
                f"{len(held_out)} of {n_rows} rows are held out though early_stopping is off",
            )
    elif len(held_out) != expected:
        yield Cause(
            "validation-split",
            f"with validation_fraction={fraction}, {len(held_out)} of {n_rows} rows are held out, "
            f"not {expected}",
        )
    elif len(np.unique(np.diff(held_out))) == 1:
        yield Cause("validation-split", "the held-out rows are chosen by position, not at random")
