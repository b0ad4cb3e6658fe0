"""A port as people write it: float32, a DataLoader, torch's generator and torch's optimisers.

It takes regressions, classes and sample weights. `make_port(scales="Xy")` standardises inside.
"""

import copy
import math
from itertools import pairwise

import numpy as np
import torch
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from tests.ports.reference_port import ACTIVATIONS

LATE = 25
MISTAKES = {
    "weight-decay-alpha": "penalty-scale",
    "doubled-penalty": "penalty-scale",
    "no-penalty": "penalty-scale",
    "nominal-batch": "penalty-last-batch",
    "decayed-biases": "penalty-on-bias",
    "adamw": "decoupled-decay",
    "doubled-loss": "loss-factor",
    "stock-eps": "adam-epsilon",
    "late-scheduler": "learning-rate",
    "rate-plus-one-percent": "learning-rate",
    "beta-2-0.99": "learning-rate",
    "clipped-norm": "gradient-clipping",
    "clipped-values": "gradient-clipping",
    "late-reset": "optimizer-reset",
    "reset-each-epoch": "optimizer-reset",
    "robust-loss": "loss-function",
    "misaligned-targets": "loss-function",
    "leaky-activation": "architecture",
    "stock-init": "init",
    "stock-biases": "init",
    "half-batches": "batch-size",
    "drop-last": "drop-last",
    "rows-left-out": "training-rows",
    "late-rows-left-out": "training-rows",
    "shuffled-once": "shuffle",
    "fixed-batches": "shuffle",
    "sorted-by-target": "shuffle",
    "double-hold-out": "validation-split",
    "one-epoch-short": "stopping-rule",
    "last-weights": "best-weights",
    "recentred-output": "returned-model",
    "shrunk-predictions": "returned-model",
    "clamped-predictions": "returned-model",
    "amsgrad": "unexplained",
    "late-weight-noise": "unexplained",
    "stale-gradients": "unexplained",
    "l1-penalty": "unexplained",
}


class Model(nn.Module):
    """From raw rows to the user's units, or to logits."""

    def __init__(self, net, X_scaler, y_scaler, shrink):
        super().__init__()
        self.net, self.X_scaler, self.y_scaler, self.shrink = net, X_scaler, y_scaler, shrink

    def forward(self, x):
        out = self.net((x - self.X_scaler[0]) / self.X_scaler[1])
        return self.shrink * out * self.y_scaler[1] + self.y_scaler[0]


def scaler(values, is_on):
    if not is_on:
        return 0.0, 1.0
    spread = values.std(0, correction=0)
    return values.mean(0), torch.where(spread > 0, spread, 1)


def network(sizes, activation, mistakes):
    modules = []
    for fan_in, fan_out in pairwise(sizes):
        layer = nn.Linear(fan_in, fan_out)
        bound = math.sqrt((2 if activation == "logistic" else 6) / (fan_in + fan_out))
        for tensor in () if "stock-init" in mistakes else layer.parameters():
            if tensor.ndim == 2 or "stock-biases" not in mistakes:
                nn.init.uniform_(tensor, -bound, bound)
        leaky = "leaky-activation" in mistakes
        modules += [layer, nn.LeakyReLU() if leaky else ACTIVATIONS[activation]()]
    return nn.Sequential(*modules[:-1])


def row_losses(out, y, kind, mistakes):
    robust = "robust-loss" in mistakes
    if kind == "multiclass":
        return F.cross_entropy(out, y, reduction="none", label_smoothing=0.01 * robust)
    if kind == "regression":
        return F.huber_loss(out, y, reduction="none", delta=0.5 if robust else 1e30).sum(1)
    return F.binary_cross_entropy_with_logits(out, y * (1 - 0.01 * robust), reduction="none").sum(1)


def validation_score(out, y, w, kind):
    if kind == "regression":
        total = (w[:, None] * (y - (w @ y) / w.sum()) ** 2).sum(0)
        return (1 - (w[:, None] * (out - y) ** 2).sum(0) / total).mean().item()
    right = out.argmax(1) == y if kind == "multiclass" else ((out > 0) == y.bool()).all(1)
    return (w[right].sum() / w.sum()).item()


def make_optimizer(net, p, mistakes):
    groups = [{"params": [q for q in net.parameters() if q.ndim == n]} for n in (2, 1)]
    rate = p.learning_rate_init * (1.01 if "rate-plus-one-percent" in mistakes else 1)
    if p.solver == "sgd":
        nesterov = p.nesterovs_momentum and p.momentum > 0
        return torch.optim.SGD(groups, rate, p.momentum, nesterov=nesterov)
    betas = p.beta_1, 0.99 if "beta-2-0.99" in mistakes else p.beta_2
    kind = torch.optim.AdamW if "adamw" in mistakes else torch.optim.Adam
    return kind(groups, rate, betas, p.epsilon, 0, amsgrad="amsgrad" in mistakes)


def make_port(*mistakes, classifier=False, scales="", device="cpu"):
    def train(X, y, params, n_outputs, sample_weight=None):
        p = MLPRegressor(**params)
        torch.manual_seed(p.random_state)
        kind = "regression" if not classifier else "binary" if n_outputs == 1 else "multiclass"
        kind = "multilabel" if classifier and y.ndim == 2 else kind
        X = torch.tensor(X, dtype=torch.float32)
        w = torch.ones(len(X)) if sample_weight is None else torch.tensor(sample_weight).float()
        y = torch.tensor(y) if kind == "multiclass" else torch.tensor(y).float().view(len(X), -1)
        X, y, w = X.to(device), y.to(device), w.to(device)
        X_scaler, y_scaler = scaler(X, "X" in scales), scaler(y, "y" in scales)
        X = (X - X_scaler[0]) / X_scaler[1]
        y = (y - y_scaler[0]) / y_scaler[1] if "y" in scales else y
        net = network([X.shape[1], *p.hidden_layer_sizes, n_outputs], p.activation, mistakes)
        net.to(device)

        rows = np.arange(len(X))
        if p.early_stopping:
            share = p.validation_fraction * (2 if "double-hold-out" in mistakes else 1)
            strata = y.ravel().cpu() if kind == "binary" else None
            rows, held = train_test_split(
                rows, test_size=share, random_state=p.random_state, stratify=strata
            )
        if "rows-left-out" in mistakes:
            rows = rows[3:]
        if "misaligned-targets" in mistakes:
            y = y.clone()
            y[rows[:20]] = y[rows[:20]].roll(1, 0)
        size = min(200 if p.batch_size == "auto" else p.batch_size, len(rows))
        size //= 2 if "half-batches" in mistakes else 1

        def loader(rows):
            data = TensorDataset(X[rows], y[rows], w[rows])
            if "fixed-batches" in mistakes:
                full = list(torch.arange(len(rows)).split(size))
                order = [full[i] for i in torch.randperm(len(full) - 1)] + full[-1:]
                return DataLoader(data, batch_sampler=order)
            if "sorted-by-target" in mistakes:
                noisy = y[rows].view(len(rows), -1)[:, 0] / y.float().std() + torch.randn(len(rows))
                return DataLoader(data, batch_sampler=noisy.argsort().split(size))
            shuffle = p.shuffle and "shuffled-once" not in mistakes
            return DataLoader(data, size, shuffle, drop_last="drop-last" in mistakes)

        optimizer, steps = make_optimizer(net, p, mistakes), 0
        matrices = optimizer.param_groups[0]["params"]
        alpha = p.alpha * (2 if "doubled-penalty" in mistakes else "no-penalty" not in mistakes)
        best, best_state, stalled = -math.inf, None, 0
        for epoch in range(1, p.max_iter + 1):
            if "reset-each-epoch" in mistakes or ("late-reset" in mistakes and epoch == LATE):
                optimizer, steps = make_optimizer(net, p, mistakes), 0
            for group in optimizer.param_groups if "late-scheduler" in mistakes else ():
                group["lr"] *= 0.98 if epoch >= LATE else 1
            if "late-weight-noise" in mistakes and epoch == LATE:
                matrices[0].data += 1e-4 * torch.randn_like(matrices[0])
            total = 0.0
            cut = "late-rows-left-out" in mistakes and epoch >= LATE
            for xb, yb, wb in loader(rows[5:] if cut else rows):
                steps += 1
                weights, biases = optimizer.param_groups
                divisor = size if "nominal-batch" in mistakes else wb.sum().item()
                weights["weight_decay"] = alpha / (
                    1 if "weight-decay-alpha" in mistakes else divisor
                )
                biases["weight_decay"] = weights["weight_decay"] * ("decayed-biases" in mistakes)
                if "stock-eps" not in mistakes:
                    weights["eps"] = biases["eps"] = p.epsilon / math.sqrt(
                        1 - weights.get("betas", (0, 0))[1] ** steps
                    )
                loss = wb @ row_losses(net(xb), yb, kind, mistakes) / wb.sum()
                reported = loss.item() / (n_outputs if kind == "regression" else 1)
                norm = sum(m.detach().square().sum().item() for m in matrices)
                total += len(xb) * (reported + p.alpha * norm / (2 * wb.sum().item()))
                if "l1-penalty" in mistakes:
                    loss = loss + p.alpha * sum(m.abs().sum() for m in matrices) / len(xb)
                if "stale-gradients" not in mistakes or steps % 2:
                    optimizer.zero_grad()
                (loss * (2 if "doubled-loss" in mistakes else 1)).backward()
                if "clipped-norm" in mistakes:
                    nn.utils.clip_grad_norm_(net.parameters(), 0.5)
                if "clipped-values" in mistakes:
                    nn.utils.clip_grad_value_(net.parameters(), 0.1)
                optimizer.step()
            score = -total / len(rows)
            if p.early_stopping:
                with torch.no_grad():
                    score = validation_score(net(X[held]), y[held], w[held], kind)
            stalled = stalled + 1 if score < best + p.tol else 0
            if score > best:
                best, best_state = score, copy.deepcopy(net.state_dict())
            early = "one-epoch-short" in mistakes
            if stalled + early > p.n_iter_no_change or epoch + early == p.max_iter:
                break
        if p.early_stopping and "last-weights" not in mistakes:
            net.load_state_dict(best_state)
        if "recentred-output" in mistakes:
            net[-1].bias.data[0] += 0.01
        if "clamped-predictions" in mistakes:
            net = nn.Sequential(net, nn.Hardtanh(*(net(X).aminmax()[i].item() for i in (0, 1))))
        return Model(net, X_scaler, y_scaler, 0.999 if "shrunk-predictions" in mistakes else 1)

    return train


train = make_port()
