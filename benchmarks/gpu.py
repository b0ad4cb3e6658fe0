"""Time fits on a GPU against the same machine's CPU, and print a Markdown table.

python benchmarks/gpu.py
"""

import time
import warnings
from typing import Any

import numpy as np
import torch
from reporting import Race, hardware, print_races
from sklearn.base import clone

from mlp_parity import MLPRegressor, RealMLPRegressor

# Hidden layers, batch size and rows.
TWINS = [
    ((100,), 200, 20_000),
    ((256, 256), 200, 20_000),
    ((512, 512), 200, 20_000),
    ((1024, 1024), 200, 20_000),
    ((256, 256), 4096, 200_000),
    ((1024, 1024), 4096, 200_000),
]
REALMLPS = [(256, 256, 20_000), (256, 2048, 200_000), (1024, 2048, 200_000)]


def seconds(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """The better of two fits, so that compiling and starting CUDA do not count."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        clone(model).fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times)


def race(label: str, model: Any, n_rows: int) -> Race:
    X = np.random.default_rng(0).normal(size=(n_rows, 32)).astype(np.float32)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    return Race(label, *(seconds(model.set_params(device=d), X, y) for d in ("cpu", "cuda")))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(hardware(), torch.cuda.get_device_name(), f"with torch {torch.__version__}.")
    races = []
    for hidden, batch, n_rows in TWINS:
        twin = MLPRegressor(hidden_layer_sizes=hidden, batch_size=batch, max_iter=5, random_state=0)
        races.append(race(f"MLPRegressor {hidden}, batches of {batch}", twin, n_rows))
    for width, batch, n_rows in REALMLPS:
        real = RealMLPRegressor(hidden_width=width, batch_size=batch, epochs=5, random_state=0)
        races.append(race(f"RealMLP {width} wide, batches of {batch}", real, n_rows))
    print_races('device="cuda", on 32 synthetic float32 columns', races, peer='device="cpu"')
