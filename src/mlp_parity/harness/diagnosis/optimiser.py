"""Judge the fitted update: the `loss-factor`, `adam-epsilon` and `learning-rate` rules."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mlp_parity.harness.diagnosis.findings import Cause, Finding, Unverified
from mlp_parity.harness.diagnosis.gradients import backpropagates_by_hand, loss_factor
from mlp_parity.harness.diagnosis.probes import EPSILON, PENALTY, SETTINGS
from mlp_parity.harness.diagnosis.updates import Updates
from mlp_parity.harness.ports import reference_defaults

_SHOWN_BY = {
    PENALTY: "penalty-scale, penalty-last-batch, penalty-on-bias, decoupled-decay",
    EPSILON: "adam-epsilon",
    SETTINGS: "learning-rate",
}


def check_explained(updates: Updates) -> Iterator[Finding]:
    unexplained = updates.runs.keys() - updates.fitted.keys()
    if missing := [rules for probe, rules in _SHOWN_BY.items() if probe in unexplained]:
        yield Unverified(
            ", ".join(missing),
            "no Adam with an L2 penalty reproduces the port's steps. Look for gradient clipping, "
            "another optimiser or a variant of Adam, or another kind of penalty",
        )


def check_loss(updates: Updates) -> Iterator[Finding]:
    for run in updates.runs.values():
        first = loss_factor(run, run.steps[0])
        if first is None and not (backpropagates_by_hand(run) and EPSILON in updates.fitted):
            yield Unverified("loss-factor", "the gradient of the port's loss could not be read")
            continue
        left_over = first[1] if first else 0
        if left_over > 1e-4:
            yield Cause("loss-factor", "your gradient is not that of a squared error against y")
            continue
        if left_over > 1e-10 and not run.single_precision:
            yield Cause("dtype", "y or the loss is rounded to float32 on the way")
        if updates.rescaling != 1 and run.probe is not EPSILON:
            continue
        outputs = run.probe.y.shape[1]
        for index, factor in enumerate(updates.loss_factors(run)):
            if abs(factor - 1) > 1e-4:
                yield Cause(
                    "loss-factor",
                    f"on {len(run.steps[index].rows)} rows of {outputs} output{'s' * (outputs > 1)}"
                    f", your data gradient is {factor:.3g} times scikit-learn's",
                )


def check_epsilon(updates: Updates, at_default: bool) -> Iterator[Finding]:
    if EPSILON not in updates.fitted:
        return
    fit, epsilon = updates.fitted[EPSILON].fit, updates.epsilon
    asked = reference_defaults()["epsilon"] if at_default else EPSILON["epsilon"]
    if fit.epsilon_under_root:
        yield Cause("adam-epsilon", "epsilon is added under the root")
    elif not fit.correction.near(0, 1):
        how = "added after bias correction, as in torch" if fit.correction.near(0.5) else None
        yield Cause("adam-epsilon", f"epsilon is {how or 'rescaled wrongly from step to step'}")
    elif not epsilon.near(asked):
        yield Cause("adam-epsilon", f"epsilon={asked:g} is run as {epsilon.value:.3g}")
    elif not fit.correction.sharper_than(0.25):
        yield Unverified("adam-epsilon", "the port's gradients never came near epsilon")


def check_settings(updates: Updates) -> Iterator[Finding]:
    for update in filter(None, map(updates.fitted.get, (SETTINGS, PENALTY, EPSILON))):
        rates, probe = update.fit.rates, update.run.probe
        if np.ptp(rates) > 5e-3 * abs(rates[0]):
            yield Cause(
                "learning-rate",
                f"the rate moves between {rates.min():.3g} and {rates.max():.3g} during training",
            )
        wrong = [
            f"{name}={probe[name]:g} is run as {estimate.value:.3g}"
            for name, estimate in update.fit.settings.items()
            if not estimate.near(probe[name])
        ]
        if wrong:
            yield Cause("learning-rate", ", ".join(wrong))
