"""When the port stops and what it returns: the `stopping-rule` and `best-weights` rules.

Both are judged on the port's own curve, so that its other mistakes do not matter.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mlp_parity.harness.diagnosis.curves import RIGHT, Curves, StoppingRule, score_curves
from mlp_parity.harness.diagnosis.findings import Cause, Finding, Unverified
from mlp_parity.harness.diagnosis.probes import UNREACHABLE_TOL
from mlp_parity.harness.diagnosis.runs import Run

# Mistakes that also change the training loss, which the port may be watching in good faith.
_CHANGE_THE_LOSS = {
    "decoupled-decay",
    "drop-last",
    "loss-factor",
    "penalty-last-batch",
    "penalty-on-bias",
    "penalty-scale",
}
_MOST_MISTAKES_NAMED = 3


def check_stopping(runs: Sequence[Run], causes: set[str]) -> Iterator[Finding]:
    """`causes` are those found under the other rules."""
    scored = {run: score_curves(run) for run in runs}
    stopping = [
        finding
        for early in (True, False)
        for finding in _check_stops(
            {run: curves for run, curves in scored.items() if run.probe["early_stopping"] == early},
            causes,
        )
    ]
    yield from stopping
    yield from _check_best_weights(scored, any(isinstance(each, Cause) for each in stopping))
    for run in runs:
        if not run.probe["early_stopping"] and not len(run.held_out):
            yield from _check_last_weights(run)


def _needs_no_score(run: Run) -> bool:
    probe = run.probe
    return probe["tol"] >= UNREACHABLE_TOL or probe["n_iter_no_change"] >= probe["max_iter"]


def _rounding(run: Run, curves: Curves) -> float:
    return (1e-5 if run.single_precision else 1e-7) * max(1, np.abs(curves[RIGHT]).max())


def _follows(rule: StoppingRule, run: Run, curves: Curves) -> bool:
    probe, n_epochs = run.probe, len(run.epochs)
    if n_epochs > probe["max_iter"]:
        return False
    allowed = {n_epochs, None} if n_epochs == probe["max_iter"] else {n_epochs}
    tols = probe["tol"] + _rounding(run, curves) * np.array([0, -1, 1])
    return any(rule.stop(curves, tol, probe["n_iter_no_change"]) in allowed for tol in tols)


def _check_stops(scored: dict[Run, Curves | None], causes: set[str]) -> Iterator[Finding]:
    judged, doubts = {}, []
    for run, curves in scored.items():
        if curves is None and not _needs_no_score(run):
            doubts.append("the port's scores could not be worked out")
            continue
        curves = curves or {RIGHT: np.zeros(len(run.epochs))}
        confounded = set() if run.probe["early_stopping"] else causes & _CHANGE_THE_LOSS
        if bool(len(run.held_out)) != run.probe["early_stopping"]:
            confounded.add("validation-split")
        if _needs_no_score(run) or not confounded:
            judged[run] = curves
        elif not _follows(StoppingRule(), run, curves):
            blamed = ", ".join(sorted(confounded))
            doubts.append(
                f"it stops at another epoch than expected, which may follow from {blamed}"
            )
    broken = [run for run, curves in judged.items() if not _follows(StoppingRule(), run, curves)]
    if broken:
        yield Cause("stopping-rule", _describe(broken[0], judged))
    elif doubts:
        yield Unverified("stopping-rule", doubts[0])


def _describe(run: Run, judged: dict[Run, Curves]) -> str:
    probe = run.probe
    if len(run.epochs) > probe["max_iter"]:
        return f"your port trains past max_iter={probe['max_iter']}"
    mode = "with" if probe["early_stopping"] else "without"
    due = StoppingRule().stop(judged[run], probe["tol"], probe["n_iter_no_change"])
    mistakes = _fewest_mistakes(judged)
    return (
        f"{mode} early_stopping, tol={probe['tol']:g} and n_iter_no_change="
        f"{probe['n_iter_no_change']}, your port stops after epoch {len(run.epochs)} where it "
        f"should {f'stop after epoch {due}' if due else 'go on'}"
        + (f"; it {' and '.join(mistakes)}" if mistakes else "")
    )


def _fewest_mistakes(judged: dict[Run, Curves]) -> list[str] | None:
    """The known mistakes that every simplest account of the stopping epochs needs."""
    shared = min(judged.values(), key=len)
    rules: dict[StoppingRule, list[str]] = {StoppingRule(): []}
    for _ in range(_MOST_MISTAKES_NAMED):
        added = {
            neighbour: [mistake, *mistakes]
            for rule, mistakes in rules.items()
            for neighbour, mistake in rule.neighbours(shared)
            if neighbour not in rules
        }
        rules |= added
        fitting = [rule for rule in added if all(_follows(rule, *run) for run in judged.items())]
        if fitting:
            return [m for m in added[fitting[0]] if all(m in added[rule] for rule in fitting)]
    return None


def _epochs_returned(run: Run) -> list[int]:
    """The epochs, counted from 1, that ended on the weights that the port returned."""
    assert run.returned is not None
    returned = run.returned.parameters
    return [
        number
        for number, epoch in enumerate(run.epochs, start=1)
        if any(np.array_equal(end.parameters, returned) for end in epoch[-1].afterwards[:1])
    ]


def _check_best_weights(scored: dict[Run, Curves | None], stops_wrongly: bool) -> Iterator[Finding]:
    told = False
    for run, curves in scored.items():
        if not run.probe["early_stopping"] or run.returned is None or curves is None:
            continue
        scores, last = curves[RIGHT], len(run.epochs)
        best = np.flatnonzero(scores >= scores.max() - _rounding(run, curves)) + 1
        returned = _epochs_returned(run)
        if stops_wrongly:
            # The wrong rule may have its own idea of the best epoch: judge only where none could.
            rivals = [curve for name, curve in curves.items() if name != "the training loss"]
            unanimous = all(np.argmax(curve) + 1 in best for curve in rivals)
            if not unanimous or "tol" in run.probe.params:
                continue
        told = told or last not in best or len(returned) > 1
        if not set(returned) & set(best):
            kept = f"epoch {returned[0]}" if returned else "no epoch's end"
            yield Cause(
                "best-weights",
                f"epoch {best[0]} of {last} scored best, but the weights are those of {kept}",
            )
            return
    if not told:
        yield Unverified("best-weights", "no run was seen to end after its best epoch")


def _check_last_weights(run: Run) -> Iterator[Finding]:
    if run.returned and (returned := _epochs_returned(run)) and returned[0] < len(run.epochs):
        yield Cause(
            "best-weights",
            f"without early_stopping, the weights returned are those of epoch {returned[0]} of "
            f"{len(run.epochs)}",
        )
