"""A port as Lightning users write it: DataLoaders, weight_decay in parameter groups, callbacks."""

import copy
import importlib
import math
from itertools import pairwise

import numpy as np
import torch
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from tests.ports.reference_port import ACTIVATIONS

MISTAKES = {
    "weight-decay-alpha": "penalty-scale",
    "one-weight-decay": "penalty-last-batch",
    "one-parameter-group": "penalty-on-bias",
    "adamw": "decoupled-decay",
    "mse-loss": "loss-factor",
    "stock-eps": "adam-epsilon",
    "scheduler": "learning-rate",
    "dropout": "architecture",
    "stock-init": "init",
    "batch-64": "batch-size",
    "drop-last": "drop-last",
    "loader-shuffles": "shuffle",
    "last-rows-held-out": "validation-split",
    "stock-early-stopping": "stopping-rule",
    "no-deep-copy": "best-weights",
    "float32": "dtype",
}


class Reshuffler:
    def __init__(self, n_rows, rng):
        self.order, self.rng = np.arange(n_rows), rng

    def __len__(self):
        return len(self.order)

    def __iter__(self):
        self.rng.shuffle(self.order)
        yield from self.order.tolist()


def build_network(sizes, p, rng, mistakes, dtype):
    modules = []
    for fan_in, fan_out in pairwise(sizes):
        layer = nn.Linear(fan_in, fan_out, dtype=dtype)
        if "stock-init" not in mistakes:
            bound = math.sqrt((2 if p.activation == "logistic" else 6) / (fan_in + fan_out))
            layer.weight.data.T[:] = torch.tensor(rng.uniform(-bound, bound, (fan_in, fan_out)))
            layer.bias.data[:] = torch.tensor(rng.uniform(-bound, bound, fan_out))
        dropout = nn.Dropout(0.1 if "dropout" in mistakes else 0)
        modules += [layer, ACTIVATIONS[p.activation](), dropout]
    return nn.Sequential(*modules[:-2])


def make_port(*mistakes, package="lightning.pytorch"):
    pl = importlib.import_module(package)

    class Regressor(pl.LightningModule):
        def __init__(self, net, p, batch_size):
            super().__init__()
            self.net, self.p, self.batch_size = net, p, batch_size
            self.best, self.best_state, self.stalled, self.losses = -math.inf, None, 0, []

        def forward(self, x):
            return self.net(x)

        def configure_optimizers(self):
            groups = [{"params": [q for q in self.parameters() if q.ndim == n]} for n in (2, 1)]
            kind = torch.optim.AdamW if "adamw" in mistakes else torch.optim.Adam
            p = self.p
            adam = kind(groups, p.learning_rate_init, (p.beta_1, p.beta_2), p.epsilon, 0)
            if "scheduler" in mistakes:
                return [adam], [torch.optim.lr_scheduler.ExponentialLR(adam, 0.95)]
            return adam

        def training_step(self, batch):
            x, y = batch
            divisor = self.batch_size if "one-weight-decay" in mistakes else len(x)
            decay = self.p.alpha / (1 if "weight-decay-alpha" in mistakes else divisor)
            weights, biases = self.trainer.optimizers[0].param_groups
            weights["weight_decay"] = decay
            biases["weight_decay"] = decay * ("one-parameter-group" in mistakes)
            if "stock-eps" not in mistakes:
                root = math.sqrt(1 - self.p.beta_2 ** (self.global_step + 1))
                weights["eps"] = biases["eps"] = self.p.epsilon / root
            mse = nn.functional.mse_loss(self(x), y)
            norm = sum(w.detach().square().sum() for w in weights["params"])
            self.losses.append(((mse.item() * len(x) + self.p.alpha * norm.item()) / 2, len(x)))
            return mse if "mse-loss" in mistakes else mse * y.shape[1] / 2

        def validation_step(self, batch):
            x, y = batch
            prediction = self(x)
            self.score = r2_score(y, prediction)
            self.log("val_loss", nn.functional.mse_loss(prediction, y))

        def on_train_epoch_end(self):
            total, rows = np.sum(self.losses, axis=0)
            score = self.score if self.p.early_stopping else -total / rows
            self.losses = []
            self.stalled = self.stalled + 1 if score < self.best + self.p.tol else 0
            if score > self.best:
                keep = dict if "no-deep-copy" in mistakes else copy.deepcopy
                self.best, self.best_state = score, keep(self.state_dict())
            if "stock-early-stopping" not in mistakes and self.stalled > self.p.n_iter_no_change:
                self.trainer.should_stop = True

    def train(X, y, params, n_outputs, max_epochs=200, patience=10, val_frac=0.1):
        p = MLPRegressor(**params)
        torch.manual_seed(p.random_state)
        rng = np.random.RandomState(p.random_state)
        dtype = torch.float32 if "float32" in mistakes else torch.float64
        sizes = [X.shape[1], *p.hidden_layer_sizes, n_outputs]
        net = build_network(sizes, p, rng, mistakes, dtype)

        def dataset(*arrays):
            return TensorDataset(*(torch.tensor(array, dtype=dtype) for array in arrays))

        validation, callbacks = [], []
        if p.early_stopping:
            X, X_val, y, y_val = train_test_split(
                X,
                y,
                test_size=val_frac,
                random_state=rng,
                shuffle="last-rows-held-out" not in mistakes,
            )
            validation = DataLoader(dataset(X_val, y_val), len(X_val))
            if "stock-early-stopping" in mistakes:
                callbacks = [pl.callbacks.EarlyStopping("val_loss", p.tol, patience)]
        batch_size = min(200 if p.batch_size == "auto" else p.batch_size, len(X))
        batch_size = 64 if "batch-64" in mistakes else batch_size
        order = {"sampler": Reshuffler(len(X), rng)} if p.shuffle else {}
        if "loader-shuffles" in mistakes:
            order = {"shuffle": p.shuffle}
        loader = DataLoader(dataset(X, y), batch_size, drop_last="drop-last" in mistakes, **order)

        model = Regressor(net, p, batch_size)
        trainer = pl.Trainer(
            accelerator="cpu",
            max_epochs=max_epochs,
            callbacks=callbacks,
            logger=False,
            enable_checkpointing=False,
        )
        trainer.fit(model, loader, validation)
        if p.early_stopping:
            model.load_state_dict(model.best_state)
        return model

    return train
