"""Time MLPRegressor and MLPClassifier against their peers, and print Markdown tables.

python benchmarks/twin.py [PART ...] [--chart docs/images/twin-speed.png]
"""

import argparse
import logging
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from reporting import Race, draw_chart, duration, hardware, print_races, print_table
from threadpoolctl import threadpool_limits
from twin_problems import CORNERS, LBFGS_AND_SPARSE, SMALL_NETWORKS, Problem, drawn

import mlp_parity

Work = Callable[[], Any]


def seconds(work: Work, calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def race(label: str, theirs: Work, ours: Work, rounds: int, calls: int = 1) -> Race:
    """Take turns, and keep each side's best. The peer gets the better of one and two threads."""
    their_times, our_times = [], []
    for _ in range(rounds):
        for threads in (2, 1):
            with threadpool_limits(threads):
                their_times.append(seconds(theirs, calls))
        with threadpool_limits(2):
            our_times.append(seconds(ours, calls))
    return Race(label, min(their_times), min(our_times))


def race_fits(problem: Problem, rounds: int, label: str = "") -> Race:
    data, (theirs, ours) = problem.data(), problem.models()
    fits = (partial(model.fit, **data) for model in (theirs, ours))
    result = race(label or str(problem), *fits, rounds)
    if ours.n_iter_ != theirs.n_iter_:
        raise SystemExit(f"{problem}: {ours.n_iter_} iterations against {theirs.n_iter_}.")
    return result


def peak_megabytes(work: Work) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def small(options: argparse.Namespace) -> None:
    races = {}
    for dtype in ("float64", "float32"):
        problems = [Problem(5000, 3, hidden, outputs=2, dtype=dtype) for hidden in SMALL_NETWORKS]
        races[dtype] = [race_fits(each, options.rounds, str(each.hidden)) for each in problems]
        print_races(f"fit on 5,000 × 3 rows with 2 outputs, {dtype}", races[dtype])
    if options.chart:
        draw_chart(races, options.chart)


def random(options: argparse.Namespace) -> None:
    races = [race_fits(problem, options.rounds) for problem in drawn(options.seed, 16)]
    print_races(f"fit on shapes drawn at random (seed {options.seed})", races)


def corners(options: argparse.Namespace) -> None:
    print_races("fit on the hardest shapes", [race_fits(each, options.rounds) for each in CORNERS])


def other(options: argparse.Namespace) -> None:
    races = [race_fits(problem, options.rounds) for problem in LBFGS_AND_SPARSE]
    for problem in (Problem(32, 10, (100,)), Problem(32, 10, (100,), classes=3)):
        data = problem.data() | ({"classes": [0, 1, 2]} if problem.classes else {})
        steps = (partial(model.partial_fit, **data) for model in problem.models())
        races.append(race(f"partial_fit, {problem}", *steps, options.rounds, calls=300))
    print_races("L-BFGS, sparse input and partial_fit", races)


def lightning(options: argparse.Namespace) -> None:
    from dispcraft.ml import train_residual_mlp as theirs

    logging.disable(logging.INFO)  # Lightning's banners.
    ours = partial(mlp_parity.train_residual_mlp, engine="lightning")
    races = []
    # dispcraft computes in float32 whatever it is given.
    for dtype, hidden in product(("float64", "float32"), [(16,), (32, 32), (128, 64, 32)]):
        X, y = Problem(5000, 3, hidden, outputs=2, dtype=dtype).data().values()
        params = {"hidden_layer_sizes": hidden, "activation": "relu", "alpha": 1e-4}
        params |= {"random_state": 0, "early_stopping": True}
        trainings = (
            partial(f, X, y, params, 2, max_epochs=20, patience=20) for f in (theirs, ours)
        )
        races.append(race(f"5,000 × 3, {hidden}, {dtype}, 20 epochs", *trainings, options.rounds))
    print_races('train_residual_mlp with engine="lightning"', races, peer="dispcraft")


def predict(options: argparse.Namespace) -> None:
    races, memory = [], []
    for problem in (
        Problem(1_000_000, 3, (16,)),
        Problem(1_000_000, 3, (64, 64), outputs=2),
        Problem(1_000_000, 20, (100,), classes=5, params={"activation": "logistic"}),
        Problem(1_000_000, 3, (256, 256), dtype="float32", params={"activation": "tanh"}),
    ):
        X, y = problem.data().values()
        models = [model.fit(X[:1000], y[:1000]) for model in problem.models()]
        for rows, calls in ((1, 2000), (len(X), 1)):
            works = [partial(model.predict, X[:rows]) for model in models]
            races.append(race(str(replace(problem, rows=rows)), *works, options.rounds, calls))
        memory.append([str(problem), *(f"{peak_megabytes(work):,.0f} MB" for work in works)])
    print_races("predict on 1 row", races[::2])
    print_races("predict on 1,000,000 rows", races[1::2])
    print_table("Peak memory of predict", ["Work", "scikit-learn", "mlp-parity"], memory)


def scaling(options: argparse.Namespace) -> None:
    rows = []
    for params in ({"max_iter": 10}, {"max_iter": 10, "early_stopping": True}):
        shorter = None
        for n_rows in (20_000, 200_000):
            problem = Problem(n_rows, 20, (64, 64), params=params)
            data = problem.data()
            fits = [partial(model.fit, **data) for model in problem.models()]
            taken = min(seconds(fits[1]) for _ in range(2 * options.rounds))
            growth = f"{taken / shorter:.1f}×" if shorter else ""
            peaks = [f"{peak_megabytes(fit):.1f} MB" for fit in fits]
            rows.append([str(problem), duration(taken), growth, *peaks])
            shorter = taken
    header = ["Work", "Our time", "Growth", "scikit-learn's peak memory", "Our peak memory"]
    print_table("Ten times the rows", header, rows)


PARTS = {
    part.__name__: part for part in (small, random, corners, other, predict, scaling, lightning)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all")
    parser.add_argument("--rounds", type=int, default=2, help="turns each; the best counts")
    parser.add_argument("--seed", type=int, default=0, help="of the shapes in the part 'random'")
    parser.add_argument("--chart", type=Path, help="where to draw the part 'small'")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")

    warnings.simplefilter("ignore")
    for dtype in (np.float64, np.float32):  # Compiling is timed in waits.py alone.
        mlp_parity.MLPRegressor(max_iter=1).fit(np.eye(2, dtype=dtype), [0, 1])
    print(hardware())
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
