"""Time the torch and Lightning blocks, and print Markdown tables.

python benchmarks/own_trainer.py [physics] [busy]
"""

import argparse
import logging
import multiprocessing
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import lightning
import numpy as np
import torch
from reporting import Race, duration, hardware, print_races, print_table

import mlp_parity

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}

_rng = np.random.default_rng(0)
X = _rng.uniform(-1, 1, (5000, 3))
Y = np.column_stack([np.sin(3 * X[:, 0]), X[:, 1] * X[:, 2]]) + _rng.normal(0, 0.1, (5000, 2))


def with_physics(base: Any, hidden: tuple[int, ...], **options: Any) -> Any:
    """θ₀ · sin(θ₁ · x₀) plus the network, as a subclass of either package's module."""

    class Hybrid(base):
        def __init__(self, hidden_layer_sizes: tuple[int, ...]) -> None:
            super().__init__(3, 2, hidden_layer_sizes, **options)
            dtype = next(self.parameters()).dtype
            self.theta = torch.nn.Parameter(torch.tensor([0.5, 2.5], dtype=dtype))

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return self.theta[0] * torch.sin(self.theta[1] * x[:, :1]) + self.model(x)

    return Hybrid(hidden)


def fit_ours(hidden: tuple[int, ...], dtype: str, epochs: int) -> None:
    model = with_physics(mlp_parity.LitResidualRegressor, hidden, random_state=0, dtype=dtype)
    loaders = mlp_parity.make_loaders(X.astype(dtype), Y, model=model)
    lightning.Trainer(max_epochs=epochs, **QUIET).fit(model, *loaders)


def fit_dispcraft(hidden: tuple[int, ...], epochs: int) -> None:
    import pytorch_lightning
    from dispcraft import ml

    model = with_physics(ml.LitResidualRegressor, hidden)
    pytorch_lightning.Trainer(max_epochs=epochs, **QUIET).fit(model, *ml.make_loaders(X, Y))


def fit_engine(engine: str, hidden: tuple[int, ...], epochs: int) -> None:
    params = {"hidden_layer_sizes": hidden, "random_state": 0, "early_stopping": True}
    mlp_parity.train_residual_mlp(X, Y, params, 2, epochs, patience=epochs, engine=engine)


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def physics(rounds: int) -> None:
    """The two take turns, and each side's best counts. The peer may use one thread or all."""
    all_threads = torch.get_num_threads()
    races = []
    for hidden in [(16,), (32, 32), (128, 64, 32)]:
        theirs, ours = [], {"float32": [], "float64": []}
        for _ in range(rounds):
            for threads in (1, all_threads):
                torch.set_num_threads(threads)
                theirs.append(seconds(partial(fit_dispcraft, hidden, 20)))
            for dtype, times in ours.items():
                times.append(seconds(partial(fit_ours, hidden, dtype, 20)))
        races += [
            Race(f"5,000 × 3, {hidden}, {dtype}, 20 epochs", min(theirs), min(times))
            for dtype, times in ours.items()
        ]
    print_races("A physics subclass under your own Trainer", races, peer="dispcraft")


def _timed_together(work: Callable[..., None], barrier: Any, results: Any) -> None:
    _silence()
    work(epochs=1)
    barrier.wait()
    results.put(seconds(partial(work, epochs=20)))


def _slowest_of(n_processes: int, work: Callable[..., None]) -> float:
    context = multiprocessing.get_context("spawn")
    arguments = work, context.Barrier(n_processes), context.Queue()
    processes = [
        context.Process(target=_timed_together, args=arguments) for _ in range(n_processes)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return max(arguments[-1].get(timeout=1) for _ in processes)


def busy(rounds: int) -> None:
    """One fit alone, against one for each thread that torch would use, all at once."""
    n_processes = max(2, torch.get_num_threads())
    rows = []
    for label, work in {
        'engine="torch"': partial(fit_engine, "torch", (128, 128)),
        'engine="lightning"': partial(fit_engine, "lightning", (128, 128)),
        "Your own Trainer": partial(fit_ours, (128, 128), "float64"),
    }.items():
        alone, together = _slowest_of(1, work), _slowest_of(n_processes, work)
        rows.append([label, duration(alone), duration(together), f"{together / alone:.1f}×"])
    header = ["5,000 × 3, (128, 128), 20 epochs", "Alone", f"{n_processes} at once", "Ratio"]
    print_table("Fits side by side", header, rows)


def _silence() -> None:
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")


def main() -> None:
    parts = {"physics": physics, "busy": busy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=" or ".join(parts))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    _silence()
    print(hardware())
    for name in options.parts or parts:
        parts[name](options.rounds)


if __name__ == "__main__":
    main()
