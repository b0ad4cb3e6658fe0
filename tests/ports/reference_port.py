"""A plain-torch port of MLPRegressor, independent of the package, in which mistakes can be planted.

`make_port()` matches scikit-learn; `make_port("adamw", "float32")` makes those two mistakes.
On a command line, `tests.ports.reference_port:train` is the right port.
"""

import copy
import math

import numpy as np
import torch
from sklearn.neural_network import MLPRegressor
from torch import nn

MISTAKES = {
    "weight-decay-alpha": "penalty-scale",
    "penalty-over-training-set": "penalty-scale",
    "no-penalty": "penalty-scale",
    "fixed-penalty-divisor": "penalty-last-batch",
    "penalised-biases": "penalty-on-bias",
    "adamw": "decoupled-decay",
    "mean-over-outputs": "loss-factor",
    "no-half": "loss-factor",
    "torch-epsilon": "adam-epsilon",
    "dropped-epsilon": "adam-epsilon",
    "dropped-learning-rate": "learning-rate",
    "dropped-betas": "learning-rate",
    "always-relu": "architecture",
    "activated-output": "architecture",
    "extra-layer": "architecture",
    "torch-init": "init",
    "zero-biases": "init",
    "logistic-init-6": "init",
    "batch-32": "batch-size",
    "drop-last": "drop-last",
    "fresh-permutation": "shuffle",
    "no-shuffle": "shuffle",
    "holdout-rounded-down": "validation-split",
    "always-hold-out": "validation-split",
    "lightning-stopping": "stopping-rule",
    "stops-one-early": "stopping-rule",
    "ignores-tol": "stopping-rule",
    "no-stopping-on-loss": "stopping-rule",
    "last-weights": "best-weights",
    "float32": "dtype",
}

ACTIVATIONS = {"identity": nn.Identity, "logistic": nn.Sigmoid, "relu": nn.ReLU, "tanh": nn.Tanh}


def make_port(*mistakes, own_stream=False):
    """A port with these mistakes. With `own_stream` its random numbers are not scikit-learn's."""
    if unknown := set(mistakes) - MISTAKES.keys():
        raise ValueError(f"unknown mistakes: {sorted(unknown)}")

    def train(X, y, params):
        settings = MLPRegressor(**params)
        seed = settings.random_state
        stream = np.random.default_rng(seed) if own_stream else np.random.RandomState(seed)
        return Fit(settings, set(mistakes), stream).run(X, y.reshape(len(y), -1))

    return train


class Fit:
    def __init__(self, settings, mistakes, stream):
        self.settings, self.mistakes, self.stream = settings, mistakes, stream
        if "dropped-learning-rate" in mistakes:
            settings.learning_rate_init = 1e-3
        if "dropped-betas" in mistakes:
            settings.beta_1, settings.beta_2 = 0.9, 0.999
        if "dropped-epsilon" in mistakes:
            settings.epsilon = 1e-8
        self.rate = settings.learning_rate_init
        self.steps = 0

    def run(self, X, y):
        settings, mistakes = self.settings, self.mistakes
        single = "float32" in mistakes or X.dtype == np.float32
        dtype = torch.float32 if single else torch.float64
        X, y = torch.tensor(X, dtype=dtype), torch.tensor(y, dtype=dtype)
        self.build(X.shape[1], y.shape[1], dtype)
        order, held_out = self.split(len(X))
        first_order = order
        self.n_rows = len(order)
        self.batch_size = min(
            200 if settings.batch_size == "auto" else settings.batch_size, len(order)
        )
        if "batch-32" in mistakes:
            self.batch_size = 32

        best, best_state, stalled = -math.inf, None, 0
        for epoch in range(1, settings.max_iter + 1):
            if settings.shuffle and "no-shuffle" not in mistakes:
                previous = first_order if "fresh-permutation" in mistakes else order
                order = previous[self.stream.permutation(len(order))]
            batches = list(torch.as_tensor(order).split(self.batch_size))
            if "drop-last" in mistakes and len(batches[-1]) < self.batch_size:
                batches.pop()
            total = sum(self.step(X[rows], y[rows]) * len(rows) for rows in batches)
            score = -total / sum(map(len, batches))
            if settings.early_stopping:
                score = self.validate(X[held_out], y[held_out])

            tol = 0 if mistakes & {"ignores-tol", "lightning-stopping"} else settings.tol
            stalled = stalled + 1 if score < best + tol else 0
            if score > best:
                best, best_state = score, copy.deepcopy(self.net.state_dict())
            if settings.solver == "sgd" and settings.learning_rate == "invscaling":
                seen = epoch * len(order)
                self.rate = settings.learning_rate_init / (seen + 1) ** settings.power_t
            if self.out_of_patience(stalled):
                adaptive = settings.solver == "sgd" and settings.learning_rate == "adaptive"
                if not adaptive or self.rate <= 1e-6:
                    break
                self.rate, stalled = self.rate / 5, 0
        if settings.early_stopping and "last-weights" not in mistakes:
            self.net.load_state_dict(best_state)
        return self.net

    def build(self, n_inputs, n_outputs, dtype):
        settings, mistakes = self.settings, self.mistakes
        hidden = np.atleast_1d(settings.hidden_layer_sizes).tolist()
        if "extra-layer" in mistakes:
            hidden.append(hidden[-1])
        activation = ACTIVATIONS["relu" if "always-relu" in mistakes else settings.activation]
        narrow = settings.activation == "logistic" and "logistic-init-6" not in mistakes
        modules = []
        for fan_in, fan_out in zip([n_inputs, *hidden], [*hidden, n_outputs], strict=True):
            bound = math.sqrt((2 if narrow else 6) / (fan_in + fan_out))
            if "torch-init" in mistakes:
                bound = 1 / math.sqrt(fan_in)
            weights = self.stream.uniform(-bound, bound, (fan_in, fan_out))
            bias = self.stream.uniform(-bound, bound, fan_out) * ("zero-biases" not in mistakes)
            layer = nn.Linear(fan_in, fan_out, dtype=dtype)
            layer.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
            modules += [layer, activation()]
        modules[-1:] = [nn.Tanh()] if "activated-output" in mistakes else []
        self.net = nn.Sequential(*modules)
        self.weights = [p for p in self.net.parameters() if p.ndim == 2]
        self.velocities = [torch.zeros_like(p) for p in self.net.parameters()]
        self.adam = torch.optim.Adam(
            self.net.parameters(), self.rate, betas=(settings.beta_1, settings.beta_2)
        )

    def split(self, n_rows):
        if not (self.settings.early_stopping or "always-hold-out" in self.mistakes):
            return np.arange(n_rows), None
        rounded = math.floor if "holdout-rounded-down" in self.mistakes else math.ceil
        n_held_out = rounded(n_rows * self.settings.validation_fraction)
        rows = self.stream.permutation(n_rows)
        return rows[n_held_out:], rows[:n_held_out]

    def penalty(self, n_batch):
        if "no-penalty" in self.mistakes:
            return 0.0
        if "weight-decay-alpha" in self.mistakes:
            return self.settings.alpha
        if "penalty-over-training-set" in self.mistakes:
            return self.settings.alpha / self.n_rows
        fixed = "fixed-penalty-divisor" in self.mistakes
        return self.settings.alpha / (self.batch_size if fixed else n_batch)

    def step(self, X, y):
        """Update on one batch, and return the loss that scikit-learn would report for it."""
        mistakes = self.mistakes
        squares = (self.net(X) - y) ** 2
        loss = squares.sum() / len(X) * (1 if "no-half" in mistakes else 0.5)
        if "mean-over-outputs" in mistakes:
            loss = loss / y.shape[1]
        self.net.zero_grad()
        loss.backward()
        with torch.no_grad():
            norm = sum((w**2).sum() for w in self.weights)
            reported = squares.mean() / 2 + self.settings.alpha * norm / (2 * len(X))
            for p in self.net.parameters() if "penalised-biases" in mistakes else self.weights:
                if "adamw" in mistakes:
                    p *= 1 - self.rate * self.penalty(len(X))
                else:
                    p.grad += self.penalty(len(X)) * p
            self.update()
        return reported.item()

    def update(self):
        settings = self.settings
        self.steps += 1
        if settings.solver == "adam":
            corrected = "torch-epsilon" not in self.mistakes
            root = math.sqrt(1 - settings.beta_2**self.steps) if corrected else 1
            self.adam.param_groups[0]["eps"] = settings.epsilon / root
            self.adam.step()
            return
        for p, velocity in zip(self.net.parameters(), self.velocities, strict=True):
            velocity.mul_(settings.momentum).sub_(self.rate * p.grad)
            ahead = settings.momentum * velocity - self.rate * p.grad
            p += ahead if settings.nesterovs_momentum else velocity

    @torch.no_grad()
    def validate(self, X, y):
        squares = (self.net(X) - y) ** 2
        if "lightning-stopping" in self.mistakes:
            return -squares.mean().item() / 2
        return (1 - squares.sum(0) / ((y - y.mean(0)) ** 2).sum(0)).mean().item()

    def out_of_patience(self, stalled):
        lightning = "lightning-stopping" in self.mistakes
        if not self.settings.early_stopping and (
            lightning or "no-stopping-on-loss" in self.mistakes
        ):
            return False
        early = lightning or "stops-one-early" in self.mistakes
        return stalled + early > self.settings.n_iter_no_change


train = make_port()
