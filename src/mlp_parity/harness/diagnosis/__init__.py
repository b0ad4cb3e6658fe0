"""Name the rules of scikit-learn's MLP that a port breaks, by running it on small probes."""

from collections import deque
from collections.abc import Callable

from mlp_parity.harness.diagnosis.examination import TOLERANCE, Diagnosis, conclude
from mlp_parity.harness.diagnosis.follow_ups import follow_ups
from mlp_parity.harness.diagnosis.offers import Offer
from mlp_parity.harness.diagnosis.probes import probes_for
from mlp_parity.harness.diagnosis.runs import ProbeRun
from mlp_parity.harness.judging.steps.findings import Cause, Unverified
from mlp_parity.harness.judging.steps.rules import RULES
from mlp_parity.harness.ports import Port

__all__ = ["RULES", "TOLERANCE", "Cause", "Diagnosis", "Unverified", "diagnose"]


def diagnose(
    port: Port, progress: Callable[[], object] = lambda: None, *, classifier: bool = False
) -> Diagnosis:
    """Run the port on every probe, calling `progress` after each, and explain any difference.

    A port passes only by predicting what scikit-learn predicts on all of them. If it cannot run
    even the plainest probe, its `PortError` is raised.
    """
    offer = Offer(port)
    return conclude(port.name, run_probes(offer, classifier, progress), offer)


def run_probes(
    offer: Offer, classifier: bool = False, progress: Callable[[], object] = lambda: None
) -> list[ProbeRun]:
    runs: list[ProbeRun] = []
    waiting = deque(probes_for(classifier))
    while waiting:
        probe = waiting.popleft()
        # Once the probes that show the update best have found it wrong, the rest add nothing.
        explains = probe.shows_update or not any(run.update_causes for run in runs)
        if run := offer.run(probe, explains):
            runs.append(run)
            waiting.extend(follow_ups(run) if probe.is_survey else ())
        progress()
    return runs
