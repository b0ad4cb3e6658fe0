"""A leftover `checkpoint=` file resumes its own fit, and no other."""

from contextlib import suppress

import numpy as np
import pytest
import torch
from torch.nn import functional

from mlp_parity import MLPClassifier, MLPRegressor, train_residual_mlp
from mlp_parity.mlp.observer import observed_by
from tests.support import assert_same_weights

X = np.arange(180).reshape(60, 3) * 37 % 64 / 16 - 2
Y = X[:, 0] * X[:, 1]
SMALL = {"hidden_layer_sizes": 3, "max_iter": 4, "random_state": 0}


class Crash:
    wants_gradient = False
    epochs = 0

    def on_epoch(self, weights, loss):
        self.epochs += 1
        if self.epochs == 2:
            raise InterruptedError


def leave_checkpoint(model, path, y=Y, **arguments):
    with observed_by(Crash()), suppress(InterruptedError):
        model.fit(X, y, checkpoint=path, **arguments)
    assert path.exists()


def warm(shift=0.0, **params):
    model = MLPRegressor(**SMALL | params, warm_start=True).fit(X, Y)
    model.coefs_[0] += shift
    return model


def huber(delta):
    return lambda raw, y: functional.huber_loss(raw, y, delta=delta)


@pytest.mark.parametrize(
    ("build", "one", "other", "message"),
    [
        (warm, 0, 1e-6, "other starting weights"),
        (lambda d: MLPRegressor(torch.nn.HuberLoss(delta=d), **SMALL), 1, 1.1, "another loss"),
        (lambda d: MLPRegressor(huber(d), **SMALL), 1e4, 2e4, "another loss"),
        (
            lambda clip: MLPRegressor(**SMALL, trainer_params={"gradient_clip_val": clip}),
            *(0.1, 0.2, "other trainer_params"),
        ),
    ],
)
def test_only_the_same_fit_resumes(build, one, other, message, tmp_path, capsys):
    leave_checkpoint(build(one), path := tmp_path / "fit")
    with pytest.raises(ValueError, match=message):
        build(other).fit(X, Y, checkpoint=path)
    resumed = build(one).set_params(verbose=True).fit(X, Y, checkpoint=path)
    assert capsys.readouterr().out.startswith("Iteration 2,")
    assert_same_weights(resumed, build(one).fit(X, Y), 0)


def test_an_unseeded_fit_resumes_unless_it_was_given_other_weights(tmp_path):
    model = MLPRegressor(**SMALL | {"random_state": None})
    leave_checkpoint(model, path := tmp_path / "fit", intercept_init=[[0, 0, 0], [1]])
    with pytest.raises(ValueError, match="other starting weights"):
        model.fit(X, Y, checkpoint=path, intercept_init=[[0, 0, 0], [2]])
    assert model.fit(X, Y, checkpoint=path, intercept_init=[[0, 0, 0], [1]]).n_iter_ == 4


def test_the_weight_of_a_rare_class_tells_two_losses_apart(tmp_path):
    def model(rare):
        return MLPClassifier(loss=torch.nn.CrossEntropyLoss(torch.tensor([1, 1, rare])), **SMALL)

    labels = np.append(Y[:-1] > 0, 2)
    leave_checkpoint(model(5.0), path := tmp_path / "fit", labels)
    with pytest.raises(ValueError, match="another loss"):
        model(6.0).fit(X, labels, checkpoint=path)


def test_train_residual_mlp_resumes_too(tmp_path, capsys):
    leave_checkpoint(MLPRegressor(**SMALL, n_iter_no_change=20), path := tmp_path / "fit")
    assert train_residual_mlp(X, Y, SMALL | {"verbose": True}, 1, checkpoint=path).n_iter_ == 4
    assert capsys.readouterr().out.startswith("Iteration 2,")
