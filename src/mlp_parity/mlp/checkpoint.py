"""The file from which a killed fit resumes."""

import os
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from mlp_parity.common.archive import read_archive, storable, write_archive
from mlp_parity.mlp.job import TwinJob
from mlp_parity.mlp.rules.stopping import EpochVerdict
from mlp_parity.mlp.run import TwinRun

# After each write, training runs this many times as long as the write took.
_TRAINING_PER_WRITE = 50
# A checkpoint serves any fit that differs only in these,
_HOW_IT_RUNS = ("engine", "device", "trainer_params", "verbose", "progress_bar")
# except for those of `trainer_params` that change the steps.
_CHANGE_THE_STEPS = (
    "accumulate_grad_batches",
    "gradient_clip_algorithm",
    "gradient_clip_val",
    "precision",
)


class Checkpoint:
    """A listener that saves the run after an epoch, as often as costs 2% of the time.

    `run` has not started. `given_weights` is whatever it starts from that `params` do not decide.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        run: TwinRun,
        params: Mapping[str, Any],
        given_weights: Any,
    ) -> None:
        self.path = Path(path)
        job, options = run.job, run.job.extras.trainer_params or {}
        settings = {k: storable(v) for k, v in params.items() if k not in _HOW_IT_RUNS}
        seeded = params["random_state"] is not None
        start = job.weights if seeded else given_weights, asdict(run.history)
        self.identity = {
            "fingerprint": joblib.hash((settings, job.table, run.own_validation)),
            "start": joblib.hash(start),
            "steps": {name: str(options[name]) for name in _CHANGE_THE_STEPS if name in options},
            "loss": _loss_samples(job),
        }
        self._next_write = 0.0

    def resume(self, run: TwinRun) -> None:
        """Restore `run` from the file, if there is one."""
        if not self.path.exists():
            return
        # The first release recorded only the fingerprint.
        saved = self.identity | read_archive(self.path, "checkpoint")
        ours, so_far = self.identity, run.history.losses
        same = {
            "other data or parameters": saved["fingerprint"] == ours["fingerprint"],
            "other starting weights": saved["start"] == ours["start"]
            and saved["run"]["history"]["losses"][: len(so_far)] == so_far,
            "other trainer_params": saved["steps"] == ours["steps"],
            "another loss": len(saved["loss"]) == len(ours["loss"])
            and np.allclose(saved["loss"], ours["loss"], rtol=1e-6, atol=0, equal_nan=True),
        }
        for difference, is_same in same.items():
            if not is_same:
                raise ValueError(
                    f"{self.path} is the checkpoint of a fit with {difference}. "
                    "Give this fit another path, or delete the file."
                )
        run.restore(saved["run"])

    def __call__(self, run: TwinRun, verdict: EpochVerdict) -> None:
        started = time.monotonic()
        if started >= self._next_write:
            write_archive(self.path, "checkpoint", self.identity | {"run": run.state()})
            self._next_write = started + _TRAINING_PER_WRITE * (time.monotonic() - started)


def _loss_samples(job: TwinJob) -> list[float]:
    """Know a custom loss by what it gives, for errors of every size: its code may not pickle."""
    if job.extras.custom_loss is None:
        return []
    from mlp_parity.common.torch_threads import torch_threads
    from mlp_parity.mlp.nn.objective import Objective
    from mlp_parity.mlp.nn.tensors import as_tensor

    objective = Objective(job.architecture.output, job.extras.custom_loss)
    noise = np.random.default_rng(0)
    # Rows from all over the table, and one for the largest of each output: a row of each class.
    y = job.table.y
    y = y[np.append(np.linspace(0, len(y) - 1, 256).astype(int), y.argmax(axis=0))]
    samples = []
    with torch_threads():
        for scale in 10.0 ** np.arange(-4, 9):
            errors = (scale * noise.normal(size=y.shape)).astype(y.dtype)
            for raw in (y + errors, y + np.abs(errors), errors):
                try:
                    samples.append(objective.sums(as_tensor(raw), as_tensor(y)).reported.item())
                except (ValueError, RuntimeError):  # outside the loss's domain
                    samples.append(np.nan)
    return samples
