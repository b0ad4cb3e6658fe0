"""Subclasses of `LitResidualRegressor`: what is saved is the model, and what is shown is used."""

import copy
import pickle

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import LambdaCallback, LearningRateFinder
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner

from mlp_parity import LitResidualRegressor, SklearnStopping, make_loaders, predict
from tests.mlp.test_lightning import X, Y, trainer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")


class Physics(LitResidualRegressor):
    def forward(self, x):
        return self.k * x[:, :1] + self.model(x)


class Fixed(Physics):
    def __init__(self, k=1.0):
        k *= 1000
        super().__init__(4, 2, (3,), random_state=0)
        self.k = k


class Keywords(Physics):
    def __init__(self, k=1.0, **options):
        super().__init__(4, 2, (3,), random_state=0, **options)
        self.k = k


class Starred(Physics):
    def __init__(self, *args, k=1.0, **options):
        super().__init__(4, *args, **options)
        self.k = k


class Arrays(Physics):
    def __init__(self, table, more):
        super().__init__(4, 2, (3,), random_state=0)
        self.k = torch.from_numpy(table * 2 + more["offsets"][0])


class SameName(Physics):
    """Its alpha is an angle."""

    def __init__(self, alpha=0.1):
        super().__init__(4, 2, (3,), alpha=0.5, random_state=0)
        self.save_hyperparameters()
        self.k = self.hparams.alpha


class Function(Physics):
    def __init__(self, law=abs):
        super().__init__(4, 2, (3,), random_state=0)
        self.k = law(-2.0)


def fitted(model, epochs=2, ckpt_path=None, **options):
    fit = trainer(max_epochs=epochs, **options)
    fit.fit(model, *make_loaders(X, Y, batch_size=32, model=model), ckpt_path=ckpt_path)
    return fit


def saved(model, tmp_path, **options):
    fitted(model, **options).save_checkpoint(tmp_path / "model.ckpt")
    torch.load(tmp_path / "model.ckpt", weights_only=True)
    return tmp_path / "model.ckpt"


def small(**options):
    return LitResidualRegressor(4, 2, (3,), **{"random_state": 0} | options)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Fixed(0.003),
        lambda: Keywords(np.float64(3), activation="tanh", dtype=np.float32),
        lambda: Starred(2, [5], "tanh", k=3.0, loss="squared_error"),
        lambda: Arrays(np.array([1.0, 2.0], ">f8"), {"offsets": [np.ones(2)]}),
        lambda: SameName(3.0),
        lambda: Keywords(torch.nn.Parameter(torch.ones(2))),
    ],
)
def test_a_subclass_loads_with_its_own_arguments(build, tmp_path):
    model = build()
    loaded = type(model).load_from_checkpoint(saved(model, tmp_path))
    assert loaded.alpha == model.alpha == (0.5 if isinstance(model, SameName) else 1e-4)
    for twin in (loaded, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(predict(twin, X), predict(model, X))


def test_what_changed_after_construction_is_saved(tmp_path):
    model = Keywords(2.0)
    model.k, model.lr, model.hparams.alpha = 5.0, 0.02, 0.3
    loaded = Keywords.load_from_checkpoint(path := saved(model, tmp_path))
    assert (loaded.k, loaded.lr, loaded.alpha) == (5.0, 0.02, 0.3)
    asked = Keywords.load_from_checkpoint(path, k=7.0, lr=0.5)
    assert (asked.k, asked.lr) == (7.0, 0.5)


def test_an_argument_that_cannot_be_saved_is_asked_for(tmp_path):
    path = saved(Function(float), tmp_path)
    with pytest.raises(ValueError, match="built with law"):
        Function.load_from_checkpoint(path)
    assert Function.load_from_checkpoint(path, law=float).k == -2
    assert Function.load_from_checkpoint(saved(Function(), tmp_path)).k == 2


def test_settings_that_cannot_work_are_named():
    model = small()
    with pytest.raises(ValueError, match="physical parameter needs another name"):
        model.alpha = torch.nn.Parameter(torch.ones(()))
    model.hparams.activation = "tanh"
    with pytest.raises(ValueError, match=r"hparams\.activation cannot change"):
        fitted(model)
    with pytest.raises(ValueError, match="'invscaling' is run by SklearnStopping"):
        fitted(small(solver="sgd", learning_rate="invscaling"))
    with pytest.raises(ValueError, match="activation must be one of"):
        small(activation="gelu")


def test_hooks_need_not_call_super(tmp_path):
    hooks = "setup on_train_start on_train_epoch_end on_validation_epoch_end on_save_checkpoint"
    forgetful = type("Forgetful", (Fixed,), dict.fromkeys(hooks.split(), lambda *_, **__: None))
    expected, model = Fixed(0.002), forgetful(0.002)
    fitted(expected)
    loaded = forgetful.load_from_checkpoint(saved(model, tmp_path))
    assert loaded.loss_curve_ == expected.loss_curve_
    assert np.array_equal(predict(loaded, X), predict(expected, X))


@pytest.mark.parametrize("where", [lambda model: model, lambda model: model.hparams])
def test_the_rate_that_was_set_is_used_and_logged(where, tmp_path):
    model, expected, logger = small(), small(lr=0.05), CSVLogger(tmp_path)
    where(model).lr = 0.05
    fitted(model, logger=logger)
    fitted(expected)
    assert model.loss_curve_ == expected.loss_curve_
    assert yaml.unsafe_load((tmp_path / logger.log_dir / "hparams.yaml").read_text())["lr"] == 0.05


def test_a_rate_set_by_a_callback_moves_the_fit():
    slow_down = LambdaCallback(on_train_epoch_end=lambda _, model: setattr(model, "lr", 1e-5))
    assert fitted(small(), callbacks=[slow_down]).optimizers[0].param_groups[0]["lr"] == 1e-5


def test_a_second_trainer_starts_from_the_rate_shown():
    model, rates = small(lr=0.05, solver="sgd", learning_rate="invscaling"), []
    note = LambdaCallback(
        on_train_epoch_start=lambda fit, _: rates.append(fit.optimizers[0].param_groups[0]["lr"])
    )
    for _ in range(2):
        fitted(model, callbacks=[SklearnStopping(), note])
    assert rates[:2] == rates[2:]
    assert model.lr == rates[0] > rates[1]


def test_a_resumed_fit_shows_the_checkpoints_rate(tmp_path):
    model = small(lr=0.5)
    fit = fitted(model, 3, saved(small(lr=0.01), tmp_path))
    assert model.lr == fit.optimizers[0].param_groups[0]["lr"] == 0.01


@pytest.mark.parametrize("as_callback", [False, True])
def test_a_tuned_fit_is_the_fit_at_the_rate_found(as_callback, tmp_path):
    model, finder = small(), [LearningRateFinder(1e-4, num_training_steps=20)] * as_callback
    loaders = make_loaders(X, Y, batch_size=32, model=model)
    fit = trainer(max_epochs=9, callbacks=[SklearnStopping(), *finder], default_root_dir=tmp_path)
    if not as_callback:
        Tuner(fit).lr_find(model, *loaders, min_lr=1e-4, num_training=20)
    fit.fit(model, *loaders)
    assert model.hparams.lr == model.lr == fit.optimizers[0].param_groups[0]["lr"] != 1e-3
    if as_callback and lightning.__version__.startswith(("2.4.", "2.5.")):
        return  # these go on from the middle of the trial's last epoch
    expected = small(lr=model.lr)
    fitted(expected, 9, callbacks=[SklearnStopping()])
    assert model.loss_curve_ == expected.loss_curve_
    assert np.array_equal(predict(model, X), predict(expected, X))


def test_a_tuner_may_try_rates_that_diverge(tmp_path):
    model = small(solver="sgd", learning_rate="adaptive")
    Tuner(trainer(max_epochs=50, default_root_dir=tmp_path)).lr_find(
        model, *make_loaders(X, Y), max_lr=1e200, num_training=20, early_stop_threshold=None
    )
    assert (model.n_iter_, np.isfinite(predict(model, X)).all()) == (0, True)


def test_a_tuner_finds_the_batch_size_of_a_module_with_its_own_loader(tmp_path):
    class OwnLoader(LitResidualRegressor):
        def train_dataloader(self):
            return make_loaders(X, Y, 0, self.batch_size)[0]

        val_dataloader = train_dataloader

    model, fit = (
        OwnLoader(4, 2, (3,), batch_size=8),
        trainer(max_epochs=2, default_root_dir=tmp_path),
    )
    size = Tuner(fit).scale_batch_size(model, max_trials=3)
    fit.fit(model)
    assert (fit.train_dataloader.batch_size, model.hparams.batch_size) == (size, size)
    assert model.n_iter_ == 2


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("told", [False, True])
def test_columns_in_another_order_are_refused(library, told, tmp_path):
    module = pytest.importorskip(library)
    build = module.table if library == "pyarrow" else module.DataFrame
    frame, swapped = (
        build({n: X[:, "abcd".index(n)] for n in order}) for order in ("abcd", "bacd")
    )
    model, fit = small(), trainer(max_epochs=1)
    fit.fit(model, *make_loaders(frame, Y, model=model if told else None))
    fit.save_checkpoint(tmp_path / "model.ckpt")
    loaded = LitResidualRegressor.load_from_checkpoint(tmp_path / "model.ckpt")
    assert np.array_equal(predict(loaded, frame), predict(model, X))
    for other in (swapped, pd.DataFrame(X)):
        with pytest.raises(ValueError, match=r"trained on \['a', 'b', 'c', 'd'\]"):
            predict(loaded, other)
    with pytest.raises(ValueError, match="trained on"):
        fit.test(model, make_loaders(swapped, Y, 0)[0])
