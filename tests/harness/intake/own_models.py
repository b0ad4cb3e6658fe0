"""Models of a user's own, as a calibration team might write them."""

import numpy as np
import torch
from scipy.optimize import least_squares
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from torch import nn

# Tests move these, as an edit of the code would.
ALPHA, TILT = 1e-4, 1.0


class PhysicsAndResidual(nn.Module):
    def __init__(self, X, y):
        super().__init__()
        self.register_buffer("tilt", torch.linalg.lstsq(X, y).solution * TILT)
        self.net = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, y.shape[1])).to(X)

    def forward(self, x):
        return x @ self.tilt + self.net(x)


def physics(X, y, params):
    """Seeded from outside, as in a notebook."""
    X, y = (torch.tensor(each, dtype=getattr(torch, params["dtype"])) for each in (X, y))
    model, losses = PhysicsAndResidual(X, y), []
    optimizer = torch.optim.Adam(model.parameters(), params["lr"], weight_decay=ALPHA)
    for _ in range(params.get("epochs", 60)):
        for rows in torch.randperm(len(X)).split(8):
            optimizer.zero_grad()
            (loss := (model(X[rows]) - y[rows]).square().mean()).backward()
            optimizer.step()
        losses.append(loss.item())
    if params.get("curve"):
        model.loss_curve_ = losses
    return model


def ridge(X, y, params):
    return Ridge(**params).fit(X, y)


def torch_ridge(X, y, params, factor=1.0):
    X, y = torch.tensor(X), torch.tensor(y)
    centred, layer = X - X.mean(0), nn.Linear(X.shape[1], y.shape[1], dtype=X.dtype)
    penalty = factor * params["alpha"] * torch.eye(X.shape[1], dtype=X.dtype)
    weights = torch.linalg.solve(centred.T @ centred + penalty, centred.T @ y)
    layer.weight.data, layer.bias.data = weights.T, y.mean(0) - X.mean(0) @ weights
    return layer


def torch_ridge_slightly_off(X, y, params):
    return torch_ridge(X, y, params, 1.001)


class Grating:
    """Fitted with numerical derivatives, so good to some digits only."""

    def __init__(self, start=None):
        assert start is None

    def fit(self, X, y):
        def residuals(angles):
            self.angles = angles
            return self.predict(X) - y.ravel() + ALPHA * angles[0]

        self.angles = least_squares(residuals, [0.5, 0.5]).x

    def predict(self, X):
        return TILT * self.angles[0] * np.tanh(self.angles[1] * X[:, 0])


def quasi_newton(X, y, params):
    """Shows no curve, uses no torch optimiser, and amplifies rounding."""
    mlp = MLPRegressor(hidden_layer_sizes=20, activation="tanh", solver="lbfgs", alpha=ALPHA, tol=0)
    return mlp.set_params(**params).fit(X, y)


def unseeded(X, y, params):
    return Ridge().fit(X, y + np.random.default_rng().normal(0, 0.01, y.shape))


def logistic(X, y, params):
    return LogisticRegression(C=1e-4 / ALPHA).fit(X, y)
