"""A port on raw parameters and `@`, with Adam written out or in an Optimizer of its own.

`style` says where the gradient comes from:

- "closure": the penalty is in the loss, and a custom Optimizer calls a closure;
- "summed": `torch.autograd.grad` of a summed loss, averaged afterwards, and no Optimizer;
- "by-hand": no autograd at all.
"""

import math
from itertools import pairwise

import numpy as np
import torch
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor
from torch import nn

STYLES = ("closure", "summed", "by-hand")

MISTAKES = {
    "penalty-without-half": "penalty-scale",
    "nominal-batch": "penalty-last-batch",
    "all-parameters": "penalty-on-bias",
    "doubled-loss": "loss-factor",
    "paper-epsilon": "adam-epsilon",
    "epsilon-under-root": "adam-epsilon",
    "stock-rate": "learning-rate",
    "no-bias-correction": "learning-rate",
    "first-size-only": "architecture",
    "normal-init": "init",
    "transposed-draws": "init",
    "auto-is-all-rows": "batch-size",
    "whole-batches": "drop-last",
    "torch-randperm": "shuffle",
    "always-shuffles": "shuffle",
    "rounded-holdout": "validation-split",
    "pooled-r2": "stopping-rule",
    "min-delta": "stopping-rule",
    "loss-without-penalty": "stopping-rule",
    "restores-only-if-stopped": "best-weights",
    "restores-best-loss": "best-weights",
    "float32": "dtype",
}

ACTIVATIONS = {
    "relu": (torch.relu, lambda a: a > 0),
    "tanh": (torch.tanh, lambda a: 1 - a**2),
    "logistic": (torch.sigmoid, lambda a: a * (1 - a)),
}


class Net(nn.Module):
    def __init__(self, sizes, activation, rng, mistakes, dtype):
        super().__init__()
        self.activate, self.slope = ACTIVATIONS[activation]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for shape in pairwise(sizes):
            bound = math.sqrt((2 if activation == "logistic" else 6) / sum(shape))
            if "normal-init" in mistakes:
                weights = rng.normal(0, bound / math.sqrt(3), shape)
            elif "transposed-draws" in mistakes:
                weights = rng.uniform(-bound, bound, shape[::-1]).T
            else:
                weights = rng.uniform(-bound, bound, shape)
            self.weights.append(torch.tensor(weights, dtype=dtype))
            self.biases.append(torch.tensor(rng.uniform(-bound, bound, shape[1]), dtype=dtype))

    def activations(self, x):
        values = [x]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            z = values[-1] @ weights
            z += bias
            values.append(z if len(values) == len(self.weights) else self.activate(z))
        return values

    def forward(self, x):
        return self.activations(x)[-1]


class Adam:
    def __init__(self, parameters, p, mistakes):
        self.parameters, self.p, self.mistakes, self.t = parameters, p, mistakes, 0
        self.moments = [(torch.zeros_like(q), torch.zeros_like(q)) for q in parameters]

    @torch.no_grad()
    def update(self, gradients):
        p, mistakes = self.p, self.mistakes
        self.t += 1
        root = math.sqrt(1 - p.beta_2**self.t)
        rate = 1e-3 if "stock-rate" in mistakes else p.learning_rate_init
        if "no-bias-correction" not in mistakes:
            rate *= root / (1 - p.beta_1**self.t)
        epsilon = p.epsilon * (root if "paper-epsilon" in mistakes else 1)
        for q, g, (m, v) in zip(self.parameters, gradients, self.moments, strict=True):
            m.lerp_(g, 1 - p.beta_1)
            v.lerp_(g * g, 1 - p.beta_2)
            under = "epsilon-under-root" in mistakes
            q -= rate * m / ((v + epsilon).sqrt() if under else v.sqrt() + epsilon)


class ClosureOptimizer(torch.optim.Optimizer):
    def __init__(self, adam):
        super().__init__(adam.parameters, {})
        self.adam = adam

    def step(self, closure):
        self.zero_grad()
        closure()
        self.adam.update([q.grad for q in self.adam.parameters])


def take_step(style, net, adam, x, y, penalty, mistakes):
    """Update once, and return the batch's mean squared error."""
    factor = 2 if "doubled-loss" in mistakes else 1
    penalties = [penalty * (q.ndim == 2 or "all-parameters" in mistakes) for q in adam.parameters]
    pairs = list(zip(penalties, adam.parameters, strict=True))
    with torch.set_grad_enabled(style != "by-hand"):
        values = net.activations(x)
        error = values[-1] - y
        total = factor * error.square().sum() / 2
        if style == "closure":
            loss = total / len(x) + sum(k * q.square().sum() / 2 for k, q in pairs)
            ClosureOptimizer(adam).step(loss.backward)
            return error.square().mean().item()
        if style == "summed":
            sums = torch.autograd.grad(total, adam.parameters)
        else:
            deltas = [factor * error]
            for weights, value in zip(list(net.weights)[:0:-1], values[-2:0:-1], strict=True):
                deltas.insert(0, deltas[0] @ weights.T * net.slope(value))
            sums = [a.T @ d for a, d in zip(values, deltas, strict=False)]
            sums += [d.sum(0) for d in deltas]
    adam.update([g / len(x) + k * q for g, (k, q) in zip(sums, pairs, strict=True)])
    return error.square().mean().item()


def make_port(*mistakes, style="closure"):
    def train(X, y, params):
        p = MLPRegressor(**params)
        rng = np.random.RandomState(p.random_state)
        generator = torch.Generator().manual_seed(p.random_state)
        dtype = torch.float32 if "float32" in mistakes else torch.float64
        X, y = torch.as_tensor(X).to(dtype), torch.as_tensor(y).to(dtype)
        hidden = p.hidden_layer_sizes[: 1 if "first-size-only" in mistakes else None]
        net = Net([X.shape[1], *hidden, y.shape[1]], p.activation, rng, mistakes, dtype)
        adam = Adam(list(net.parameters()), p, mistakes)
        if p.early_stopping:
            rounded = round if "rounded-holdout" in mistakes else math.ceil
            held, kept = np.split(
                rng.permutation(len(X)), [rounded(len(X) * p.validation_fraction)]
            )
            X_val, y_val, X, y = X[held], y[held], X[kept], y[kept]
        auto = len(X) if "auto-is-all-rows" in mistakes else 200
        size = min(auto if p.batch_size == "auto" else p.batch_size, len(X))
        alpha = p.alpha * (2 if "penalty-without-half" in mistakes else 1)

        best, mark, snapshot, stalled = -math.inf, -math.inf, None, 0
        order = np.arange(len(X))
        for _ in range(p.max_iter):
            if p.shuffle and "torch-randperm" in mistakes:
                order = torch.randperm(len(X), generator=generator)
            elif p.shuffle or "always-shuffles" in mistakes:
                order = rng.permutation(np.asarray(order))
            loss = 0
            for start in range(0, len(X) - (size - 1) * ("whole-batches" in mistakes), size):
                rows = order[start : start + size]
                if "loss-without-penalty" not in mistakes:
                    loss += alpha * sum(w.square().sum().item() for w in net.weights) / 2
                penalty = alpha / (size if "nominal-batch" in mistakes else len(rows))
                mse = take_step(style, net, adam, X[rows], y[rows], penalty, mistakes)
                loss += mse / 2 * len(rows)
            score = -loss / len(X)
            if p.early_stopping:
                how = "variance_weighted" if "pooled-r2" in mistakes else "uniform_average"
                score = r2_score(y_val, net(X_val).detach(), multioutput=how)
            stalled = stalled + 1 if score < mark + p.tol else 0
            mark = mark if stalled and "min-delta" in mistakes else max(mark, score)
            if score > best:
                best, snapshot = score, {k: v.clone() for k, v in net.state_dict().items()}
            if stalled > p.n_iter_no_change:
                break
        restores = p.early_stopping or "restores-best-loss" in mistakes
        if restores and (
            stalled > p.n_iter_no_change or "restores-only-if-stopped" not in mistakes
        ):
            net.load_state_dict(snapshot)
        return net

    return train
