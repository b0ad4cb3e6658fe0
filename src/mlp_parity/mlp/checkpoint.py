"""The file from which a killed fit resumes."""

import os
import time
from pathlib import Path

from mlp_parity.common.archive import read_archive, write_archive
from mlp_parity.mlp.rules.stopping import Verdict
from mlp_parity.mlp.run import Run

# After each write, training runs this many times as long as the write took.
_TRAINING_PER_WRITE = 50


class Checkpoint:
    """A listener that saves the run after an epoch, as often as costs 2% of the time."""

    def __init__(self, path: str | os.PathLike[str], fingerprint: str) -> None:
        self.path = Path(path)
        self.fingerprint = fingerprint
        self._next_write = 0.0

    def resume(self, run: Run) -> None:
        """Restore `run` from the file, if there is one."""
        if not self.path.exists():
            return
        saved = read_archive(self.path, "checkpoint")
        if saved["fingerprint"] != self.fingerprint:
            raise ValueError(
                f"{self.path} is the checkpoint of a fit with other data or parameters. "
                "Give this fit another path, or delete the file."
            )
        run.restore(saved["run"])

    def __call__(self, run: Run, verdict: Verdict) -> None:
        started = time.monotonic()
        if started >= self._next_write:
            content = {"fingerprint": self.fingerprint, "run": run.state()}
            write_archive(self.path, "checkpoint", content)
            self._next_write = started + _TRAINING_PER_WRITE * (time.monotonic() - started)
