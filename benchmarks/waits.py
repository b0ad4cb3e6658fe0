"""Time the commands that people wait for, alone and two at once, and print Markdown tables.

python benchmarks/waits.py [commands] [busy]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from reporting import duration, hardware, print_table

CLI = [sys.executable, "-m", "mlp_parity.cli"]
CHECK = [*CLI, "check", "--builtin"]
DATA = """
import numpy as np
table = np.loadtxt("table.csv", delimiter=",", skiprows=1)
X, y = table[:, :3], table[:, 3]
"""
FREEZE = """
from sklearn.neural_network import MLPRegressor
from mlp_parity import freeze
model = MLPRegressor(random_state=0).fit(X[:4000], y[:4000])
freeze(model, X[:4000], y[:4000], X[4000:], y[4000:], suite="frozen", case="case")
"""
FIRST_FIT = "from mlp_parity import {0}; {0}({1}=1).fit(X, y)"


def seconds(*commands: list[str], cwd: Path | None = None, **environment: str) -> float:
    """Start the commands at once, and return how long it is until all have succeeded."""
    started, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL}
    environment = {**os.environ, "PYTHONWARNINGS": "ignore", **environment}
    processes = [subprocess.Popen(each, cwd=cwd, env=environment, **quiet) for each in commands]
    if any([process.wait() for process in processes]):  # noqa: C419 (all must be waited for)
        raise SystemExit(f"{commands[0]} failed.")
    return time.perf_counter() - started


def python(code: str) -> list[str]:
    return [sys.executable, "-c", f"{DATA}\n{code}"]


def commands() -> None:
    X = np.random.default_rng(0).normal(size=(5000, 3))
    times = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = np.column_stack([X, np.sin(X.sum(axis=1))])
        np.savetxt(folder / "table.csv", table, delimiter=",", header="a,b,c,y", comments="")
        for label, command in {
            "`init`": [*CLI, "init", "table.csv", "--target", "y", "--name", "mine"],
            "scikit-learn's default fit, then `freeze`": python(FREEZE),
        }.items():
            times[label] = seconds(command, cwd=folder)
        for model, epochs in (("MLPRegressor", "max_iter"), ("RealMLPRegressor", "epochs")):
            fit, cache = python(FIRST_FIT.format(model, epochs)), str(folder / "cache")
            for state in ("empty", "warm"):
                label = f"one epoch of `{model}`, compile cache {state}"
                times[label] = seconds(fit, cwd=folder, NUMBA_CACHE_DIR=cache)
    diagnose = [*CLI, "diagnose", "tests.ports.reference_port:train"]
    times["`diagnose`, on a right port"] = seconds(diagnose, cwd=Path(__file__).parents[1])
    times["`check --builtin`"] = seconds(CHECK)
    rows = [[label, duration(taken)] for label, taken in times.items()]
    print_table("New processes, on 5,000 × 3 synthetic rows", ["Work", "Time"], rows)


def busy() -> None:
    rows = []
    for arguments in (
        "per-dataset rules --engine compiled",
        "per-dataset rules --engine torch",
        "per-dataset rules --engine lightning",
        "realmlp --engine compiled",
        "realmlp/default-regression --engine torch",
    ):
        command = [*CHECK, *arguments.split()]
        alone, together = seconds(command), seconds(command, command)
        times = [duration(alone), duration(together), f"{together / alone:.1f}×"]
        rows.append([f"`{arguments}`", *times])
    print_table("Two runs of `check` side by side", ["Work", "Alone", "Two at once", "Ratio"], rows)


def main() -> None:
    parts = {"commands": commands, "busy": busy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=" or ".join(parts))
    options = parser.parse_args()
    seconds([*CHECK, "solvers", "realmlp/iris", "--engine", "compiled"])  # Fills the compile cache.
    print(hardware())
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
