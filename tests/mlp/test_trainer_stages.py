"""The user's own Trainer beyond a plain fit: checkpoints, other stages, precisions and threads."""

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch import callbacks
from sklearn.metrics import mean_squared_error, r2_score
from torch.optim.optimizer import register_optimizer_step_post_hook

from mlp_parity import LitResidualRegressor, MLPRegressor, SklearnStopping, make_loaders, predict
from tests.mlp.test_lightning import X, Y, recipe, trainer
from tests.mlp.test_subclasses import fitted, saved, small
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")


@pytest.mark.parametrize(
    ("saver", "options"),
    [
        ({}, {}),
        ({}, {"max_epochs": 7}),
        ({"save_last": True}, {"val_check_interval": 0.5}),
        ({"save_last": True, "save_weights_only": True}, {"check_val_every_n_epoch": 2}),
    ],
)
def test_the_latest_checkpoint_is_the_model_with_the_best_weights(saver, options, tmp_path):
    model, stopping = small(lr=0.3), SklearnStopping(3)
    training, validation = make_loaders(X, Y, batch_size=32, model=model)
    saver = callbacks.ModelCheckpoint(tmp_path, **saver)
    fit = trainer(callbacks=[stopping, saver], **{"max_epochs": 99} | options)
    fit.fit(model, training, validation)
    scores, best = stopping.history.validation_scores, predict(model, X)
    assert scores[-1] < max(scores)
    for path in tmp_path.glob("*.ckpt"):
        assert np.array_equal(predict(LitResidualRegressor.load_from_checkpoint(path), X), best)
    (logged,) = fit.validate(dataloaders=validation, verbose=False)
    assert logged["val_score"] == pytest.approx(max(scores))
    assert np.array_equal(predict(model, X), best)


def test_that_checkpoint_still_resumes_from_the_last_weights(tmp_path):
    whole, part, resumed = small(lr=0.3), small(lr=0.3), small()
    fitted(whole, 10, callbacks=[SklearnStopping()])
    saver = callbacks.ModelCheckpoint(tmp_path)
    fitted(part, 7, callbacks=[SklearnStopping(), saver])
    fitted(resumed, 10, saver.best_model_path, callbacks=[SklearnStopping()])
    assert resumed.loss_curve_ == whole.loss_curve_
    assert np.array_equal(predict(resumed, X), predict(whole, X))


def test_a_failed_fit_leaves_nothing_in_the_callback():
    def fail(fit, _):
        if fit.current_epoch == 5:
            raise KeyError

    stopping = SklearnStopping()
    with pytest.raises(KeyError):
        fitted(small(), 9, callbacks=[stopping, callbacks.LambdaCallback(on_train_epoch_end=fail)])
    fitted(small(), 2, callbacks=[stopping])
    assert len(stopping.history.losses) == 2


def test_averaging_works_unless_the_best_weights_would_replace_it():
    plain, averaged = small(), small()
    fitted(plain, 4)
    fitted(averaged, 4, callbacks=[callbacks.StochasticWeightAveraging(0.01, 2)])
    assert not np.allclose(predict(plain, X), predict(averaged, X))
    with pytest.raises(ValueError, match="StochasticWeightAveraging cannot be used"):
        recipe(callbacks.StochasticWeightAveraging(0.01))


def test_a_thawed_layer_trains_at_the_rate_that_the_finetuner_gives_it():
    class Thaw(callbacks.BaseFinetuning):
        def freeze_before_training(self, module):
            self.freeze(module.model.net[0])

        def finetune_function(self, module, epoch, optimizer):
            if epoch == 1:
                self.unfreeze_and_add_param_group(module.model.net[0], optimizer, lr=1e-5)

    groups = fitted(small(), callbacks=[Thaw()]).optimizers[0].param_groups
    assert [(len(group["params"]), group["lr"]) for group in groups] == [(2, 1e-3), (2, 1e-5)]


def test_test_and_predict_with_several_loaders():
    model, fit = small(), trainer()
    parts = slice(0, 60), slice(60, None)
    loaders = [make_loaders(X[part], Y[part], 0, 25, shuffle=False)[0] for part in parts]
    (logged,) = fit.test(model, loaders[1], verbose=False)
    expected = predict(model, X)
    error = mean_squared_error(Y[60:], expected[60:])
    score = r2_score(Y[60:], expected[60:])
    assert logged == pytest.approx({"test_loss": error / 2, "test_score": score})
    logged = fit.validate(model, loaders, verbose=False)
    assert logged[1]["val_score/dataloader_idx_1"] == pytest.approx(score)
    by_loader = fit.predict(model, loaders)
    assert_close(torch.cat([*by_loader[0], *by_loader[1]]).numpy(), expected)


@pytest.mark.parametrize("every", [1, 2])
def test_the_first_validation_loader_decides_when_to_stop(every):
    model = LitResidualRegressor(4, 2, (6,), "tanh", 0.1, 0.1, random_state=0)
    training, validation = make_loaders(X, Y, batch_size=32, model=model)
    fit = trainer(max_epochs=200, callbacks=[SklearnStopping(3)], check_val_every_n_epoch=every)
    fit.fit(model, training, [validation, make_loaders(X, -Y, 0)[0]])
    assert np.array_equal(predict(model, X), predict(recipe(), X))


@pytest.mark.parametrize(
    ("precision", "built", "computed"),
    [
        ("64-true", torch.float32, torch.float64),
        ("bf16-mixed", torch.float64, torch.bfloat16),
        ("bf16-true", torch.float64, torch.bfloat16),
    ],
)
def test_each_precision_is_used_and_saved(precision, built, computed, tmp_path):
    model, exact, seen = small(lr=0.05, dtype=built), small(lr=0.05), set()
    model.model.register_forward_hook(lambda *arguments: seen.add(arguments[-1].dtype))
    path = saved(model, tmp_path, precision=precision, callbacks=[SklearnStopping()])
    assert seen == {computed}
    fitted(exact)
    assert_close(model.loss_curve_, exact.loss_curve_, 0.05)
    loaded = LitResidualRegressor.load_from_checkpoint(path)
    assert np.array_equal(predict(loaded, X), predict(model, X))


def test_the_optimisers_hooks_run_once_a_step():
    calls = []
    with register_optimizer_step_post_hook(lambda *_: calls.append(None)):
        steps = fitted(small()).global_step
    assert len(calls) == steps == 6


def test_adam_in_float16_is_refused():
    with pytest.raises(ValueError, match="precision='16-true'"):
        fitted(small(), precision="16-true")


def test_rows_without_weight_do_not_discard_an_accumulated_gradient():
    model = small()
    before = predict(model, X)
    weight = np.arange(len(X)) < 60
    loader, _ = make_loaders(X, Y, 0, 60, sample_weight=weight, shuffle=False)
    trainer(max_epochs=1, accumulate_grad_batches=2).fit(model, loader)
    assert not np.array_equal(predict(model, X), before)


@pytest.mark.parametrize("how", ["own", "torch", "lightning"])
def test_small_steps_run_on_one_thread_and_callbacks_on_the_users(how):
    in_steps, in_callbacks = set(), set()

    def note(module, inputs, outputs):
        in_steps.add(torch.get_num_threads())
        if outputs.requires_grad:
            outputs.register_hook(lambda _: in_steps.add(torch.get_num_threads()))

    class Watch(lightning.Callback):
        def on_train_batch_end(self, *_):
            in_callbacks.add(torch.get_num_threads())

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with torch.nn.modules.module.register_module_forward_hook(note):
            if how == "own":
                fitted(model := small(), callbacks=[Watch()], accumulate_grad_batches=2)
                predict(model, X)
            else:
                MLPRegressor(max_iter=2, early_stopping=True, engine=how).fit(X, Y)
        assert in_steps == {1}
        assert in_callbacks | {torch.get_num_threads()} == {2}
    finally:
        torch.set_num_threads(before)
