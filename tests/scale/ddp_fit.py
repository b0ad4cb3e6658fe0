"""Run as a script: make the fits that are named, and save what the first process ends with."""

import os
import sys

import lightning
import numpy as np
import torch
from torch import distributed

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
    before = distributed.is_initialized(), torch.get_num_threads()
    model = MLPRegressor(**PARAMS, trainer_params=options, progress_bar=True).fit(X, Y, WEIGHT)
    assert before == (distributed.is_initialized(), torch.get_num_threads())
    return model, model.predict(X)


if __name__ == "__main__":
    print("script started")
    for number, name in enumerate(sys.argv[1:]):
        interface, strategy = name.split(":")
        fit = {"trainer": with_own_trainer, "engine": with_the_engine}[interface]
        devices = 1 if strategy == "auto" else 2
        model, predictions = fit({"accelerator": "cpu", "devices": devices, "strategy": strategy})
        if SEED == 0:
            results = {"curve": model.loss_curve_, "predictions": predictions}
            np.savez(f"{number}.npz", n_iter=model.n_iter_, **results)
