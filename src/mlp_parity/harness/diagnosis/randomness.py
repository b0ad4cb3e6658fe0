"""The port's random numbers: the `init` and `shuffle` rules, and whose stream they come from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np
from scipy.stats import kstest

from mlp_parity.harness.diagnosis.findings import Cause, Finding, Unverified
from mlp_parity.harness.diagnosis.network import hidden_activations
from mlp_parity.harness.diagnosis.runs import Run

# How unlikely a sample must be, under the right distribution, to be called wrong.
_IMPLAUSIBLE = 1e-7
_EPOCHS_COMPARED = 3
_MOST_DRAWS_SEARCHED = 10_000


def _another_stream(what: str) -> Unverified:
    return Unverified(
        "random stream",
        f"{what} not the ones that scikit-learn draws from RandomState(random_state). That breaks "
        "no rule, but the port can then match scikit-learn on average only, not fit for fit",
    )


def _in_bounds(run: Run, activation: str) -> dict[str, np.ndarray]:
    """Each initial array over scikit-learn's bound for it: uniform on (-1, 1) if right."""
    arrays = {}
    for number, layer in enumerate(run.steps[0].passes[0].layers, start=1):
        bound = np.sqrt((2 if activation == "logistic" else 6) / sum(layer.weights.shape))
        arrays[f"layer {number}'s weights"] = layer.weights.ravel() / bound
        if layer.bias is not None:
            arrays[f"layer {number}'s biases"] = layer.bias / bound
    return arrays


def _replay(run: Run) -> tuple[np.random.RandomState, np.ndarray]:
    """scikit-learn's stream after drawing a network of the port's size, and those draws."""
    rng = run.probe.stream()
    return rng, rng.uniform(-1, 1, len(run.steps[0].parameters))


def _gap_to_stream(run: Run, activation: str) -> float:
    drawn = np.concatenate(list(_in_bounds(run, activation).values()))
    return float(np.abs(drawn - _replay(run)[1]).max())


def _starts_on_stream(run: Run) -> bool:
    return _gap_to_stream(run, run.probe["activation"]) < 1e-6


def check_init(run: Run) -> Iterator[Finding]:
    # A port that builds the wrong activation may well take its bound from that one.
    built = [f.name for f in hidden_activations(run, run.steps[0].passes[0]) if f]
    activations = [run.probe["activation"], *built[:1]]
    gap = min(_gap_to_stream(run, activation) for activation in activations)
    if 1e-12 < gap < 1e-6 and not run.single_precision:
        yield Cause("dtype", "the initial weights are rounded to float32 on the way")
    if gap < 1e-6:
        return
    faults = [_distribution_fault(_in_bounds(run, activation)) for activation in activations]
    drawn = np.concatenate(list(_in_bounds(run, activations[0]).values()))
    if all(faults):
        yield Cause("init", f"with activation={activations[0]!r}, {faults[0]}")
    elif all(layer.bias is not None for layer in run.steps[0].passes[0].layers):
        if np.allclose(np.sort(drawn), np.sort(_replay(run)[1]), rtol=0, atol=1e-6):
            yield Cause("init", "the initial values are scikit-learn's, but in other places")
        else:
            yield _another_stream("the initial weights have the right distribution, but are")


def _distribution_fault(arrays: dict[str, np.ndarray]) -> str | None:
    for name, values in arrays.items():
        reach = np.abs(values).max()
        if reach == 0:
            return f"{name} start at zero"
        if reach > 1 + 1e-6 or reach ** len(values) < _IMPLAUSIBLE:
            return f"{name} reach {reach:.2f} times scikit-learn's bound"
        if kstest(values, "uniform", args=(-1, 2)).pvalue < _IMPLAUSIBLE:
            return f"{name} are not spread uniformly between scikit-learn's bounds"
    return None


def check_shuffle(run: Run) -> Iterator[Finding]:
    orders = run.orders[:_EPOCHS_COMPARED]
    if len(orders) < 2:
        yield Unverified("shuffle", "the port trained for a single epoch")
        return
    unchanged = np.array_equal(orders[0], orders[1])
    if not run.probe["shuffle"]:
        if not unchanged:
            yield Cause("shuffle", "the rows are shuffled though shuffle=False")
    elif unchanged:
        yield Cause("shuffle", "every epoch takes the rows in the same order")
    elif not np.array_equal(orders, _reference_orders(run, orders)):
        yield from _explain_orders(run, orders)


def _reference_orders(run: Run, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    rng, _ = _replay(run)
    order = np.arange(len(run.probe.X))
    if len(run.held_out):
        order = rng.permutation(order)[len(run.held_out) :]
    orders = []
    for _ in like:
        order = rng.permutation(order)
        orders.append(order[: len(like[0])])
    return orders


def _explain_orders(run: Run, orders: Sequence[np.ndarray]) -> Iterator[Finding]:
    """Both ways to shuffle give uniform orders, so only the permutations drawn tell them apart."""
    draws = chain(_torch_draws(run, len(orders)), _numpy_draws(run, len(orders)))
    reshuffles = _reshuffles(orders, draws)
    on_stream = _starts_on_stream(run)
    if reshuffles is False:
        yield Cause("shuffle", "each epoch takes a fresh permutation of the original rows")
    elif on_stream and (reshuffles is None or not len(run.held_out)):
        yield Cause("shuffle", "the initial weights are scikit-learn's, but the row order is not")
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


def _torch_draws(run: Run, count: int) -> Iterator[Sequence[np.ndarray]]:
    drawn = [p for p in run.permutations if len(p) == run.n_training_rows]
    drawn = [next(same) for _, same in groupby(drawn, key=np.ndarray.tobytes)]
    # A DataLoader draws a second permutation in each epoch, and throws it away.
    for start in range(3):
        for stride in (1, 2):
            if len(picked := drawn[start::stride][:count]) == count:
                yield picked


def _numpy_draws(run: Run, count: int) -> Iterator[Sequence[np.ndarray]]:
    """The permutations of NumPy's two generators, whatever the port drew from them before."""
    seed = run.probe["random_state"]
    reach = min(3 * (len(run.steps[0].parameters) + len(run.probe.X)), _MOST_DRAWS_SEARCHED)
    makers: list[Any] = [np.random.RandomState, np.random.default_rng]
    for make in makers:
        for skipped in range(reach):
            rng = make(seed)
            if skipped:
                rng.bytes(4 * skipped)
            yield [rng.permutation(run.n_training_rows) for _ in range(count)]
