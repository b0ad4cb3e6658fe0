"""Finding the way of updating that explains steps which scikit-learn's does not."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, logit

from mlp_parity.harness.judging.steps.findings import Rule
from mlp_parity.harness.judging.steps.rules import RULES
from mlp_parity.harness.judging.steps.update import Memory, Steps, Update, predict

_SAMPLE = 64
# Adam's step is nearly a sign, so the search starts with a wide tolerance and narrows it.
_SLACKS = (1e-2, 1e-3, 1e-5, 0.0)
_POSITIVE, _SHARES = ("alpha", "epsilon", "clip"), ("beta_1", "beta_2", "momentum")
_UNUSED = {"adam": ("momentum",), "sgd": ("beta_1", "beta_2", "epsilon")}
UPDATE_RULES = [rule for rule in RULES.values() if rule.fields]


def broken_rules(update: Update, right: Update) -> list[Rule]:
    return [
        rule
        for rule in UPDATE_RULES
        if any(getattr(update, name) != getattr(right, name) for name in rule.fields)
    ]


def explain(
    current: Update, right: Update, memory: Memory, steps: Steps, allowed: Collection[str]
) -> Update | None:
    """The simplest update found that takes all `steps` from `memory`; allowed departures first."""
    some = [rule for rule in UPDATE_RULES if rule.id in allowed]
    for rules in [some] if some == UPDATE_RULES else [some, UPDATE_RULES]:
        found: list[tuple[float, int, Update]] = []
        for start, handicap in _starts(current, steps, rules):
            if found and min(found)[0] <= handicap + 1:
                break
            if update := _explain_from(start, right, memory, steps, rules):
                found.append((handicap + len(broken_rules(update, right)), len(found), update))
        if found:
            return min(found)[2]
    return None


def _starts(current: Update, steps: Steps, rules: Sequence[Rule]) -> Iterator[tuple[Update, float]]:
    """Adam takes the same steps when the loss, the penalty and epsilon are all scaled alike.

    So the factor that was seen at the loss is believed, unless another tells a much simpler story.
    """
    if not rules:
        return
    if current.loss != "right" or (steps.factor == 1).all() or RULES["loss-factor"] not in rules:
        yield current, 0
    elif (steps.factor > steps.total_weight / 10).all():
        averaged = np.allclose(steps.factor, steps.total_weight)
        yield replace(current, loss="right" if averaged else "averaged"), 0
        yield replace(current, loss="seen"), 0
    else:
        yield replace(current, loss="seen"), 0
        yield current, 1.5


def _explain_from(
    start: Update, right: Update, memory: Memory, steps: Steps, rules: Sequence[Rule]
) -> Update | None:
    """Search on a sample of the weights, and add those that the answer then fails on."""
    columns = np.union1d(
        _spread(np.flatnonzero(steps.is_matrix), 2 * _SAMPLE),
        _spread(np.flatnonzero(~steps.is_matrix), _SAMPLE),
    )
    update = start
    for attempt in range(4):
        misfit = np.nan_to_num(predict(update, memory, steps).misfit, nan=np.inf).max(axis=0)
        if misfit.max() <= 1:
            return update
        columns = np.union1d(columns, np.argsort(misfit)[-_SAMPLE:])
        sample = Steps(steps.each, steps.frame, columns)
        search = _Search(right, memory.of_columns(columns), sample, rules)
        if attempt == 3 or (found := search.run(update)) is None:
            break
        update = found
    return None


def _spread(values: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(values)[:count]


class _Search:
    def __init__(self, right: Update, memory: Memory, steps: Steps, rules: Sequence[Rule]) -> None:
        self.right, self.memory, self.steps, self.rules = right, memory, steps, rules
        self.fields = [name for rule in rules for name in rule.fields]

    def run(self, start: Update) -> Update | None:
        for rule in self.rules:
            if fitting := next(filter(self.fits, self.variants(start, rule)), None):
                return self.simplified(fitting)
        update = replace(start, own_rate=start.own_rate or "own_rate" in self.fields)
        # Clipping and resets can soak up a little of any other mistake, so they come in last.
        usual = [rule for rule in self.rules if not {"clip", "resets"} & {*rule.fields}]
        for rules in (usual, self.rules):
            best = update
            for slack in _SLACKS:
                best = self.polished(self.descended(best, rules, slack), self.fields, slack)
                if self.fits(best):
                    return self.simplified(best)
        return None

    def fits(self, update: Update) -> bool:
        return bool(predict(update, self.memory, self.steps).misfit.max() <= 1)

    def cost(self, update: Update, slack: float) -> float:
        """Against one tolerance for all, or an update could win by making its own wide."""
        predicted = predict(update, self.memory, self.steps, slack)
        tolerance = np.minimum(predicted.tolerance, self.tolerance)
        cost = float(np.log1p(np.abs(predicted.change - self.steps.change) / tolerance).mean())
        return math.inf if math.isnan(cost) else cost

    def variants(self, update: Update, rule: Rule) -> Iterator[Update]:
        return (replace(update, **each) for each in rule.variants(update, self.right, self.steps))

    def descended(self, update: Update, rules: Sequence[Rule], slack: float) -> Update:
        """Change one rule at a time while that helps. The penalty's rules also change together."""
        self.tolerance = predict(update, self.memory, self.steps, slack).tolerance
        costs: dict[Update, float] = {}

        def cost(each: Update) -> float:
            if each not in costs:
                costs[each] = self.cost(each, slack)
            return costs[each]

        for _ in range(3):
            before = update
            for rule in rules:
                update = min([update, *self.variants(update, rule)], key=cost)
            update = min([update, *self.penalties(update)], key=cost)
            if update == before:
                break
        return update

    def penalties(self, update: Update) -> Iterator[Update]:
        options: dict[str, Any] = {
            "alpha": {
                update.alpha,
                self.right.alpha,
                self.right.alpha * self.steps.frame.first.rows,
            },
            "divisor": ("weight", "full"),
            "on_bias": (False, True),
            "decoupled": (False, True),
        }
        options = {name: values for name, values in options.items() if name in self.fields}
        for values in product(*options.values()):
            yield replace(update, **dict(zip(options, values, strict=True)))

    def polished(self, update: Update, fields: Collection[str], slack: float) -> Update:
        """Fit the numbers among `fields` by robust least squares."""
        names = [
            name
            for name in (*_POSITIVE, *_SHARES)
            if name in fields
            and name not in _UNUSED[update.solver]
            and 0 < getattr(update, name) < (1 if name in _SHARES else math.inf)
        ]
        start = np.array([(logit if n in _SHARES else np.log)(getattr(update, n)) for n in names])
        tolerance = predict(update, self.memory, self.steps, slack).tolerance

        def moved(x: np.ndarray) -> Update:
            values: dict[str, Any] = {
                n: float((expit if n in _SHARES else np.exp)(v))
                for n, v in zip(names, start + x, strict=True)
            }
            return replace(update, **values)

        def residuals(x: np.ndarray) -> np.ndarray:
            change = predict(moved(x), self.memory, self.steps, slack).change
            shares = np.nan_to_num((change - self.steps.change) / tolerance).clip(-1e15, 1e15)
            # The faint pull to the start holds still whatever the steps do not depend on.
            return np.concatenate([np.arcsinh(shares).ravel(), 1e-3 * x])

        if not names:
            return update
        found = least_squares(residuals, 0 * start, bounds=(-8, 8), max_nfev=20, ftol=1e-4)
        return moved(found.x)

    def simplified(self, update: Update) -> Update:
        """Take back each departure that is not needed, and round the numbers that are left."""
        for name in ("alpha", "epsilon"):
            if getattr(update, name) != getattr(self.right, name) and name in self.fields:
                # A usual mistake is a likelier story than an odd number that happens to fit too.
                (rule,) = (rule for rule in self.rules if name in rule.fields)
                update = next(filter(self.fits, self.variants(update, rule)), update)
        departed = [n for n in self.fields if getattr(update, n) != getattr(self.right, n)]
        departed = [name for name in departed if name != "loss"]
        for name in reversed(departed.copy()):
            trial = replace(update, **{name: getattr(self.right, name)})
            others = [each for each in departed if each != name]
            for slack in (1e-4, 0.0):
                trial = trial if self.fits(trial) else self.polished(trial, others, slack)
            if self.fits(trial):
                update, departed = trial, others
        for name in sorted({*departed} & {*_POSITIVE, *_SHARES}):
            rounded: Any = (float(f"{getattr(update, name):.{digits}g}") for digits in range(1, 6))
            trials = (replace(update, **{name: value}) for value in rounded)
            update = next(filter(self.fits, trials), update)
        return update
