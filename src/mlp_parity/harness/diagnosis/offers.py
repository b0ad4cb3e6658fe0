"""Finding out what a port offers, and keeping the probes within that."""

import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlp_parity.harness.diagnosis.probes import CLASSIFICATIONS, REGRESSIONS, SETTINGS, Probe, Task
from mlp_parity.harness.diagnosis.runs import ProbeRun, run_probe
from mlp_parity.harness.judging.steps.findings import Unverified
from mlp_parity.harness.ports import Port, PortError
from mlp_parity.mlp.rules.batches import AUTO_BATCH_SIZE

_FIXED_SETTINGS = Unverified(
    "fixed settings",
    f"the port takes none of {', '.join(SETTINGS)}. It was judged at scikit-learn's defaults for "
    "them, and is wrong for any other value",
)


class Offer:
    """`lacking` is what a port should offer and does not; `left_out` is what it need not."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.lacking: list[Unverified] = []
        self.left_out: list[Unverified] = []
        self.errors: list[str] = []
        self.has_fixed_settings = False
        self._needs_a_batch_size = False
        self._plain: Probe | None = None
        self._takes: dict[Any, bool] = {}

    def run(self, probe: Probe, explains: bool = True) -> ProbeRun | None:
        """None if nothing of the probe is left that the port can run."""
        try:
            run = self._run(self._within(probe), explains)
        except PortError as error:
            if probe.optional:
                self.left_out.append(Unverified(probe.name, _last_words(error)))
            elif self._narrow(self._within(probe), error):
                return self.run(probe, explains)
            else:
                self._note(probe.name, error)
            return None
        if not self._ignores(run):
            return run
        if probe.optional:
            self.left_out.append(Unverified(probe.name, f"the port ignores {probe.ignorable[0]}"))
            return None
        self.has_fixed_settings = True
        self.lacking.append(_FIXED_SETTINGS)
        return self._run(self._within(probe), explains)

    def _within(self, probe: Probe) -> Probe:
        refused = [
            key for key, value in probe.params.items() if not self._takes.get((key, value), True)
        ]
        probe = probe.without([*refused, *(SETTINGS if self.has_fixed_settings else ())])
        if self._plain and not self._takes.get(probe.task, True):
            return replace(probe, task=self._plain.task)
        return probe

    def _run(self, probe: Probe, explains: bool = False) -> ProbeRun:
        if self._needs_a_batch_size and probe.params.get("batch_size", "auto") == "auto":
            probe = replace(probe, params=probe.params | {"batch_size": AUTO_BATCH_SIZE})
        run = run_probe(self.port, probe, explains)
        predictions, task = run.watched.predictions, probe.task
        is_fixed = predictions is not None and predictions.shape[1] != task.columns
        if is_fixed and predictions is not None and predictions.shape[1] in (1, 2, 3):
            raise PortError(f"the port predicts {predictions.shape[1]} column(s) for {task.name}")
        return run

    def _ignores(self, run: ProbeRun) -> bool:
        keys = run.probe.params.keys() & run.probe.ignorable
        if not keys or run.watched.predictions is None:
            return False
        try:
            others = self._run(run.probe.without(keys)).watched.predictions
        except PortError:
            return False
        return others is not None and np.array_equal(run.watched.predictions, others)

    def _narrow(self, probe: Probe, error: PortError) -> bool:
        """Try each thing that the probe asks for alone. Return whether any was newly refused."""
        if self._plain is None:
            self._plain = self._plainest(probe, error)
            if self._needs_a_batch_size:
                return True
        plain = self._plain
        trials: dict[Any, tuple[str, Probe]] = {
            probe.task: (probe.task.name, replace(plain, task=probe.task))
        }
        for key, value in probe.params.items():
            trials[key, value] = f"{key}={value!r}", plain.varied("", **{key: value})
        narrowed = False
        for asked, (words, trial) in trials.items():
            if asked not in self._takes:
                failure = self._failure(trial)
                self._takes[asked] = failure is None
                if failure:
                    self._note(words, failure)
                    narrowed = True
        return narrowed

    def _plainest(self, probe: Probe, error: PortError) -> Probe:
        tasks: tuple[Task, ...] = CLASSIFICATIONS if probe.task.classes else REGRESSIONS
        usual = {"max_iter": 2, "random_state": 0, "hidden_layer_sizes": (12, 8)}
        for keys in (["max_iter", "random_state"], usual, ["random_state"], []):
            for task in tasks:
                plain = Probe("", task, probe.n_rows, {key: usual[key] for key in keys})
                if self._failure(plain) is None:
                    return plain
        if self._needs_a_batch_size:
            raise error
        self._needs_a_batch_size = True
        plain = self._plainest(probe, error)
        self._note("batch_size='auto'", error)
        return plain

    def _failure(self, probe: Probe) -> PortError | None:
        try:
            self._run(probe)
        except PortError as error:
            return error
        return None

    def _note(self, subject: str, error: PortError) -> None:
        reason = _last_words(error)
        key = subject.partition("=")[0]
        # A parameter that the port lacks is listed once, and not for each of its values.
        if not any(
            each.subject.partition("=")[0] == key and each.reason == reason for each in self.lacking
        ):
            self.lacking.append(Unverified(subject, reason))
        if error.__cause__ and str(error) not in self.errors:
            self.errors.append(str(error))


def _last_words(error: PortError) -> str:
    if (cause := error.__cause__) is None:
        return str(error)
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    return (
        f"the port raised {type(cause).__name__}: {cause} "
        f"({Path(frame.filename).name}, line {frame.lineno})"
    )
