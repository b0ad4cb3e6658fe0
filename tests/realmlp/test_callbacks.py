"""The user's Lightning callbacks."""

import pickle

import pytest
import torch
from lightning.pytorch import callbacks
from numpy.testing import assert_array_equal
from sklearn import clone

from mlp_parity.realmlp.training.autograd import AutogradRun
from tests.realmlp.common import regressor


class Recorder(callbacks.Callback):
    def __init__(self):
        self.metrics = []

    def on_train_epoch_end(self, trainer, module):
        self.metrics.append({name: float(x) for name, x in trainer.callback_metrics.items()})


class StopWithinAnEpoch(callbacks.Callback):
    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = trainer.global_step == 7


class Scheduler(callbacks.Callback):
    def on_train_start(self, trainer, module):
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(trainer.optimizers[0], 0.5)

    def on_train_epoch_end(self, trainer, module):
        self.scheduler.step()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"validation_fraction": 0},
        {"patience": 2, "min_delta": 100},
        {"optimizer": torch.optim.RMSprop, "lr": 0.01, "drop_last": False, "batch_size": 50},
        {"n_members": 2},
    ],
    ids=str,
)
def test_a_trainer_lands_on_the_same_model(X, y, params):
    plain = regressor(**params)
    plain._start_run = AutogradRun
    plain.fit(X, y)
    trained = regressor(callbacks=[Recorder()], **params).fit(X, y)
    assert trained.histories_ == plain.histories_
    assert_array_equal(trained.predict(X), plain.predict(X))


def test_callbacks_see_each_epochs_metrics(X, y):
    recorder = Recorder()
    model = regressor(callbacks=[recorder]).fit(X, y)
    for name, curve in {
        "train_loss": model.loss_curve_,
        "val_loss": model.validation_loss_curve_,
        "val_error": model.validation_errors_,
    }.items():
        assert [epoch[name] for epoch in recorder.metrics] == pytest.approx(curve, rel=1e-5)


def test_stock_early_stopping_and_checkpoint(X, y, tmp_path):
    stopping = callbacks.EarlyStopping("val_loss", min_delta=100, patience=2)
    checkpoint = callbacks.ModelCheckpoint(tmp_path, monitor="val_error")
    model = regressor(callbacks=[stopping, checkpoint]).fit(X, y)
    assert model.n_iter_ == 3
    saved = torch.load(checkpoint.best_model_path, weights_only=True)["state_dict"]
    assert saved["model.output.weight"].equal(model.to_torch().members[0].network.output.weight)


@pytest.mark.parametrize("validation_fraction", [0, 0.2])
def test_stopping_within_an_epoch(X, y, validation_fraction):
    model = regressor(callbacks=[StopWithinAnEpoch()], validation_fraction=validation_fraction)
    assert model.fit(X, y).n_iter_ == 2


@pytest.mark.parametrize(
    "scheduler",
    [Scheduler(), torch.optim.lr_scheduler.StepLR],
)
def test_a_scheduler_is_refused(X, y, scheduler):
    with pytest.raises(ValueError, match="sets the learning rate of each parameter group"):
        regressor(callbacks=[scheduler]).fit(X, y)


def test_weight_averaging_is_refused_by_name(X, y):
    with pytest.raises(ValueError, match="StochasticWeightAveraging"):
        regressor(callbacks=[callbacks.StochasticWeightAveraging(0.01)]).fit(X, y)


@pytest.mark.parametrize("n_members", [1, 2])
def test_a_second_fit_a_clone_and_a_pickle_start_afresh(X, y, n_members):
    stopping = callbacks.EarlyStopping("val_loss", min_delta=0.05, patience=2)
    model = regressor(epochs=20, callbacks=[stopping], n_members=n_members).fit(X, y)
    first = model.histories_
    assert 3 < model.n_iter_ < 20
    for again in (clone(model), pickle.loads(pickle.dumps(model)), model):
        assert again.fit(X, y).histories_ == first
