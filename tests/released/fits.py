"""The fits behind the released files. Each uses only what its first release documents."""

import lightning
import numpy as np
import pandas as pd
from sklearn import neural_network

import mlp_parity

# Synthetic, and the same to the last bit everywhere: a checkpoint holds a hash of its data.
X = np.arange(180).reshape(60, 3) * 37 % 64 / 16 - 2
Y = np.column_stack([X[:, 0] * X[:, 1], X[:, 2] ** 2])
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y[:, 0], [-1, 0.5])]
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(60) % 11, X[:, 0], np.nan),
        "kind": ["a", "b", None] * 20,
        "town": [f"town {row % 12}" for row in range(60)],
        "is_open": X[:, 1] > 0,
        "day": pd.date_range("2020-01-01", periods=60),
    }
)
SMALL = {"hidden_layer_sizes": (3,), "max_iter": 4, "batch_size": 16, "random_state": 0}
TINY = {"epochs": 3, "n_hidden_layers": 1, "hidden_width": 4, "random_state": 0}
ESTIMATORS = {
    "adam": ("MLPRegressor", SMALL | {"early_stopping": True}, X, Y),
    "sgd": ("MLPClassifier", SMALL | {"solver": "sgd", "learning_rate": "invscaling"}, X, LABELS),
    "float32": ("MLPRegressor", SMALL, X.astype(np.float32), Y[:, 0]),
    "realmlp-values": ("RealMLPRegressor", TINY, TABLE, Y),
    "realmlp-members": ("RealMLPClassifier", TINY | {"n_members": 2}, TABLE, LABELS),
}
MIXED = {"n_members": 4, "n_folds": 2, "member_params": {"hidden_width": 4}, "random_state": 0}
LATER = {
    "ensemble-values": ("RealMLPEnsembleRegressor", MIXED, TABLE, Y),
    "ensemble-classes": ("RealMLPEnsembleClassifier", MIXED, TABLE, LABELS),
    "realmlp-trees": ("RealMLPRegressor", TINY | {"n_trees": 2, "n_components": 1}, TABLE, Y),
}
FIRST_IN = {"ensemble-values": "18f7d74", "ensemble-classes": "18f7d74", "realmlp-trees": "694c586"}
TWINS = ("adam", "sgd", "float32")


def unfitted(name, **params):
    kind, own, rows, targets = (ESTIMATORS | LATER)[name]
    return getattr(mlp_parity, kind)(**own | params), rows, targets


def outputs(model, rows):
    return model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)


def module_after(epochs, ckpt_path=None):
    """Return the module and its Trainer."""
    module = mlp_parity.LitResidualRegressor(3, 2, (3,), alpha=0.5, lr=0.05, random_state=0)
    loaders = mlp_parity.make_loaders(X, Y, batch_size=16, model=module)
    trainer = lightning.Trainer(
        max_epochs=epochs,
        callbacks=[mlp_parity.SklearnStopping()],
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(module, *loaders, ckpt_path=ckpt_path)
    return module, trainer


def right_port(X, y, params):
    return mlp_parity.MLPRegressor(**params, engine="torch").fit(X, y).to_torch()


def wrong_port(X, y, params):
    return right_port(X, y, params | {"alpha": 200 * params.get("alpha", 1e-4)})


def own_reference(X, y, params):
    return neural_network.MLPRegressor(**params).fit(X, y)


REPORTS = {
    "engine": "check --engine torch",
    "right-port": "check table/csv frozen/bare --port tests.released.fits:right_port",
    "wrong-port": "check table/csv frozen/bare --port tests.released.fits:wrong_port",
    "diagnosis": "diagnose tests.released.fits:wrong_port",
}
