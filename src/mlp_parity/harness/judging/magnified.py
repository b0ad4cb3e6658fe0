"""Watching a few more steps, with alpha and epsilon as large as the gradient.

At their usual sizes, and on unscaled data above all, their effect can be below the rounding of a
step. A mistake in them would then pass unseen, or look like another.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mlp_parity.harness.families.mlp.port import PortCall
from mlp_parity.harness.judging.steps.findings import UNEXPLAINED, Cause, Finding, Unverified
from mlp_parity.harness.judging.steps.fit import Brief
from mlp_parity.harness.judging.steps.following import Follower
from mlp_parity.harness.judging.steps.watch import WatchedRun, watch
from mlp_parity.harness.ports import PortError

_RULES_OF = {
    "alpha": {"penalty-scale", "penalty-last-batch", "penalty-on-bias", "decoupled-decay"},
    "epsilon": {"adam-epsilon"},
}
_SHOWN = {*_RULES_OF["alpha"], *_RULES_OF["epsilon"], "loss-factor", UNEXPLAINED}
_STEPS = 12


def with_magnified(call: PortCall, run: WatchedRun, allowed: Collection[str]) -> list[Finding]:
    """The run's findings, and those of the magnified steps."""
    findings, follower = run.findings, run.fits[0].follower
    broken = {each.id for each in findings if isinstance(each, Cause)} - {*allowed}
    if follower is None or not run.fits[0].ledger.firsts or broken - _SHOWN:
        return findings
    if not (params := _larger_settings(follower)):
        return findings
    how = " and ".join(f"{name}={value:g}" for name, value in params.items())
    again = _watch_briefly(call, run, params, allowed)
    if again is None or (other := again.fits[0].follower) is None:
        reason = f"the penalty is below rounding here, and the port cannot be watched with {how}"
        is_seen = follower.sees_penalty or not follower.right.alpha
        return findings if is_seen else [*findings, Unverified("penalty-scale", reason)]
    shown = set(_SHOWN)
    for name, asked in params.items():
        used, usual = getattr(other.update, name), getattr(follower.update, name)
        # A port may fix a setting at the case's value. Its penalty must then show in the case.
        is_fixed = math.isclose(used, usual, rel_tol=0.01) or used < 1e-3 * asked
        if is_fixed and (name == "epsilon" or follower.sees_penalty or broken):
            shown -= _RULES_OF[name]
    found = [
        replace(each, found=f"given {how} to make it visible, {each.found}")
        for each in again.findings
        if isinstance(each, Cause) and each.id in shown
    ]
    if named := {each.id for each in found} - {*allowed, UNEXPLAINED}:
        misnamed = (broken & shown) - named - {UNEXPLAINED}
        findings = [each for each in findings if getattr(each, "id", None) not in misnamed]
    return [*findings, *found]


def _larger_settings(follower: Follower) -> dict[str, float]:
    first, right = follower.frame.first, follower.right
    if not (moving := np.abs(first.gradient[first.gradient != 0])).size:
        return {}
    size = np.median(moving)
    larger = {
        "alpha": size * first.total_weight / first.weights.std() * (right.alpha > 0),
        "epsilon": size / 30 * (right.solver == "adam"),
    }
    return {name: float(f"{v:.1g}") for name, v in larger.items() if v > 4 * getattr(right, name)}


def _watch_briefly(
    call: PortCall, run: WatchedRun, larger: dict[str, float], allowed: Collection[str]
) -> WatchedRun | None:
    params = larger | {"max_iter": math.ceil(_STEPS / len(run.fits[0].ledger.firsts[0].sizes))}
    problems = [replace(f.problem, params={**f.problem.params, **params}) for f in run.fits]
    short = call.with_params(**params)
    # Every departure is taken on, to learn which value the port really uses.
    lenient = Brief({*allowed, *_SHOWN} - {"stopping-rule", UNEXPLAINED})
    try:
        again = watch(problems, short.train, short.predict, lenient)
    except PortError:
        return None
    return again if again.fits else None
