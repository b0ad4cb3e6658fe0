"""Name the rules of scikit-learn's MLP that a port breaks, by running it on small probes."""

from __future__ import annotations

import traceback
from collections import deque
from collections.abc import Callable
from pathlib import Path

from threadpoolctl import threadpool_limits

from mlp_parity.harness.diagnosis.examination import examine
from mlp_parity.harness.diagnosis.findings import RULES, Cause, Diagnosis, Unverified
from mlp_parity.harness.diagnosis.follow_ups import follow_ups
from mlp_parity.harness.diagnosis.probes import PROBES, SURVEYS, Probe
from mlp_parity.harness.diagnosis.runs import Run, run_probe
from mlp_parity.harness.ports import Port, PortError

__all__ = ["RULES", "TOLERANCE", "Cause", "Diagnosis", "Unverified", "diagnose"]

TOLERANCE = 1e-9


def diagnose(port: Port, progress: Callable[[], object] = lambda: None) -> Diagnosis:
    """Run the port on every probe, calling `progress` after each, and explain any difference.

    A port passes only by predicting what scikit-learn predicts on all of them. If it fails on the
    first probe, its `PortError` is raised; a later failure is reported along with the rest.
    """
    # Threads only slow down matrices this small.
    with threadpool_limits(1):
        runs, failures = run_probes(port, progress)
        differing = [run for run in runs if run.difference > TOLERANCE]
        causes, unverified = examine(runs) if differing else ([], [])
    if differing and not causes and not unverified:
        worst = max(differing, key=lambda run: run.difference)
        unverified.append(
            Unverified(
                "unexplained difference",
                f"no rule was seen broken, yet on the probe with {worst.probe.name} the "
                f"predictions differ from scikit-learn's by {worst.difference:.1e} of their scale",
            )
        )
    unverified += [Unverified(probe.name, _last_words(error)) for probe, error in failures.items()]
    return Diagnosis(
        port=port.name,
        causes=causes,
        unverified=unverified,
        differences={run.probe.name: run.difference for run in runs},
        errors=list(dict.fromkeys(map(str, failures.values()))),
        exit_status=1 if differing else 2 if failures else 0,
    )


def run_probes(
    port: Port, progress: Callable[[], object] = lambda: None
) -> tuple[list[Run], dict[Probe, PortError]]:
    """The runs that finished, and the port's error on each probe where it did not."""
    runs: list[Run] = []
    failures = {}
    waiting = deque(PROBES)
    while waiting:
        probe = waiting.popleft()
        try:
            runs.append(run_probe(port, probe))
        except PortError as error:
            if not runs:
                raise
            failures[probe] = error
        else:
            if probe in SURVEYS:
                waiting.extend(follow_ups(runs[-1]))
        progress()
    return runs, failures


def _last_words(error: PortError) -> str:
    if (cause := error.__cause__) is None:
        return str(error)
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    return (
        f"the port raised {type(cause).__name__}: {cause} "
        f"({Path(frame.filename).name}, line {frame.lineno})"
    )
