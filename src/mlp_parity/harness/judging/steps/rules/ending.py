"""The rules of how a fit ends. They are judged on the port's own scores and weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mlp_parity.harness.judging.steps.findings import Fault, Rule, Seen, Unverified
from mlp_parity.harness.judging.steps.rules.network import output_activation
from mlp_parity.harness.judging.steps.scores import TRAINING_LOSS
from mlp_parity.harness.judging.steps.stopping import RIGHT, Course, fewest_mistakes

if TYPE_CHECKING:
    from mlp_parity.harness.judging.steps.fit import WatchedFit

# No epoch gains this much, so the stopping epoch depends on the counting alone.
UNREACHABLE_TOL = 1e9
# Mistakes that also change the training loss, which the port may be watching in good faith.
_CHANGE_THE_LOSS = (
    "decoupled-decay",
    "drop-last",
    "loss-factor",
    "loss-function",
    "penalty-last-batch",
    "penalty-on-bias",
    "penalty-scale",
    "validation-split",
)
# These leave the port with scores other than the ones that are worked out here.
_CHANGE_THE_SCORES = ("architecture", "training-rows")


def needs_no_score(course: Course) -> bool:
    problem = course.problem
    return problem["tol"] >= UNREACHABLE_TOL or problem["n_iter_no_change"] >= problem["max_iter"]


def describe_stop(course: Course, others: Sequence[Course] = ()) -> str:
    problem, last, due = course.problem, len(course.lows), course.overdue_since
    if last > problem["max_iter"]:
        return f"your port trains past max_iter={problem['max_iter']}"
    mistakes = fewest_mistakes([course, *others])
    return (
        f"{'with' if problem['early_stopping'] else 'without'} early_stopping, "
        f"tol={problem['tol']:g}, n_iter_no_change={problem['n_iter_no_change']} and "
        f"max_iter={problem['max_iter']}, your port stops after epoch {last} where it should "
        f"{f'stop after epoch {due}' if due else 'go on'}"
        + (f", as one that {' and '.join(mistakes)} does" if mistakes else "")
    )


def _stop(fit: WatchedFit) -> Seen:
    course, last = fit.course, len(fit.losses)
    if fit.ledger.samples_with_replacement:
        return
    is_certain = needs_no_score(course) or last > fit.problem["max_iter"]
    if not (fit.knows_scores or is_certain):
        yield Unverified("stopping-rule", "the port's scores could not be worked out")
    elif not course.stopped_rightly:
        doubts = _CHANGE_THE_SCORES + _CHANGE_THE_LOSS * (not fit.problem["early_stopping"])
        epoch = min(course.overdue_since or last, fit.problem["max_iter"])
        yield Fault(describe_stop(course), epoch, () if is_certain else doubts)
    elif (wrong := _wrong_epoch(fit)) and wrong < last and (score := _best_by(fit, wrong)):
        yield Fault(
            f"the epoch that is kept, {wrong}, is the best by {score}", wrong, _CHANGE_THE_SCORES
        )


def _right_epochs(fit: WatchedFit) -> list[int]:
    return fit.course.best_epochs() if fit.problem["early_stopping"] else [len(fit.losses)]


def _wrong_epoch(fit: WatchedFit) -> int | None:
    """The epoch whose weights were returned, if another one's should have been."""
    if not fit.knows_scores or fit.ledger.samples_with_replacement:
        return None
    kept = fit.epochs_returned
    return kept[-1] if kept and not set(kept) & set(_right_epochs(fit)) else None


def _best_by(fit: WatchedFit, epoch: int) -> str | None:
    """Another validation score by which this epoch is the best."""
    curves = fit.course.curves if fit.problem["early_stopping"] else {}
    rivals = (name for name in curves if name not in (RIGHT, TRAINING_LOSS))
    return next((name for name in rivals if np.argmax(curves[name]) + 1 == epoch), None)


def _kept_weights(fit: WatchedFit) -> Seen:
    last, wrong = len(fit.losses), _wrong_epoch(fit)
    if not fit.knows_scores:
        yield Unverified("best-weights", "the port's scores could not be worked out")
    elif wrong and not fit.problem["early_stopping"]:
        yield Fault(
            f"without early_stopping, the weights returned are those of epoch {wrong} of {last}",
            wrong,
            ("validation-split",),
        )
    elif wrong and not (_best_by(fit, wrong) and wrong < last and fit.course.stopped_rightly):
        best = _right_epochs(fit)[0]
        yield Fault(
            f"epoch {best} of {last} scored best, but the weights are those of epoch {wrong}",
            best,
            _CHANGE_THE_SCORES + ("stopping-rule",) * bool(_best_by(fit, wrong)),
        )


def _predictions(fit: WatchedFit) -> Seen:
    if fit.returned is None or fit.ledger.samples_with_replacement:
        return
    if None in fit.network.activations or output_activation(fit):
        yield Unverified("returned-model", "its predictions cannot be worked out for this network")
        return
    if (weights := fit.final_weights) is not None and fit.predicts_from(weights):
        return
    if fit.last_is_inferred and fit.follower and fit.follower.is_lost:
        yield Unverified("returned-model", "the weights after the last step were not seen")
        return
    seen, obtained = fit.returned.seen, fit.returned.predictions
    if (
        weights is None
        and seen
        and seen.units == fit.network.units
        and fit.predicts_from(seen.weights)
    ):
        trained = fit.after_epoch[_right_epochs(fit)[-1]]
        place = fit.network.name_of(int(np.abs(seen.weights - trained).argmax()))
        yield Fault(
            f"the weights returned are those of no epoch's end; {place} differ most",
        )
        return
    expected, _ = fit.predictor.predictions(
        fit.after_epoch[_right_epochs(fit)[-1]] if weights is None else weights
    )
    if obtained.shape != expected.shape:
        yield Fault(f"the predictions have {obtained.shape[1]} columns, not {expected.shape[1]}")
        return
    row, column = np.unravel_index(
        np.argmax(np.nan_to_num(np.abs(obtained - expected), nan=np.inf)), expected.shape
    )
    yield Fault(
        f"for held-out row {row} the model predicts {obtained[row, column]:.6g}, and the trained "
        f"network gives {expected[row, column]:.6g}",
    )


RULES = (
    Rule(
        "stopping-rule",
        "counts the epochs in a row that gain less than tol on the best validation R2 or accuracy "
        "(the best training loss, without early_stopping), and stops when the count exceeds "
        "n_iter_no_change or at max_iter",
        "after each epoch: count = count + 1 if score < best + tol else 0; best = max(best, score);"
        " stop if count > n_iter_no_change",
        at_end=_stop,
    ),
    Rule(
        "best-weights",
        "returns the weights of the first epoch with the best validation score under "
        "early_stopping, and the last weights otherwise",
        "with early_stopping, deep-copy the state_dict whenever score > best, and load it at the "
        "end",
        at_end=_kept_weights,
    ),
    Rule(
        "returned-model",
        "predicts with the network as it was trained, through the same scalers",
        "change no weight after the fit, scale new rows as the training rows were, undo any "
        "scaling of y, and clip nothing",
        at_end=_predictions,
    ),
    # Only `diagnose` tests this one: precision is no part of the algorithm.
    Rule(
        "dtype",
        "computes in float64 unless the input is float32",
        "create the layers and the tensors in the dtype of X",
    ),
)
