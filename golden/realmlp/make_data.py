"""Write this suite's data files: `python golden/realmlp/make_data.py`.

The suite keeps the files, so the gate never runs this script. It states where they came from.
"""

from pathlib import Path

import numpy as np
from sklearn import datasets

from mlp_parity.harness.goldens import npz

DATA = Path(__file__).parent / "data"


def write(name: str, X: np.ndarray, y: np.ndarray, n_test: int, shuffle: bool = True) -> None:
    rows = np.random.default_rng(0).permutation(len(y)) if shuffle else np.arange(len(y))
    train, test = rows[:-n_test], rows[-n_test:]
    arrays = {"X_train": X[train], "y_train": y[train], "X_test": X[test], "y_test": y[test]}
    DATA.mkdir(exist_ok=True)
    (DATA / f"{name}.npz").write_bytes(npz.to_bytes(arrays))


def synthetic_mixed(n_rows: int, n_test: int) -> tuple[np.ndarray, np.ndarray]:
    """Numbers (one constant, one mostly 0) among text columns on each side of each coding rule.

    "" is a missing level, and "?" occurs in the test rows alone.
    """
    rng = np.random.default_rng(0)
    columns = {
        "normal": rng.normal(size=n_rows).astype(np.float32),
        "skewed": rng.lognormal(3, 1, n_rows).astype(np.float32),
        "count": rng.poisson(3, n_rows).astype(np.int16),
        "rare": (rng.random(n_rows) < 0.1) * rng.random(n_rows, np.float32),
        "constant": np.full(n_rows, 7, np.int16),
    }
    signal = np.sin(2 * columns["normal"]) + np.log(columns["skewed"]) + columns["count"] / 3
    for n_levels in (12, 1, 2, 3, 8, 9):
        codes = rng.integers(n_levels, size=n_rows)
        signal = signal + rng.normal(0, 0.5, n_levels)[codes]
        levels = np.array(list("lbjdhfgecika"))[codes]
        levels[rng.random(n_rows) < 0.05] = ""
        levels[-n_test:][rng.random(n_test) < 0.05] = "?"
        columns[f"levels_{n_levels}"] = levels
    order = sorted(columns, key=lambda name: name[::-1])  # Interleaves the two kinds.
    X = np.rec.fromarrays([columns[name] for name in order], names=order)
    return np.asarray(X), 10 * (signal + rng.normal(0, 0.2, n_rows))


def main() -> None:
    X, y = synthetic_mixed(360, 60)
    grades = np.array(["low", "mid", "top"])[np.digitize(y, np.quantile(y, [0.4, 0.7]))]
    write("synthetic-values", X, y.astype(np.float32), 60, shuffle=False)
    write("synthetic-grades", X, grades, 60, shuffle=False)
    write("synthetic-flags", X, (y > np.median(y)).astype(np.int8), 60, shuffle=False)
    for name, n_test in (("diabetes", 110), ("linnerud", 4), ("iris", 38)):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        write(name, X.astype(np.float32), y, n_test)
    X, y = datasets.load_digits(return_X_y=True)
    write("digits", X.astype(np.uint8), y.astype(np.uint8), 1000)


if __name__ == "__main__":
    main()
