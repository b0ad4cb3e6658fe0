"""Short further runs, for what the case's own fit leaves too faint to judge."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import scipy.sparse

from mlp_parity.harness.families.mlp.port import PortCall
from mlp_parity.harness.families.mlp.wrappers import WholeModel
from mlp_parity.harness.goldens.traces import PREDICTIONS, Recording
from mlp_parity.harness.judging.metric import OutputError, output_errors
from mlp_parity.harness.judging.steps.findings import UNEXPLAINED, Cause, Fault, Finding, Unverified
from mlp_parity.harness.judging.steps.fit import Brief
from mlp_parity.harness.judging.steps.following import Follower
from mlp_parity.harness.judging.steps.rules import RULES
from mlp_parity.harness.judging.steps.rules.network import IMPLAUSIBLE, initial_values, narrowness
from mlp_parity.harness.judging.steps.watch import WatchedRun, watch
from mlp_parity.harness.ports import PortError

_RULES_OF = {
    "alpha": {"penalty-scale", "penalty-last-batch", "penalty-on-bias", "decoupled-decay"},
    "epsilon": {"adam-epsilon"},
}
_SHOWN = {*_RULES_OF["alpha"], *_RULES_OF["epsilon"], "loss-factor", UNEXPLAINED}
_STEPS, _MORE_SEEDS = 12, 3
_FAR_ROWS, _STRETCH = 256, 8
_DOUBTFUL, _MORE_STARTS = 0.05, 12


def with_magnified(call: PortCall, run: WatchedRun, allowed: Collection[str]) -> list[Finding]:
    """The run's findings, and those of a few more steps with alpha and epsilon made large.

    At their usual sizes, and on unscaled data above all, their effect can be below the rounding of
    a step. A mistake in them would then pass unseen, or look like another.
    """
    findings, follower = run.findings, run.fits[0].follower
    broken = _broken(run) - {*allowed}
    if follower is None or not run.fits[0].ledger.firsts or broken - _SHOWN:
        return findings
    if not (params := _larger_settings(follower)):
        return findings
    epochs = math.ceil(_STEPS / len(run.fits[0].ledger.firsts[0].sizes))
    # Every departure is taken on, to learn which value the port really uses.
    lenient = Brief({*allowed, *_SHOWN} - {"stopping-rule", UNEXPLAINED})
    again = _watch_again(call, run, params | {"max_iter": epochs}, lenient)
    # A decay that bypasses Adam's moments diverges long before a penalty would.
    mild = float(f"{0.01 * follower.frame.first.total_weight / follower.frame.first.rate:.1g}")
    is_lost = again is None or UNEXPLAINED in _broken(again)
    if is_lost and params.get("alpha", 0) > mild:
        milder = _watch_again(call, run, params | {"alpha": mild, "max_iter": epochs}, lenient)
        if milder and "decoupled-decay" in _broken(milder):
            again, params = milder, params | {"alpha": mild}
    how = " and ".join(f"{name}={value:g}" for name, value in params.items())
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


def narrow_start(call: PortCall, run: WatchedRun) -> list[Finding]:
    """A small network has few biases. If their range looks narrow, draw more from other seeds."""
    fit = run.fits[0]
    if _broken(run) & {"init", "architecture"}:
        return []
    starts = [initial_values(fit, fit.problem["activation"])]
    for offset in range(1, _MORE_STARTS + 1):
        chance, kind = narrowness(starts)
        if chance < IMPLAUSIBLE:
            found = f"on {len(starts)} seed(s), the {kind} start well inside scikit-learn's bounds"
            return [RULES["init"].cause(Fault(found), 1, 1)]
        if chance > _DOUBTFUL:
            break
        seed = (fit.problem["random_state"] + offset) % 2**32
        params = {"random_state": seed, "max_iter": 1}
        if (again := _watch_again(call, run, params, Brief(explains=False))) is None:
            break
        start = initial_values(again.fits[0], fit.problem["activation"])
        if all(map(np.array_equal, start.values(), starts[-1].values())):
            break
        starts.append(start)
    return []


def far_predictions(call: PortCall, model: WholeModel, run: WatchedRun) -> list[Finding]:
    """A clamp or an activation after the network may leave every held-out row as it is."""
    fit, X = run.fits[0], call.rows("X_test")[:_FAR_ROWS]
    is_plain = len(run.fits) == 1 and isinstance(X, np.ndarray) and fit.is_followed
    if not is_plain or (weights := fit.final_weights) is None or not fit.predicts_from(weights):
        return []
    far = X + _STRETCH * (X - X.mean(axis=0)) * np.where(np.arange(len(X)) % 2, 1, -1)[:, None]
    try:
        with np.errstate(all="ignore"):
            (seen,) = model.rows_seen(far := far.astype(X.dtype))
            seen = seen.toarray() if scipy.sparse.issparse(seen) else seen
            predictor = replace(fit.predictor, problem=replace(fit.problem, X_new=seen))
            expected, tolerance = predictor.predictions(weights)
            gaps = np.abs(call.predict(run.model, far) - expected) - _STRETCH * tolerance
    except (ValueError, PortError):
        return []  # An encoder may refuse rows that it has no levels for.
    if not (gaps[np.isfinite(gaps)] > 0).any():
        return []
    found = "on rows far from the mean, the model does not predict what the trained network gives"
    return [RULES["returned-model"].cause(Fault(found), None, None)]


def errors_on_another_seed(
    call: PortCall, golden: Recording, missed: list[OutputError]
) -> tuple[int, list[OutputError]] | None:
    """A seed on which the held-out error is within a tolerance that comes from seeds.

    scikit-learn itself misses such a tolerance on about one seed in a hundred, and so does a port
    of the same algorithm. A tolerance in the user's units is about this very model, and stands.
    """
    if any(each.absolute and not each.holds for each in missed):
        return None
    for offset in range(1, _MORE_SEEDS + 1):
        seed = (call.params["random_state"] + offset) % 2**32
        predictions = call.with_params(random_state=seed).run()[PREDICTIONS]
        errors = output_errors(call.case, golden.trace[PREDICTIONS], predictions)
        if all(each.holds for each in errors):
            return seed, errors
    return None


def _broken(run: WatchedRun) -> set[str]:
    return {each.id for each in run.findings if isinstance(each, Cause)}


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


def _watch_again(
    call: PortCall, run: WatchedRun, params: dict[str, float], brief: Brief
) -> WatchedRun | None:
    problems = [replace(f.problem, params={**f.problem.params, **params}) for f in run.fits]
    short = call.with_params(**params)
    try:
        again = watch(problems, short.train, short.predict, brief)
    except PortError:
        return None
    return again if again.fits else None
