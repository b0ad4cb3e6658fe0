"""The rules of which rows each step sees."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammaln

from mlp_parity.harness.judging.steps.findings import Fault, Rule, Seen, Unverified
from mlp_parity.harness.judging.steps.rules.network import IMPLAUSIBLE, is_uniform

if TYPE_CHECKING:
    from mlp_parity.harness.judging.steps.epochs import Epoch
    from mlp_parity.harness.judging.steps.fit import WatchedFit
    from mlp_parity.harness.judging.steps.reading import Reading

# A test of every epoch has thousands of chances to go off, so it asks for more.
_TARGETS_TESTED = 3
_SURPRISE = -math.log(IMPLAUSIBLE / 1e4)


def _too_large(fit: WatchedFit, reading: Reading) -> Seen:
    if len(reading.raw) > fit.problem.batch_size:
        yield Fault(
            f"with batch_size={fit.problem['batch_size']!r}, a step takes {len(reading.raw)} rows, "
            f"not {fit.problem.batch_size}"
        )


def _sizes(fit: WatchedFit, epoch: Epoch) -> Seen:
    n_rows, sizes = max(fit.ledger.n_training_rows, epoch.n_rows), epoch.sizes
    expected = min(fit.problem.batch_size, n_rows)
    wrong = [size for size in sizes[:-1] if size != expected]
    if sizes[-1] > expected or (len(sizes) == 1 and sizes[0] < expected and epoch.number == 1):
        wrong.append(sizes[-1])
    if wrong:
        yield Fault(
            f"with batch_size={fit.problem['batch_size']!r} and {n_rows} training rows, a batch "
            f"has {wrong[0]} rows, not {expected}",
            unless=("training-rows",) * (len(sizes) == 1),
        )


def _last_batch(fit: WatchedFit, epoch: Epoch) -> Seen:
    if epoch.number == 1 and fit.ledger.drops_last_batch:
        yield Fault(
            f"an epoch uses {epoch.n_rows} of the {fit.ledger.n_training_rows} training rows"
        )


def _strangers(fit: WatchedFit, reading: Reading) -> Seen:
    if reading.kinds is None and reading.network.units[-1] == fit.problem.units[-1]:
        yield Fault("a batch holds rows that are not in X")


def _coverage(fit: WatchedFit, epoch: Epoch) -> Seen:
    ledger = fit.ledger
    n_rows = ledger.firsts[0].n_rows if ledger.drops_last_batch else ledger.n_training_rows
    if epoch.n_rows != n_rows:
        yield Fault(f"the epoch uses {epoch.n_rows} rows, and there are {n_rows} to train on")
    elif ledger.ever_used.sum() > ledger.n_training_rows:
        yield Fault("the epoch trains on rows that were held out before")


def _replacement(fit: WatchedFit, reading: Reading) -> Seen:
    if fit.ledger.samples_with_replacement:
        yield Fault("batches are sampled with replacement")
        yield Unverified(
            "batch-size, drop-last, training-rows, validation-split, stopping-rule, best-weights",
            "batches sampled with replacement make no epochs to judge",
        )


def _order(fit: WatchedFit, epoch: Epoch) -> Seen:
    """Any fresh random order will do: which permutation it is belongs to the random stream."""
    ledger, previous = fit.ledger, fit.ledger.previous
    if len(epoch.batches) == 1 and not ledger.drops_last_batch:
        return
    single = ledger.is_one_row[epoch.order]
    rows = fit.targets.row_of[epoch.order[single]]
    if not fit.problem["shuffle"]:
        is_as_given = ledger.n_held_out or (np.diff(rows) > 0).all()
        is_as_before = previous is None or np.array_equal(epoch.order, previous.order)
        if not (is_as_given and is_as_before):
            yield Fault("the rows are shuffled though shuffle=False", unless=("training-rows",))
        return
    if _follows(rows):
        yield Fault("the rows come in much the order in which they were given")
    if any(map(_has_trend, fit.targets.y[epoch.order[single]].T[:_TARGETS_TESTED])):
        yield Fault("the rows are sorted by their targets")
    if previous is None:
        return
    if np.array_equal(epoch.order, previous.order) and _log_ways(epoch.counts) > _SURPRISE:
        yield Fault("the epoch takes the rows in the same order as the one before")
    place = np.full(len(ledger.copies), -1)
    place[previous.order] = np.arange(previous.n_rows)
    before = place[epoch.order]
    known = single & (before >= 0)
    now, was = np.flatnonzero(known) // epoch.sizes[0], before[known] // previous.sizes[0]
    same_batches = ((np.diff(was) == 0) | (np.diff(now) != 0)).all()
    if same_batches and _log_ways(np.bincount(now)) - gammaln(len(epoch.sizes) + 1) > _SURPRISE:
        yield Fault("the rows of each batch stay together from epoch to epoch")
    if _follows(before[known]):
        yield Fault("the order is only partly shuffled from the epoch before")


def _log_ways(counts: np.ndarray) -> float:
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def _follows(places: np.ndarray) -> bool:
    """Whether an order keeps a trend, or neighbours, beyond any chance."""
    neighbours = np.count_nonzero(np.diff(places) == 1)
    return _has_trend(places) or gammaln(neighbours + 1) > _SURPRISE


def _has_trend(values: np.ndarray) -> bool:
    """Under a random order, this correlation's tail is no heavier than a normal one's."""
    if len(values) < 16 or np.ptp(values) == 0:
        return False
    centred, line = values - values.mean(), np.arange(len(values)) - (len(values) - 1) / 2
    return bool(
        len(values) * (centred @ line) ** 2 / (centred @ centred) / (line @ line) > 2 * _SURPRISE
    )


def _split(fit: WatchedFit, epoch: Epoch) -> Seen:
    if epoch.number > 1:
        return
    problem, held, kinds = fit.problem, fit.ledger.n_held_out, fit.ledger.held_out
    n_rows = len(problem.X)
    if held and not problem["early_stopping"]:
        yield Fault(f"{held} of {n_rows} rows are held out though early_stopping is off")
    elif held != problem.n_held_out:
        yield Fault(
            f"with validation_fraction={problem['validation_fraction']}, {held} of {n_rows} rows "
            f"are held out, not {problem.n_held_out}"
        )
    elif held and kinds is not None:
        if _is_by_position(fit, kinds):
            yield Fault("the held-out rows are chosen by position, not at random")
        if problem.is_binary:
            positive, fair = fit.targets.y[kinds].sum(), held * problem.targets.mean()
            if abs(positive - fair) >= 1 + 1e-9:
                yield Fault(
                    f"the hold-out is not stratified: {positive:.0f} of its {held} rows are of "
                    f"the second class, whose share would be {fair:.1f}"
                )


def _is_by_position(fit: WatchedFit, kinds: np.ndarray) -> bool:
    singles = np.sort(fit.targets.row_of[fit.ledger.is_one_row])
    rows = np.sort(fit.targets.row_of[kinds[fit.ledger.is_one_row[kinds]]])
    if len(rows) < 3:
        return False
    ranks = np.searchsorted(singles, rows)
    chance = 2 * math.log(len(singles)) - _log_ways(np.array([len(rows), len(singles) - len(rows)]))
    if np.ptp(np.diff(ranks)) == 0 and chance < math.log(IMPLAUSIBLE):
        return True
    # Every k-th row, of which those with a copy are missing here.
    stride = int(np.gcd.reduce(np.diff(rows)))
    in_step = np.mean((singles - rows[0]) % stride == 0)
    return in_step ** (len(rows) - 2) < IMPLAUSIBLE or not is_uniform((ranks + 0.5) / len(singles))


RULES = (
    Rule(
        "batch-size",
        'uses batch_size, or 200 for "auto", clipped to the rows left after the validation split',
        'use min(200 if batch_size == "auto" else batch_size, training rows)',
        each_step=_too_large,
        each_epoch=_sizes,
    ),
    Rule(
        "drop-last",
        "trains on the short last batch too",
        "set drop_last=False",
        each_epoch=_last_batch,
    ),
    Rule(
        "training-rows",
        "uses each training row once in every epoch, and no other row",
        "filter, sample and add no rows, split once, and run each epoch to its end",
        each_step=_strangers,
        each_epoch=_coverage,
    ),
    Rule(
        "shuffle",
        "reshuffles the previous epoch's order before each epoch, unless shuffle=False",
        "keep one index array, and before each epoch set order = order[rng.permutation(len(order))]"
        " with the RandomState that drew the weights",
        each_step=_replacement,
        each_epoch=_order,
    ),
    Rule(
        "validation-split",
        "holds out ceil(validation_fraction * rows) random rows, stratified for two classes, and "
        "only with early_stopping",
        "if early_stopping, call train_test_split(X, y, test_size=validation_fraction, "
        "random_state=rng), with stratify=y for two classes; otherwise train on every row",
        each_epoch=_split,
    ),
)
