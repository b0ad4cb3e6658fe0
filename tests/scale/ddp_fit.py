"""Run as a script: fit in two processes, and save what the first of them ends with."""

import os
import sys

import lightning
import numpy as np

from mlp_parity import LitResidualRegressor, MLPRegressor, SklearnStopping, make_loaders, predict
from tests.support import regression

# 97 rows are left to train on, so in each epoch's last batch one process has no row at all.
X, Y = regression(108, 2)
WEIGHT = 0.1 + X[:, 0] ** 2
# Under "ddp" the second process gets another seed, as it would without one. The first decides.
SEED = int(os.environ.get("LOCAL_RANK", 0))
PARAMS = {
    "hidden_layer_sizes": (6,),
    "alpha": 0.5,
    "learning_rate_init": 0.05,
    "batch_size": 32,
    "early_stopping": True,
    "n_iter_no_change": 3,
    "random_state": SEED,
}


def with_own_trainer(options):
    model = LitResidualRegressor(4, 2, (6,), alpha=0.5, lr=0.05, random_state=SEED)
    loaders = make_loaders(X, Y, batch_size=32, model=model, sample_weight=WEIGHT)
    trainer = lightning.Trainer(max_epochs=200, callbacks=[SklearnStopping(3)], **options)
    trainer.fit(model, *loaders)
    return model, predict(model, X)


def with_the_engine(options):
    model = MLPRegressor(**PARAMS, trainer_params=options).fit(X, Y, WEIGHT)
    return model, model.predict(X)


if __name__ == "__main__":
    fit = {"trainer": with_own_trainer, "engine": with_the_engine}[sys.argv[1]]
    model, predictions = fit({"accelerator": "cpu", "devices": 2, "strategy": sys.argv[2]})
    if lightning.pytorch.utilities.rank_zero_only.rank == 0:
        np.savez("fit.npz", n_iter=model.n_iter_, curve=model.loss_curve_, predictions=predictions)
