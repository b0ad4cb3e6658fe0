"""Write the data files of the scikit-learn suites: `python golden/make_data.py`.

The suites keep these files, so the gate never runs this script. It states where they came from.
"""

from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from mlp_parity.harness.goldens import npz

GOLDEN = Path(__file__).parent


def write(suite: str, name: str, X, y, n_test: int, *, scale=False, weighted=False) -> None:
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=n_test, random_state=0)
    if scale:
        scaler = StandardScaler().fit(X_train)
        X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
    arrays = {"X_train": X_train, "y_train": y_train, "X_test": X_test, "y_test": y_test}
    if weighted:
        arrays["sample_weight"] = np.random.default_rng(0).uniform(0.1, 3, len(y_train))
    path = GOLDEN / suite / "data" / f"{name}.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(npz.to_bytes(arrays))


def standardised(y: np.ndarray) -> np.ndarray:
    return (y - y.mean(axis=0)) / y.std(axis=0)


def synthetic_residuals(n_rows: int, seed: int, tilt: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Spot positions (y, z) in mm of a made-up grism, less a linear fit in wavelength and field.

    The features are wavelength, field y and field z, each scaled to [-1, 1]. What the fit misses
    is the grating's curvature, a radial distortion, a lateral colour and measurement noise.
    """
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    wavelength, field_y, field_z = X.T
    radius2 = field_y**2 + field_z**2
    angle = np.arcsin(0.35 + 0.2 * wavelength + 0.1 * field_y + tilt)
    y = 60 * np.tan(angle) + 0.8 * field_y * radius2
    z = 20 * field_z + 1.5 * field_z * radius2 + (0.7 + 4 * tilt) * wavelength * field_z
    spots = np.column_stack([y, z]) + rng.normal(0, 0.08, (n_rows, 2))
    design = np.column_stack([np.ones(n_rows), X])
    return X, spots - design @ np.linalg.lstsq(design, spots, rcond=None)[0]


def notebooks() -> None:
    X, residuals = synthetic_residuals(1350, seed=41)
    write("per-axis", "synthetic-y", X, residuals[:, 0], 300)
    write("per-axis", "synthetic-z", X, residuals[:, 1], 300)
    write("joint", "synthetic-yz", X, residuals, 300)
    for name, n_rows, tilt in (("a", 900, 0.0), ("b", 1200, 0.08), ("c", 450, -0.08)):
        X, residuals = synthetic_residuals(n_rows, seed=n_rows, tilt=tilt)
        write("per-dataset", f"synthetic-{name}", X, residuals[:, 0], n_rows // 4)


def rules() -> None:
    for n_rows in (96, 105, 199, 200, 201, 222, 223, 224):
        X, residuals = synthetic_residuals(n_rows + 40, seed=n_rows)
        write("rules", f"synthetic-{n_rows}", X, residuals[:, 0], 40)
    X, residuals = synthetic_residuals(136, seed=2)
    write("rules", "synthetic-96-two-outputs", X, residuals, 40)


def real_tables() -> None:
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    write("real-data", "diabetes-unscaled", X, y, 110)
    for suite in ("real-data", "solvers"):
        write(suite, "diabetes", X, standardised(y), 110, scale=True)
    write("targets", "diabetes-counts", X, np.round(y / 50), 110, scale=True)
    write("targets", "diabetes-weighted", X, standardised(y), 110, scale=True, weighted=True)

    X, y = datasets.load_linnerud(return_X_y=True)
    write("real-data", "linnerud", X, standardised(y), 5, scale=True)

    X, y = datasets.load_iris(return_X_y=True)
    names = datasets.load_iris().target_names
    for suite in ("solvers", "targets"):
        write(suite, "iris", X, names[y], 45, scale=True)
    write(
        "targets",
        "wine-weighted",
        *datasets.load_wine(return_X_y=True),
        50,
        scale=True,
        weighted=True,
    )

    X, y = datasets.load_breast_cancer(return_X_y=True)
    write("targets", "breast-cancer", X[:, :10], y, 140, scale=True)

    X, y = datasets.load_digits(return_X_y=True)
    X, y = (X[:600] / 16).astype(np.float16), y[:600]  # sixteenths are exact in float16
    write("targets", "digits", X, y, 100)
    labels = np.column_stack([y % 2, y > 4, np.isin(y, (2, 3, 5, 7))]).astype(np.int8)
    write("targets", "digits-multilabel", X[:400], labels[:400], 100)


if __name__ == "__main__":
    notebooks()
    rules()
    real_tables()
