"""The port's update rule, as fitted on the three probes that show it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mlp_parity.harness.diagnosis.adam import Estimate
from mlp_parity.harness.diagnosis.gradients import backpropagates_by_hand, fit_update, loss_factor
from mlp_parity.harness.diagnosis.probes import EPSILON, PENALTY, SETTINGS, Probe
from mlp_parity.harness.diagnosis.runs import Run
from mlp_parity.harness.ports import reference_defaults


def read_updates(runs: Mapping[Probe, Run]) -> Updates:
    """A summed loss is a mistake only if the port does not average its gradient afterwards."""
    readings = [Updates(runs, divided=False)]
    run = next(iter(runs.values()))
    if any(factor > run.batch_size / 10 for factor in readings[0].loss_factors(run, seen=True)):
        readings.append(Updates(runs, divided=True))
    return max(readings, key=lambda each: (len(each.fitted), each.knows_epsilon(1.0)))


class Updates:
    def __init__(self, runs: Mapping[Probe, Run], divided: bool) -> None:
        self.runs, self.divided = runs, divided
        fits = {p: fit_update(runs[p], divided) for p in (PENALTY, SETTINGS, EPSILON) if p in runs}
        self.fitted = {probe: update for probe, update in fits.items() if update}
        self.rescaling = self._rescaling()

    def knows_epsilon(self, rescaling: float) -> bool:
        """Whether epsilon then comes out as the probe's or as the default."""
        if EPSILON not in self.fitted:
            return False
        fit = self.fitted[EPSILON].fit
        power = 0.5 if fit.epsilon_under_root else 1
        known = np.array([EPSILON["epsilon"], reference_defaults()["epsilon"]]) ** power
        return bool(np.isclose(fit.epsilon.value * rescaling, known, rtol=0.1, atol=0).any())

    def _rescaling(self) -> float:
        """What the gradient is multiplied by after the point where it was seen.

        Adam takes the same steps when gradient, penalty and epsilon are scaled alike. So such a
        factor shows only in epsilon, and is believed where it gives a likelier story.
        """
        if (run := self.runs.get(EPSILON)) is None:
            return 1.0
        if backpropagates_by_hand(run):
            outputs, rows = run.probe.y.shape[1], run.batch_size
            likely = [a * b for a in (1.0, 2.0) for b in (1, 1 / outputs, rows)]
        else:
            likely = [1.0, *(1 / factor for factor in self.loss_factors(run, seen=True)[:1])]
        return next(filter(self.knows_epsilon, likely), 1.0)

    def loss_factors(self, run: Run, seen: bool = False) -> list[float]:
        """Each first-epoch step's multiple of the right data gradient, as used or as `seen`."""
        found = [(loss_factor(run, step), len(step.rows)) for step in run.epochs[0]]
        factors = [each[0] / (rows if self.divided else 1) for each, rows in found if each]
        return factors if seen else [factor * self.rescaling for factor in factors or [1.0]]

    @property
    def epsilon(self) -> Estimate:
        return self.fitted[EPSILON].fit.epsilon.times(self.rescaling)

    @property
    def keeps_default_settings(self) -> bool:
        """Whether the rate, both betas and epsilon all stay at their defaults when told not to."""
        if SETTINGS not in self.fitted or EPSILON not in self.fitted:
            return False
        settings = self.fitted[SETTINGS].fit.settings | {"epsilon": self.epsilon}
        return all(estimate.near(reference_defaults()[name]) for name, estimate in settings.items())
