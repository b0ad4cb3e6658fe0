"""What the estimators offer beyond scikit-learn's."""

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight

from mlp_parity import MLPClassifier, MLPRegressor, from_sklearn, predict
from tests.support import (
    ENGINES,
    assert_close,
    assert_same_weights,
    classification,
    reference_for,
    regression,
)

SMALL = {"hidden_layer_sizes": (8,), "max_iter": 10, "learning_rate_init": 0.02, "random_state": 0}
X, Y = regression(200)
LABELS = classification(200)[1]
MODELS = [
    (MLPRegressor(**SMALL), Y),
    (MLPRegressor(**SMALL, solver="sgd", learning_rate="invscaling"), np.c_[Y, -Y]),
    (MLPClassifier(**SMALL, activation="tanh"), np.array(list("abc"))[LABELS]),
    (MLPClassifier(**SMALL, activation="logistic"), Y > 0),
    (MLPClassifier(**SMALL, activation="identity"), X[:, :3] > 0),
]


def outputs(model):
    return getattr(model, "predict_proba", model.predict)(X).reshape(len(X), -1)


@pytest.mark.parametrize("engine", ENGINES)
def test_own_validation_rows(engine):
    model = MLPRegressor(**SMALL, early_stopping=True, engine=engine)
    model.fit(X[:150], Y[:150], X_val=X[150:], y_val=Y[150:])
    assert model.t_ == 150 * model.n_iter_
    assert model.best_validation_score_ == pytest.approx(model.score(X[150:], Y[150:]), abs=1e-12)
    by_hand = np.mean((model.predict(X[150:]) - Y[150:]) ** 2) / 2
    best = np.argmax(model.validation_scores_)
    assert model.validation_loss_curve_[best] == pytest.approx(by_hand, abs=1e-12)


@pytest.mark.parametrize("engine", ENGINES)
def test_without_early_stopping_validation_rows_change_no_weight(engine):
    model = MLPClassifier(**SMALL, engine=engine).fit(X, LABELS, X_val=X[:9], y_val=LABELS[:9])
    assert_same_weights(model, reference_for(model).fit(X, LABELS))
    by_hand = -np.log(model.predict_proba(X[:9])[range(9), LABELS[:9]]).mean()
    assert model.validation_loss_curve_[9:] == pytest.approx([by_hand], abs=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X_val": X}, "both X_val and y_val"),
        ({"X_val": X[:, :3], "y_val": LABELS}, "In X_val and y_val: X has 3 features"),
        ({"X_val": X, "y_val": LABELS + 1}, "In X_val and y_val: `y` has classes not in"),
        ({"X_val": X[:1], "y_val": LABELS[:1]}, "2 rows or more"),
        ({"sample_weight": np.zeros(200)}, "at least one non-zero"),
    ],
)
def test_bad_fit_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(**SMALL).fit(X, LABELS, **arguments)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_weight_of_two_repeats_a_row(engine):
    rows = np.r_[:50, :10]
    model = MLPClassifier(**SMALL, engine=engine)
    repeated = clone(model).fit(X[rows], LABELS[rows])
    assert_same_weights(model.fit(X[:50], LABELS[:50], np.bincount(rows)), repeated)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_batch_without_weight_is_skipped(engine):
    model = MLPRegressor(**SMALL, batch_size=50, shuffle=False, engine=engine)
    without = clone(model).fit(X[50:], Y[50:])
    assert_same_weights(model.fit(X, Y, np.arange(200) >= 50), without)


@pytest.mark.parametrize("class_weight", [{0: 4, 2: 0.5}, "balanced"])
def test_class_weights_are_row_weights(class_weight):
    model = MLPClassifier(**SMALL, early_stopping=True)
    by_row = clone(model).fit(X, LABELS, compute_sample_weight(class_weight, LABELS))
    assert_same_weights(model.set_params(class_weight=class_weight).fit(X, LABELS), by_row)
    with pytest.raises(ValueError, match=r"names \['0'\], but the classes are \[0, 1, 2\]"):
        model.set_params(class_weight={"0": 2}).fit(X, LABELS)


def test_dropout_repeats_for_a_seed_on_both_engines_and_is_off_at_prediction():
    model = MLPRegressor(**SMALL, dropout=0.5, early_stopping=True).fit(X, Y)
    assert abs(model.coefs_[0] - reference_for(model).fit(X, Y).coefs_[0]).max() > 1e-3
    assert_same_weights(clone(model).fit(X, Y), model, 0)
    assert_same_weights(clone(model).set_params(engine="lightning").fit(X, Y), model)
    assert np.array_equal(model.predict(X), model.predict(X))


def test_dropout_keeps_the_expected_activation():
    from mlp_parity import ResidualMLP

    network = ResidualMLP(4, 1, 8, random_state=0)
    expected = predict(network, X[:1]).item()
    network.dropout = 0.3
    network.seed_dropout(0)
    noisy = network(torch.tensor(X[[0] * 20_000])).detach()
    assert noisy.std() > 0.05
    assert abs(noisy.mean() - expected) < 4 * noisy.std() / 20_000**0.5


@pytest.mark.parametrize("engine", ["torch", "lightning"])
@pytest.mark.parametrize(
    ("kind", "y", "loss", "weight"),
    [
        (MLPRegressor, Y, lambda p, y: (p - y).square().mean() / 2, None),
        (MLPClassifier, LABELS, torch.nn.CrossEntropyLoss(), None),
        (MLPClassifier, Y > 0, torch.nn.BCEWithLogitsLoss(reduction="none"), abs(Y)),
    ],
)
def test_a_custom_loss_that_restates_the_usual_one(engine, kind, y, loss, weight):
    usual = kind(**SMALL, alpha=1, early_stopping=True).fit(X, y, weight)
    custom = clone(usual).set_params(loss=loss, engine=engine).fit(X, y, weight)
    assert_same_weights(custom, usual)
    assert_close(custom.validation_loss_curve_, usual.validation_loss_curve_)


def test_a_custom_loss_is_used_and_cannot_drop_the_weights():
    spoilt = np.where(np.arange(200) % 10, Y, 100)
    model = MLPRegressor(torch.nn.L1Loss(), **SMALL | {"max_iter": 100})
    assert abs(model.fit(X, spoilt).predict(X).mean()) < 1
    with pytest.raises(ValueError, match="reduction='none'"):
        model.fit(X, Y, abs(Y))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_progress_bar(solver, capsys):
    MLPRegressor(**SMALL, solver=solver, progress_bar=True).fit(X, Y)
    assert "10/10" in capsys.readouterr().err


def test_plot_curves():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    model = MLPRegressor(**SMALL, early_stopping=True).fit(X, Y)
    drawn = {line.get_label(): list(line.get_ydata()) for line in model.plot_curves(axes).lines}
    assert drawn == {"training": model.loss_curve_, "validation": model.validation_loss_curve_}


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_from_sklearn_predicts_and_goes_on_as_the_original(model, y):
    theirs = reference_for(model).fit(X, y)
    ours = from_sklearn(theirs)
    assert np.array_equal(ours.predict(X), theirs.predict(X)) or not hasattr(ours, "classes_")
    assert_close(outputs(ours), outputs(theirs), 1e-14)
    assert_same_weights(ours.partial_fit(X, y), theirs.partial_fit(X, y))
    assert_close(ours.loss_curve_, theirs.loss_curve_)


@pytest.mark.parametrize(("model", "y"), [*MODELS, (MLPRegressor("poisson", **SMALL), abs(Y))])
def test_to_torch_is_an_independent_copy(model, y):
    model = clone(model).fit(X, y)
    module, expected = model.to_torch(), outputs(model)
    assert type(module) is torch.nn.Sequential
    assert_close(predict(module, X), expected, 1e-14)
    module[0].weight.data.zero_()
    assert np.array_equal(outputs(model), expected)
    assert isinstance(model.to_torch(raw=True)[-1], torch.nn.Linear)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("model", "y"), MODELS)
def test_the_onnx_export_runs_in_onnxruntime(model, y, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, path = clone(model).fit(X, y), str(tmp_path / "model.onnx")
    torch.onnx.export(
        model.to_torch().float(),
        (torch.zeros(2, 4),),
        path,
        input_names=["X"],
        dynamic_axes={"X": {0: "rows"}},
    )
    (exported,) = onnxruntime.InferenceSession(path).run(None, {"X": X.astype(np.float32)})
    assert_close(exported, outputs(model), 1e-5)
