"""Have a release write its files, into a new folder named after its commit.

    git worktree add ../released COMMIT
    PYTHONPATH=../released/src python -m tests.released.write tests/released/COMMIT

It needs pytabkit and the extras `parquet` and `mlflow`. A folder is never written again: what it
holds is a promise.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mlp_parity
from mlp_parity.cli import main
from tests.released import fits
from tests.released.fits import LABELS, SMALL, TINY, X, Y

BY_HAND = f"""\
format_version = 1
data = "values"
tolerances = {{ metric = 0.1 }}

[cases.notebook]
estimator = "train_residual_mlp"
params = {{ hidden_layer_sizes = "(3,)", early_stopping = "True", max_iter = 4, random_state = 0 }}

[cases.online]
params = {{ hidden_layer_sizes = [3], solver = "sgd", random_state = 0 }}
fit = {{ method = "partial_fit", calls = 3 }}

[cases.lbfgs-with-horizon]
params = {{ hidden_layer_sizes = [3], solver = "lbfgs", activation = "tanh", random_state = 0 }}
tolerances = {{ metric = 0.5 }}

[cases.realmlp]
estimator = "RealMLPRegressor"
params = {{ p_drop = 0, {", ".join(f"{name} = {value}" for name, value in TINY.items())} }}
tolerances = {{ exact = 1e-3 }}
"""


def run(command, *more):
    assert main([*command.split(), *map(str, more)]) == 0


def suites_from_tables(scratch):
    table = pd.DataFrame(np.c_[X, Y], columns=list("abcyz"))
    table.to_csv(scratch / "table.csv", index=False)
    table.assign(y=LABELS).to_parquet(scratch / "table.parquet")
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
    with mlflow.start_run() as logged:
        mlflow.log_params(SMALL)
    for file, options in [
        ("table.csv", ("--case", "csv", "--params", json.dumps(SMALL))),
        ("table.parquet", ("--case", "parquet", "--params", json.dumps(SMALL), "--classifier")),
        ("table.csv", ("--case", "mlflow", "--mlflow-run", logged.info.run_id)),
    ]:
        run("init --name table --target y", scratch / file, *options)


def freeze(case, model, X, y, **weight):
    fitted = model.fit(X[:45], y[:45], **weight)
    mlp_parity.freeze(fitted, X[:45], y[:45], X[45:], y[45:], suite="frozen", case=case, **weight)


def frozen_suites():
    freeze("bare", MLPRegressor(**SMALL), X, Y)
    freeze("scaled", make_pipeline(StandardScaler(), MLPRegressor(**SMALL)), X, Y)
    freeze("sparse", MLPClassifier(**SMALL), scipy.sparse.csr_matrix(X * (X > 0)), LABELS)
    freeze("float32", MLPRegressor(**SMALL), X.astype(np.float32), Y[:, 0])
    freeze("weighted", MLPRegressor(**SMALL), X, Y, sample_weight=1 + X[:45, 0] ** 2)
    if hasattr(mlp_parity, "to_torch"):  # The first release had none of these.
        scaled = TransformedTargetRegressor(MLPRegressor(**SMALL), transformer=StandardScaler())
        freeze("targets-scaled", scaled, X, Y)
        rows = X[:45], Y[:45], X[45:], Y[45:]
        mlp_parity.freeze(fits.own_reference, *rows, suite="own", case="function", params=SMALL)


def suite_by_hand():
    Path("golden/by-hand/data").mkdir(parents=True)
    rows = {"X_train": X[:45], "y_train": Y[:45, 0], "X_test": X[45:], "y_test": Y[45:, 0]}
    np.savez("golden/by-hand/data/values.npz", **rows)
    Path("golden/by-hand/suite.toml").write_text(BY_HAND)
    run("golden regen by-hand")
    run("golden accept by-hand")


class Crash:
    def write(self, text):
        if text.startswith("Iteration 3"):
            raise InterruptedError


def models():
    """Return what the release itself makes of each file."""
    expected = {}
    for name in fits.ESTIMATORS | fits.LATER:
        model, rows, targets = fits.unfitted(name)
        model.fit(rows, targets).save(f"{name}.safetensors")
        expected[name] = fits.outputs(model, rows[:5])
    for name in fits.TWINS:
        model, rows, targets = fits.unfitted(name, verbose=True)
        with contextlib.redirect_stdout(Crash()), contextlib.suppress(InterruptedError):
            model.fit(rows, targets, checkpoint=f"{name}.checkpoint")
        model = mlp_parity.load(f"{name}.safetensors").set_params(early_stopping=False)
        expected[f"{name} trained on"] = fits.outputs(model.partial_fit(rows, targets), rows[:5])
    module, trainer = fits.module_after(3)
    trainer.save_checkpoint("module.ckpt")
    expected["module"] = mlp_parity.predict(module, X[:5])
    expected["module resumed"] = mlp_parity.predict(fits.module_after(6)[0], X[:5])
    return expected


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]), tempfile.TemporaryDirectory() as scratch:
        np.savez("expected.npz", **models())
        frozen_suites()
        suites_from_tables(Path(scratch))
        suite_by_hand()
        for name, command in fits.REPORTS.items():
            main([*command.split(), "--json", f"{name}.json"])
