"""The blocks under a user's own Trainer."""

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn import neural_network
from torch.utils.data import DataLoader, TensorDataset

from mlp_parity import (
    LitResidualRegressor,
    MLPRegressor,
    SklearnStopping,
    make_loaders,
    predict,
)
from tests.support import assert_close, assert_same_weights, regression

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")
X, Y = regression(105, 2)


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(each, ModelCheckpoint) for each in options.get("callbacks", ()))
    return lightning.Trainer(accelerator="cpu", enable_checkpointing=saves, **quiet | options)


def recipe(*callbacks, val_frac=0.1, seed=0, ckpt_path=None, options=None, **module_options):
    model = LitResidualRegressor(4, 2, (6,), "tanh", 0.1, 0.1, random_state=seed, **module_options)
    loaders = make_loaders(X, Y, val_frac, batch_size=32, model=model)
    callbacks = [SklearnStopping(patience=3), *callbacks]
    trainer(max_epochs=200, callbacks=callbacks, **options or {}).fit(
        model, *loaders, ckpt_path=ckpt_path
    )
    return model


def reference(**params):
    return neural_network.MLPRegressor(
        hidden_layer_sizes=(6,),
        activation="tanh",
        alpha=0.1,
        learning_rate_init=0.1,
        batch_size=32,
        n_iter_no_change=3,
        random_state=0,
        **params,
    ).fit(X, Y)


@pytest.mark.parametrize("val_frac", [0, 0.1])
@pytest.mark.parametrize("solver", [{}, {"solver": "sgd", "learning_rate": "adaptive"}])
def test_the_recipe_lands_on_scikit_learns_model(val_frac, solver):
    model = recipe(val_frac=val_frac, **solver)
    expected = reference(early_stopping=val_frac > 0, **solver)
    assert model.weight_decay == 0.1 / 200  # not the loader's 32, and it does no harm
    assert model.n_iter_ == expected.n_iter_
    assert_close(model.loss_curve_, expected.loss_curve_)
    assert_close(predict(model, X), expected.predict(X))


def test_losses_reach_the_users_logger_and_callbacks(tmp_path):
    seen = []

    class Watch(lightning.Callback):
        def on_train_epoch_end(self, trainer, module):
            seen.append(trainer.callback_metrics["train_loss"].item())

    logger = CSVLogger(tmp_path)
    model = recipe(Watch(), options={"logger": logger})
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    assert_close(seen, model.loss_curve_, 1e-6)
    assert_close(logged["train_loss"].dropna(), model.loss_curve_, 1e-6)
    assert logged["val_loss"].count() == model.n_iter_


@pytest.mark.parametrize("val_frac", [0, 0.1])
@pytest.mark.parametrize("when", [{"every_n_epochs": 1}, {"every_n_train_steps": 1}])
def test_every_checkpoint_resumes_to_the_same_model(tmp_path, val_frac, when):
    saver = ModelCheckpoint(tmp_path, "{step:04d}", save_top_k=-1, **when)
    whole = recipe(saver, val_frac=val_frac)
    paths = sorted(tmp_path.glob("*.ckpt"))
    for path in [*paths[4:9], *paths[-2:]]:
        # Another seed: the split and the stream must come from the checkpoint.
        resumed = recipe(val_frac=val_frac, seed=1, ckpt_path=path)
        assert resumed.loss_curve_ == whole.loss_curve_, path.name
        assert resumed.n_iter_ == whole.n_iter_
        assert np.array_equal(predict(resumed, X), predict(whole, X))


def test_checkpoints_load_safely_whatever_types_were_given(tmp_path):
    model = LitResidualRegressor(
        np.int64(4),
        2,
        np.array([3, 3]),
        np.str_("relu"),
        np.float32(0.1),
        random_state=np.random.RandomState(0),
        dtype=np.float32,
    )
    fit = trainer(max_epochs=2, callbacks=[SklearnStopping()])
    fit.fit(model, *make_loaders(X, Y, model=model))
    fit.save_checkpoint(tmp_path / "model.ckpt")
    torch.load(tmp_path / "model.ckpt", weights_only=True)
    loaded = LitResidualRegressor.load_from_checkpoint(tmp_path / "model.ckpt")
    assert np.array_equal(predict(loaded, X), predict(model, X))
    assert loaded.loss_curve_ == model.loss_curve_


def test_a_checkpoint_in_dispcrafts_layout_loads(tmp_path):
    net = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2))
    checkpoint = {
        "pytorch-lightning_version": "2.4.0",
        "state_dict": {f"model.net.{name}": value for name, value in net.state_dict().items()},
        "hyper_parameters": {"n_inputs": 4, "n_outputs": 2, "hidden_layer_sizes": (5,)}
        | {"activation": "tanh", "alpha": 0.5, "lr": 1e-3, "batch_size": 50},
    }
    torch.save(checkpoint, tmp_path / "theirs.ckpt")
    loaded = LitResidualRegressor.load_from_checkpoint(tmp_path / "theirs.ckpt")
    assert_close(predict(loaded, X), predict(net, X), 1e-6)
    assert loaded.weight_decay == 0.01


def test_a_flat_target_does_not_broadcast():
    model = LitResidualRegressor(4, 1, (3,), random_state=0)
    x, y = torch.tensor(X), torch.tensor(Y)
    assert model.training_step((x, y[:, 0]), 0) == model.training_step((x, y[:, :1]), 0)
    with pytest.raises(ValueError, match=r"\(105, 1\) but y has shape \(105, 2\)"):
        model.training_step((x, y), 0)


def test_a_plain_data_loader_works():
    model = LitResidualRegressor(4, 2, (6,), "tanh", 0.1, 0.1, random_state=0)
    loader = DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y)), batch_size=32)
    trainer(max_epochs=200, callbacks=[SklearnStopping(3)]).fit(model, loader)
    assert_close(predict(model, X), reference(shuffle=False).predict(X))


def test_one_callback_serves_two_models_in_turn():
    stopping = SklearnStopping(patience=3)
    for _ in range(2):
        model = LitResidualRegressor(4, 2, (6,), "tanh", 0.1, 0.1, random_state=0)
        loaders = make_loaders(X, Y, batch_size=32, model=model)
        trainer(max_epochs=200, callbacks=[stopping]).fit(model, *loaders)
        assert model.n_iter_ == reference(early_stopping=True).n_iter_


def test_loaders_split_the_rows_and_keep_the_short_batch():
    training, validation = make_loaders(X, Y[:, 0], batch_size=40)
    assert [tuple(y.shape) for _, y in training] == [(40, 1), (40, 1), (14, 1)]
    assert (len(training.dataset), len(validation.dataset)) == (94, 11)
    seen = torch.cat([x for loader in (training, validation) for x, _ in loader])
    assert sorted(seen[:, 0].tolist()) == sorted(X[:, 0])
    assert make_loaders(X, Y, val_frac=0)[1] is None


def test_the_engine_takes_the_users_callbacks(tmp_path):
    options = {"callbacks": [ModelCheckpoint(tmp_path)]}
    plain = MLPRegressor(hidden_layer_sizes=3, max_iter=4, random_state=0).fit(X, Y)
    watched = MLPRegressor(**plain.get_params() | {"trainer_params": options}).fit(X, Y)
    assert watched.engine_ == "lightning"
    assert_same_weights(watched, plain)
    loaded = LitResidualRegressor.load_from_checkpoint(next(tmp_path.glob("*.ckpt")))
    assert_close(predict(loaded, X), plain.predict(X))


class Grating(LitResidualRegressor):
    """θ₀ · sin(θ₁ · x₀) + ResidualMLP(x)."""

    def __init__(self, theta, **options):
        super().__init__(4, 1, (8,), "tanh", random_state=0, **options)
        self.theta = torch.nn.Parameter(torch.tensor(theta, dtype=torch.float64))

    def forward(self, x):
        return self.theta[0] * torch.sin(self.theta[1] * x[:, :1]) + self.model(x)


def test_physics_and_residual_train_together():
    y = 3 * np.sin(2 * X[:, 0]) + 0.2 * X[:, 1]
    model = Grating(np.array([1.0, 1.7]), alpha=1.0, lr=0.05)
    before = [parameter.detach().clone() for parameter in model.parameters()]
    trainer(max_epochs=150).fit(model, *make_loaders(X, y, 0, model=model))
    assert all((a != b).all() for a, b in zip(before, model.parameters(), strict=True))
    assert_close(model.theta.detach(), [3, 2], 0.05)
    assert_close(predict(model, X)[:, 0], y, 0.1)
    assert torch.autograd.gradcheck(model, torch.tensor(X[:3], requires_grad=True))


def test_only_linear_weights_are_penalised():
    batch = torch.tensor(X[:10]), torch.tensor(Y[:10, 0])
    free, penalised = Grating([1.0, 2.0], alpha=0), Grating([1.0, 2.0], alpha=5)
    for model in (free, penalised):
        model.training_step(batch, 0).backward()
    for (name, a), b in zip(free.named_parameters(), penalised.parameters(), strict=True):
        expected = 5 * a / 10 if name.endswith(".weight") else torch.zeros_like(a)
        torch.testing.assert_close(b.grad - a.grad, expected, rtol=0, atol=1e-12)
