"""What tests in several folders share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn import neural_network

ROOT = Path(__file__).parents[1]
ENGINES = ("compiled", "torch", "lightning")


def regression(n_rows=120, n_outputs=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    y = np.sin(X @ rng.normal(size=(4, n_outputs))) + rng.normal(0, 0.1, (n_rows, n_outputs))
    return X, y[:, 0] if n_outputs == 1 else y


def classification(n_rows=120, n_classes=3, seed=0):
    X, scores = regression(n_rows, n_classes, seed)
    return X, scores.argmax(axis=1)


def reference_for(ours):
    """An unfitted scikit-learn estimator with the same parameters."""
    reference = getattr(neural_network, type(ours).__name__)()
    shared = reference.get_params().keys() & ours.get_params().keys()
    return reference.set_params(**{name: getattr(ours, name) for name in shared})


def assert_close(obtained, expected, tolerance=1e-9):
    assert np.shape(obtained) == np.shape(expected)
    atol = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(obtained, expected, rtol=0, atol=atol, equal_nan=False)


def assert_same_weights(a, b, tolerance=1e-9):
    for ours, theirs in zip(a.coefs_ + a.intercepts_, b.coefs_ + b.intercepts_, strict=True):
        assert_close(ours, theirs, tolerance)


def start_python(*arguments, cwd, **environment):
    """Start a Python that can import `tests`."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": path} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    )


def run_python(*arguments, cwd, **environment):
    with start_python(*arguments, cwd=cwd, **environment) as process:
        try:
            stdout, stderr = process.communicate(timeout=600)
        finally:
            process.kill()
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
