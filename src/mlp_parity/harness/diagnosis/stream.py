"""What the step tier leaves alone, and an exact match needs: the draws and the precision."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np

from mlp_parity.harness.judging.steps.findings import Fault, Finding, Unverified
from mlp_parity.harness.judging.steps.fit import WatchedFit
from mlp_parity.harness.judging.steps.rules import RULES
from mlp_parity.harness.judging.steps.rules.network import initial_values

_MOST_DRAWS_SEARCHED = 10_000


def _cause(rule: str, found: str) -> Finding:
    return RULES[rule].cause(Fault(found), None, None)


def _another_stream(what: str) -> Unverified:
    return Unverified(
        "random stream",
        f"{what} not the ones that scikit-learn draws from RandomState(random_state). That breaks "
        "no rule, and `check --steps-only` proves such a port, but it is not the same model",
    )


def findings(
    fit: WatchedFit, permutations: Sequence[np.ndarray], replays_orders: bool
) -> Iterator[Finding]:
    broken = {getattr(each, "id", None) for each in fit.findings}
    if fit.ledger.firsts:
        yield from _precision(fit)
    if "init" not in broken and all(fit.network.has_bias):
        yield from _initial_draws(fit)
    # After a wrong split the stream has moved, but not where there should have been none.
    hidden = {"shuffle", "validation-split"} if fit.problem["early_stopping"] else {"shuffle"}
    if replays_orders and len(fit.ledger.firsts) > 1 and not broken & hidden:
        yield from _orders(fit, permutations)


def precision_of_predictions(predictions: Iterable[np.ndarray | None]) -> Iterator[Finding]:
    if any(each is not None and each.itemsize < 8 for each in predictions):
        yield _cause("dtype", "given float64 data, your port computes in float32")


def _precision(fit: WatchedFit) -> Iterator[Finding]:
    assert fit.first is not None
    kinds, first, last = fit.ledger.firsts[0].batches[0], fit.first.layers[0], fit.first.layers[-1]
    kinds = kinds[: len(first.input)]
    rows = fit.rows.scaling.apply(fit.rows.X[fit.targets.row_of[kinds]])
    if fit.first.bits < 64:
        yield _cause("dtype", "given float64 data, your port computes in float32")
    elif np.abs(first.input - rows).max() > 1e-11:
        yield _cause("dtype", "X is rounded to float32 on its way to a float64 network")
    elif last.delta is not None and fit.problem.output == "identity":
        errors = last.output - fit.targets.y[kinds]
        left_over = last.delta - errors * np.vdot(last.delta, errors) / np.vdot(errors, errors)
        if 1e-11 < np.linalg.norm(left_over) / np.linalg.norm(last.delta) < 1e-6:
            yield _cause("dtype", "y or the loss is rounded to float32 on the way")


def _replay(fit: WatchedFit) -> tuple[np.random.RandomState, np.ndarray, np.ndarray]:
    """scikit-learn's stream after drawing the port's network, those draws, and the port's."""
    # A port that builds the wrong activation may well take its bound from that one.
    names = [fit.problem["activation"], *filter(None, fit.network.activations[:1])]
    options = [np.concatenate(list(initial_values(fit, name).values())) for name in names]
    rng = np.random.RandomState(fit.problem["random_state"])
    expected = rng.uniform(-1, 1, len(options[0]))
    return rng, expected, min(options, key=lambda drawn: np.abs(drawn - expected).max())


def _initial_draws(fit: WatchedFit) -> Iterator[Finding]:
    _, expected, drawn = _replay(fit)
    gap = np.abs(drawn - expected).max()
    if 1e-12 < gap < 1e-6 and fit.first and fit.first.bits == 64:
        yield _cause("dtype", "the initial weights are rounded to float32 on the way")
    elif gap >= 1e-6 and np.allclose(np.sort(drawn), np.sort(expected), rtol=0, atol=1e-6):
        yield _cause("init", "the initial values are scikit-learn's, but in other places")
    elif gap >= 1e-6:
        seed = fit.problem["random_state"]
        yield _another_stream(
            f"with random_state={seed}, the initial weights have the right distribution, but are"
        )


def _orders(fit: WatchedFit, permutations: Sequence[np.ndarray]) -> Iterator[Finding]:
    """Both ways to shuffle give uniform orders, so only the permutations drawn tell them apart."""
    orders = [fit.targets.row_of[epoch.order] for epoch in fit.ledger.firsts]
    rng, expected, drawn = _replay(fit)
    held, n_rows = fit.ledger.n_held_out, fit.ledger.n_training_rows
    order = rng.permutation(held + n_rows)[held:] if held else np.arange(n_rows)
    if all(np.array_equal(each, (order := rng.permutation(order))[: len(each)]) for each in orders):
        return
    reach = min(3 * (len(drawn) + held + n_rows), _MOST_DRAWS_SEARCHED)
    draws = chain(
        _torch_draws(permutations, n_rows, len(orders)),
        _numpy_draws(fit.problem["random_state"], reach, n_rows, len(orders)),
    )
    reshuffles, on_stream = _reshuffles(orders, draws), np.abs(drawn - expected).max() < 1e-6
    if reshuffles is False:
        yield _cause("shuffle", "each epoch takes a fresh permutation of the original rows")
    elif on_stream and (reshuffles is None or not held):
        yield _cause("shuffle", "the initial weights are scikit-learn's, but the row order is not")
    elif on_stream:
        yield _another_stream("the held-out rows or the orders are")
    elif reshuffles is None:
        yield Unverified(
            "shuffle",
            "the orders come from a generator that cannot be replayed, and without its draws a "
            "reshuffle looks just like a fresh permutation",
        )


def _reshuffles(orders: Sequence[np.ndarray], draws: Iterable[Sequence[np.ndarray]]) -> bool | None:
    """Whether some run of permutations was applied to the last order, or to the first; or None."""
    for drawn in draws:
        steps = list(zip(pairwise(orders), pairwise(drawn), strict=True))
        if all(_moved_by(*pair, second) for pair, (_, second) in steps):
            return True
        if all(_moved_by(*pair, np.argsort(first)[second]) for pair, (first, second) in steps):
            return False
    return None


def _moved_by(before: np.ndarray, after: np.ndarray, permutation: np.ndarray) -> bool:
    """Whether after == before[permutation], as far as a dropped last batch lets one see."""
    sources = permutation[: len(after)]
    visible = sources < len(before)
    return len(sources) == len(after) and np.array_equal(before[sources[visible]], after[visible])


def _torch_draws(
    permutations: Sequence[np.ndarray], n_rows: int, count: int
) -> Iterator[Sequence[np.ndarray]]:
    drawn = [p for p in permutations if len(p) == n_rows]
    drawn = [next(same) for _, same in groupby(drawn, key=np.ndarray.tobytes)]
    # A DataLoader draws a second permutation in each epoch, and throws it away.
    for start in range(3):
        for stride in (1, 2):
            if len(picked := drawn[start::stride][:count]) == count:
                yield picked


def _numpy_draws(seed: int, reach: int, n_rows: int, count: int) -> Iterator[Sequence[np.ndarray]]:
    """The permutations of NumPy's two generators, whatever the port drew from them before."""
    makers: list[Any] = [np.random.RandomState, np.random.default_rng]
    for make in makers:
        for skipped in range(reach):
            rng = make(seed)
            if skipped:
                rng.bytes(4 * skipped)
            yield [rng.permutation(n_rows) for _ in range(count)]
