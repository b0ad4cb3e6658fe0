"""Each of Trainer's arguments and Lightning's callbacks is honoured or refused by name."""

import copy
import inspect
import pickle
from pathlib import Path

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.strategies import SingleDeviceStrategy
from sklearn.base import clone

from mlp_parity import (
    LitResidualRegressor,
    MLPClassifier,
    MLPRegressor,
    RealMLPRegressor,
    SklearnStopping,
    predict,
)
from mlp_parity.mlp.engines.trainer import REFUSED_ARGUMENTS
from tests.support import assert_close, assert_same_weights, classification, regression

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")
X, Y = regression(60)
SMALL = {"hidden_layer_sizes": 3, "max_iter": 3, "batch_size": 20, "random_state": 0}

SAME_MODEL = {
    "accelerator": "cpu",
    "benchmark": True,
    "callbacks": (lightning.Callback(),),
    "default_root_dir": "elsewhere",
    "detect_anomaly": True,
    "deterministic": True,
    "devices": 1,
    "enable_autolog_hparams": False,
    "enable_checkpointing": True,
    "enable_model_summary": True,
    "enable_progress_bar": True,
    "gradient_clip_algorithm": "value",
    "inference_mode": False,
    "limit_predict_batches": 1,
    "limit_test_batches": 1,
    "log_every_n_steps": 1,
    "logger": True,
    "model_registry": None,
    "num_nodes": 1,
    "num_sanity_val_steps": 2,
    "plugins": [TorchCheckpointIO()],
    "profiler": "simple",
    "reload_dataloaders_every_n_epochs": 1,
    "strategy": SingleDeviceStrategy(),
    "sync_batchnorm": False,
    "use_distributed_sampler": False,
}
OTHER_MODEL = [
    ("accumulate_grad_batches", 2),
    ("gradient_clip_val", 0.01),
    *(("precision", value) for value in ("32-true", "bf16-mixed", "bf16-true")),
]
ARGUMENTS = inspect.signature(lightning.Trainer).parameters

WATCHERS = {
    "Callback": (),
    "Checkpoint": (),
    "DeviceStatsMonitor": (False,),
    "LambdaCallback": (),
    "LearningRateMonitor": (),
    "ModelCheckpoint": (),
    "ModelSummary": (),
    "OnExceptionCheckpoint": (".",),
    "RichModelSummary": (),
    "RichProgressBar": (),
    "SpikeDetection": ("min", 10, 1000),
    "ThroughputMonitor": (lambda batch: len(batch[0]),),
    "Timer": (),
    "TQDMProgressBar": (),
}
STEERERS = {
    "EarlyStopping": ("train_loss", 1e9, 1),
    "GradientAccumulationScheduler": ({0: 2},),
}
REFUSED_CALLBACKS = {
    "BackboneFinetuning": (),
    "BaseFinetuning": (),
    "BatchSizeFinder": (),
    "EMAWeightAveraging": (),
    "LearningRateFinder": (),
    "ModelPruning": ("l1_unstructured",),
    "StochasticWeightAveraging": (0.01,),
    "WeightAveraging": (),
}
# Bases to subclass. The second acts only in `Trainer.predict`, which an estimator never calls.
ABSTRACT = {"ProgressBar", "BasePredictionWriter"}


def twin(*watchers, **options):
    return MLPRegressor(
        **SMALL, early_stopping=True, trainer_params={"callbacks": list(watchers)} | options
    )


def realmlp(*watchers):
    return RealMLPRegressor(epochs=3, batch_size=16, random_state=0, callbacks=list(watchers))


def built(arguments):
    present = [name for name in arguments if hasattr(callbacks, name)]
    return [getattr(callbacks, name)(*arguments[name]) for name in present]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_lightning_has_nothing_that_is_not_decided_here():
    decided = {*SAME_MODEL, *dict(OTHER_MODEL), *REFUSED_ARGUMENTS, "barebones", "max_time"}
    assert set(ARGUMENTS) <= decided
    assert set(callbacks.__all__) <= {*WATCHERS, *STEERERS, *REFUSED_CALLBACKS, *ABSTRACT}


def test_arguments_that_only_watch_leave_the_model_and_the_process_alone():
    plain = twin().fit(X, Y)
    flags = torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()
    watched = twin(**{name: value for name, value in SAME_MODEL.items() if name in ARGUMENTS})
    for model in (watched, watched, twin(barebones=True, max_steps=-1, max_epochs=None)):
        assert_same_weights(model.fit(X, Y), plain, 0)
    assert flags == (torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled())
    assert SAME_MODEL["strategy"].lightning_module is None


@pytest.mark.parametrize(("name", "value"), OTHER_MODEL)
def test_arguments_that_steer_take_effect(name, value):
    steered, plain = twin(**{name: value}).fit(X, Y).predict(X), twin().fit(X, Y).predict(X)
    assert steered.dtype == np.float64
    assert 0 < np.abs(steered - plain).max() < 1


def test_ddp_refuses_another_number_of_processes_than_is_running(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="already running 2 copies"):
        twin(strategy="ddp", devices=3).fit(X, Y)


def test_max_time_ends_an_endless_fit():
    endless = {"max_iter": 10**9, "n_iter_no_change": np.inf}
    assert twin(max_time={"seconds": 1}).set_params(**endless).fit(X, Y).n_iter_ >= 1
    with pytest.raises(ValueError, match=r"max_time.*before its first epoch"):
        twin(max_time={"seconds": 0}).fit(X, Y)


@pytest.mark.parametrize("name", [*REFUSED_ARGUMENTS, "max_epoch"])
def test_other_arguments_are_refused_by_name(name):
    with pytest.raises(ValueError, match=name):
        twin(**{name: 2}).fit(X, Y)


def test_callbacks_that_only_watch_leave_the_model_alone():
    pytest.importorskip("rich")
    plain = twin().fit(X, Y)
    for watcher in built(WATCHERS):
        assert_same_weights(twin(watcher, logger=CSVLogger(".")).fit(X, Y), plain, 0)


@pytest.mark.parametrize("model", [twin, realmlp])
@pytest.mark.parametrize("name", STEERERS)
def test_callbacks_that_steer_do_so_afresh_in_every_fit(model, name):
    first = model(*built({name: STEERERS[name]}))
    expected = first.fit(X, Y).predict(X)
    assert not np.array_equal(expected, model().fit(X, Y).predict(X))
    for again in (clone(first), pickle.loads(pickle.dumps(first)), first):
        assert np.array_equal(again.fit(X, Y).predict(X), expected)


@pytest.mark.parametrize("model", [twin, realmlp])
def test_other_callbacks_are_refused_by_name(model):
    for callback in built(REFUSED_CALLBACKS):
        with pytest.raises(ValueError, match=f"{type(callback).__name__}|learning rate"):
            model(callback).fit(X, Y)


def test_a_second_stopping_rule_is_refused():
    with pytest.raises(ValueError, match=r"SklearnStopping cannot.*n_iter_no_change"):
        twin(SklearnStopping()).fit(X, Y)


class StopAfter(lightning.Callback):
    def __init__(self, epochs):
        self.epochs, self.seen = epochs, {"epochs": []}

    def on_train_epoch_end(self, trainer, module):
        self.seen["epochs"].append(trainer.current_epoch)
        self.last = trainer.current_epoch
        trainer.should_stop = len(self.seen["epochs"]) >= self.epochs


@pytest.mark.parametrize("model", [twin, realmlp])
def test_a_users_callback_shows_the_last_fit_and_keeps_the_users_changes(model):
    own, stopping = StopAfter(2), callbacks.EarlyStopping("train_loss")
    saver, found = callbacks.ModelCheckpoint(monitor="train_loss"), copy.copy(vars(stopping))
    estimator = model(own, stopping, saver, callbacks.TQDMProgressBar())
    for each in (estimator, estimator, clone(estimator.fit(X, Y))):
        assert each.fit(X, Y).n_iter_ == 2
    assert (own.seen, own.last, vars(stopping)) == ({"epochs": [0, 1]}, 1, found)
    own.epochs, earlier = 1, saver.best_model_path
    assert estimator.fit(X, Y).n_iter_ == 1
    assert earlier != saver.best_model_path
    assert Path(earlier).exists()
    assert X.tobytes()[:80] not in pickle.dumps(estimator)


def test_a_callback_has_the_last_word_on_the_weights():
    def zero(trainer, module):
        for parameter in module.parameters():
            parameter.data.zero_()

    assert not twin(callbacks.LambdaCallback(on_fit_end=zero)).fit(X, Y).predict(X).any()


def logged_and_loaded(estimator, X, y):
    logger, saver = CSVLogger("."), callbacks.ModelCheckpoint()
    estimator.set_params(trainer_params={"logger": logger, "callbacks": saver}).fit(X, y)
    logged = yaml.unsafe_load(Path(logger.log_dir, "hparams.yaml").read_text())
    return logged, LitResidualRegressor.load_from_checkpoint(saver.best_model_path)


def test_the_real_settings_are_logged_and_saved():
    settings = {"loss": "poisson", "solver": "sgd", "random_state": 7, "momentum": 0.5}
    model = MLPRegressor(**SMALL | settings, early_stopping=True, learning_rate_init=0.4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    logged, loaded = logged_and_loaded(model.set_params(max_iter=12), frame, np.exp(Y))
    assert model.validation_scores_[-1] < model.best_validation_score_
    expected = settings | {"lr": 0.4, "batch_size": 20}
    assert expected.items() <= loaded.hparams.items()
    assert (expected | {"max_iter": 12}).items() <= logged.items()
    assert_close(predict(loaded, frame)[:, 0], model.predict(frame))
    assert loaded.feature_names_in_ == list("abcd")


def test_a_loss_that_the_module_lacks_is_logged_and_loads_as_raw_outputs():
    model = MLPRegressor(torch.nn.HuberLoss(), **SMALL)
    logged, loaded = logged_and_loaded(model, X, Y)
    assert logged["loss"] == "HuberLoss"
    assert_close(predict(loaded, X)[:, 0], model.predict(X))
    model = MLPClassifier(**SMALL)
    logged, loaded = logged_and_loaded(model, *classification(60))
    assert logged["loss"] == "log_loss"
    assert_close(predict(loaded, X), predict(model.to_torch(raw=True), X))
