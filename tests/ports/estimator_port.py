"""A port as an estimator's class around Lightning, in float32, with the penalty in the loss."""

import copy
import math
from itertools import pairwise

import lightning.pytorch as pl
import numpy as np
import torch
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

from tests.ports.reference_port import ACTIVATIONS

MISTAKES = {
    "penalty-not-divided": "penalty-scale",
    "penalty-on-all": "penalty-on-bias",
    "summed-loss": "loss-factor",
    "stock-adam": "adam-epsilon",
    "step-scheduler": "learning-rate",
    "trainer-clips": "gradient-clipping",
    "accumulates": "batch-size",
    "limited-batches": "training-rows",
    "with-replacement": "shuffle",
    "dropout": "architecture",
    "xavier-zero-bias": "init",
    "patience-5": "stopping-rule",
    "never-restores": "best-weights",
}


class Module(pl.LightningModule):
    def __init__(self, sizes, p, classes, mistakes):
        super().__init__()
        self.p, self.classes, self.mistakes = p, classes, mistakes
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.between = nn.Sequential(
            ACTIVATIONS[p.activation](), nn.Dropout(0.05 * ("dropout" in mistakes))
        )
        for layer in self.layers:
            gain = math.sqrt(1 / 3) if p.activation == "logistic" else 1
            nn.init.xavier_uniform_(layer.weight, gain)
            bound = gain * math.sqrt(6 / sum(layer.weight.shape))
            nn.init.uniform_(layer.bias, -bound, bound)
            layer.bias.data *= "xavier-zero-bias" not in mistakes
        self.best, self.kept, self.stalled, self.sums = -math.inf, None, 0, np.zeros(2)

    def forward(self, x):
        for layer in self.layers[:-1]:
            x = self.between(layer(x))
        return self.layers[-1](x)

    def configure_optimizers(self):
        p = self.p
        if p.solver == "sgd":
            nesterov = p.nesterovs_momentum
            optimizer = torch.optim.SGD(
                self.parameters(), p.learning_rate_init, p.momentum, nesterov=nesterov
            )
        else:
            optimizer = torch.optim.Adam(
                self.parameters(), p.learning_rate_init, (p.beta_1, p.beta_2), p.epsilon
            )
        gamma = 0.5 if "step-scheduler" in self.mistakes else 1
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 24, gamma)]

    def on_before_optimizer_step(self, optimizer):
        if "stock-adam" not in self.mistakes:
            root = math.sqrt(1 - self.p.beta_2 ** (self.global_step + 1))
            optimizer.param_groups[0]["eps"] = self.p.epsilon / root

    def training_step(self, batch):
        x, y = batch
        out = self(x)
        if not self.classes:
            data = (out - y).square().sum() / 2
        elif out.shape[1] == 1:
            data = nn.functional.binary_cross_entropy_with_logits(
                out[:, 0], y.float(), reduction="sum"
            )
        else:
            data = nn.functional.cross_entropy(out, y, reduction="sum")
        every = "penalty-on-all" in self.mistakes
        l2 = (
            self.p.alpha
            * sum(q.square().sum() for q in self.parameters() if every or q.ndim == 2)
            / 2
        )
        self.sums += data.item() / (1 if self.classes else out.shape[1]) + l2.item(), len(x)
        if "penalty-not-divided" in self.mistakes:
            return data / len(x) + l2
        return (data + l2) / (1 if "summed-loss" in self.mistakes else len(x))

    def validation_step(self, batch):
        x, y = batch
        out = self(x)
        labels = out.argmax(1) if out.shape[1] > 1 else (out[:, 0] > 0).long()
        self.score = accuracy_score(y, labels) if self.classes else r2_score(y, out)

    def on_train_epoch_end(self):
        score = self.score if self.p.early_stopping else -self.sums[0] / self.sums[1]
        self.sums[:] = 0
        self.stalled = self.stalled + 1 if score < self.best + self.p.tol else 0
        if score > self.best:
            self.best, self.kept = score, copy.deepcopy(self.state_dict())
        patience = 5 if "patience-5" in self.mistakes else self.p.n_iter_no_change
        self.trainer.should_stop = self.stalled > patience


def make_port(*mistakes, classifier=False):
    class Estimator:
        def __init__(self, **params):
            self.p = MLPRegressor(**params)

        def fit(self, X, y):
            p = self.p
            torch.manual_seed(p.random_state + 1000)
            y = y if classifier else y.reshape(len(y), -1).astype(np.float32)
            outputs = y.shape[1] if not classifier else y.max() + 1 if y.max() > 1 else 1
            sizes = [X.shape[1], *p.hidden_layer_sizes, outputs]
            self.module, validation = Module(sizes, p, classifier, mistakes), []
            X, y = torch.tensor(X).float(), torch.tensor(y)
            if p.early_stopping:
                strata = y if classifier and outputs == 1 else None
                X, X_val, y, y_val = train_test_split(
                    X,
                    y,
                    test_size=p.validation_fraction,
                    random_state=p.random_state,
                    stratify=strata,
                )
                validation = DataLoader(TensorDataset(X_val, y_val), len(X_val))
            data, size = TensorDataset(X, y), 200 if p.batch_size == "auto" else p.batch_size
            order = RandomSampler(data, replacement="with-replacement" in mistakes)
            batches = BatchSampler(order if p.shuffle else range(len(X)), size, drop_last=False)
            pl.Trainer(
                accelerator="cpu",
                max_epochs=p.max_iter,
                gradient_clip_val=0.5 if "trainer-clips" in mistakes else None,
                accumulate_grad_batches=2 if "accumulates" in mistakes else 1,
                limit_train_batches=max(1, len(batches) - 2)
                if "limited-batches" in mistakes
                else None,
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            ).fit(self.module, DataLoader(data, None, sampler=batches), validation)
            if p.early_stopping and "never-restores" not in mistakes:
                self.module.load_state_dict(self.module.kept)
            return self

        def predict(self, X):
            return self.module.eval()(torch.tensor(X).float()).detach().numpy()

        def predict_proba(self, X):
            out = torch.tensor(self.predict(X))
            return torch.cat([0 * out, out], 1).softmax(1) if out.shape[1] == 1 else out.softmax(1)

    return Estimator
