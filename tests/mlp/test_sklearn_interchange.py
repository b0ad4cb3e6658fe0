"""Models that come from scikit-learn's classes, go back to them, or are put together by hand."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import neural_network
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mlp_parity
from mlp_parity import MLPClassifier, MLPRegressor, from_sklearn, predict
from mlp_parity.mlp.estimators.hooks import HOOKS
from tests.frames import LIBRARIES
from tests.mlp.test_extras import LABELS, MODELS, SMALL, X, Y, outputs
from tests.support import ENGINES, assert_close, assert_same_weights, reference_for

HAS_POISSON = "loss" in neural_network.MLPRegressor().get_params()


def assert_predict_alike(a, b):
    assert_close(outputs(a), outputs(b), 1e-14)
    if is_classifier(a):
        np.testing.assert_array_equal(a.predict(X), b.predict(X))


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_to_sklearn_predicts_and_goes_on_as_scikit_learns_own_fit(model, y):
    ours, reference = clone(model).fit(X, y), reference_for(model).fit(X, y)
    stored = pickle.dumps(ours.to_sklearn())
    assert b"mlp_parity" not in stored
    theirs = pickle.loads(stored)
    assert type(theirs) is type(reference)
    assert theirs.get_params() == reference.get_params()
    assert {n for n in vars(theirs) if n[-1] == "_"} == {n for n in vars(reference) if n[-1] == "_"}
    assert_predict_alike(theirs, ours)
    assert_same_weights(theirs.partial_fit(X, y), reference.partial_fit(X, y))
    assert_close(theirs.loss_curve_, reference.loss_curve_)


def test_to_sklearn_copies_the_model_that_was_fitted():
    ours = MLPRegressor(**SMALL, early_stopping=True, warm_start=True).fit(X, Y)
    before, reference = ours.predict(X), reference_for(ours).fit(X, Y)
    theirs = ours.set_params(activation="tanh", hidden_layer_sizes=3).to_sklearn()
    assert_same_weights(theirs.fit(X, Y), reference.fit(X, Y))
    np.testing.assert_array_equal(ours.predict(X), before)


def test_to_sklearn_with_settings_that_it_may_lack():
    ours = MLPRegressor(lambda p, y: (p - y).abs().mean(), **SMALL, dropout=0.2).fit(X, Y)
    assert_predict_alike(ours.to_sklearn(), ours)
    poisson = MLPRegressor("poisson", **SMALL, solver="lbfgs").fit(X, abs(Y))
    if HAS_POISSON:
        assert_predict_alike(from_sklearn(poisson.to_sklearn()).to_sklearn(), poisson)
    else:
        with pytest.raises(ValueError, match=r"scikit-learn 1\.7"):
            poisson.to_sklearn()


def test_a_scaled_pipeline_with_two_outputs_goes_through_skl2onnx():
    skl2onnx, onnxruntime = map(pytest.importorskip, ("skl2onnx", "onnxruntime"))
    from skl2onnx.common.data_types import FloatTensorType

    raw = (50 * X + 200).astype(np.float32)
    ours = make_pipeline(StandardScaler(), MLPRegressor(**SMALL)).fit(raw, np.c_[Y, 3 - Y])
    exported = skl2onnx.to_onnx(
        make_pipeline(ours[0], ours[-1].to_sklearn()),
        raw[:1],
        final_types=[("y", FloatTensorType([None, 2]))],
    )
    (y,) = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, {"X": raw})
    assert_close(y.reshape(-1, 2), ours.predict(raw), 1e-5)


def rebuilt(kind, theirs, names, convert=lambda value: value):
    model = kind(hidden_layer_sizes=theirs.hidden_layer_sizes, activation=theirs.activation)
    for name in ("coefs_", "intercepts_"):
        setattr(model, name, [convert(each) for each in getattr(theirs, name)])
    for name in ("out_activation_", *names):
        if hasattr(theirs, name):
            setattr(model, name, getattr(theirs, name))
    return model


@pytest.mark.parametrize(("model", "y"), MODELS)
@pytest.mark.parametrize("names", [["classes_"], ["_label_binarizer", "n_layers_", "n_outputs_"]])
@pytest.mark.parametrize("convert", [np.copy, np.ndarray.tolist])
def test_a_rebuilt_estimator_predicts_exports_and_saves(model, y, names, convert, tmp_path):
    theirs = reference_for(model).fit(X, y)
    ours = rebuilt(type(model), theirs, names, convert)
    ours.save(tmp_path / "model")
    adopted = from_sklearn(rebuilt(type(theirs), theirs, names, convert))
    for each in (ours, mlp_parity.load(tmp_path / "model"), ours.to_sklearn(), adopted):
        assert_predict_alike(each, theirs)
    assert_close(predict(ours.to_torch(), X), outputs(theirs), 1e-14)


def test_assigned_attributes_mean_what_they_mean_in_scikit_learn():
    ours = MLPRegressor(**SMALL, warm_start=True, tol=9, n_iter_no_change=3).fit(X, Y)
    theirs = reference_for(ours).fit(X, Y)
    for model in (ours, theirs):
        model.coefs_ = [each / 2 for each in model.coefs_]
        model.best_loss_, model.loss_curve_, model.t_ = np.inf, [], 0
        model.fit(X, Y)
    assert_same_weights(ours, theirs)
    assert (ours.t_, len(ours.loss_curve_)) == (theirs.t_, len(theirs.loss_curve_))
    for model in (ours, theirs):
        model.coefs_[0] = scipy.sparse.csr_array(model.coefs_[0])
        model.n_layers_, model.out_activation_ = 2, "relu"
    assert_close(ours.predict(X), theirs.predict(X))


def test_another_network_assigned_to_a_fitted_estimator_trains_on():
    source = MLPRegressor(**SMALL).fit(X, Y)
    model = clone(source).set_params(hidden_layer_sizes=2).fit(X, Y).set_params(**SMALL)
    model.coefs_, model.intercepts_ = source.coefs_, source.intercepts_
    fresh = rebuilt(MLPRegressor, source, []).set_params(**SMALL)
    assert_same_weights(model.partial_fit(X, Y), fresh.partial_fit(X, Y), 0)


@pytest.mark.parametrize(("model", "y"), MODELS[:3])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_from_sklearn_on_what_an_old_release_pickled(model, y, early_stopping):
    if early_stopping and is_classifier(model):
        y = LABELS
    theirs = reference_for(model).set_params(early_stopping=early_stopping).fit(X, y)
    old = pickle.loads(pickle.dumps(theirs))
    later = {"n_features_in_", "max_fun", "n_iter_no_change"}
    for name in later | {name for name, value in vars(old).items() if value is None}:
        delattr(old, name)
    if not is_classifier(old):
        old.loss = "squared_loss"
    ours = from_sklearn(old, early_stopping=False)
    assert_predict_alike(ours, theirs)
    theirs.early_stopping, theirs.best_loss_ = False, theirs.best_loss_ or np.inf
    assert_same_weights(ours.partial_fit(X, y), theirs.partial_fit(X, y))


def test_from_sklearn_takes_the_optimiser_as_it_is():
    theirs = neural_network.MLPRegressor(**SMALL).fit(X, Y).set_params(learning_rate_init=9)
    assert_same_weights(from_sklearn(theirs).partial_fit(X, Y), theirs.partial_fit(X, Y))
    theirs.set_params(solver="lbfgs", hidden_layer_sizes=2).fit(X, Y)
    assert_predict_alike(from_sklearn(theirs), theirs)


class HeInitialised:
    def _init_coef(self, fan_in, fan_out, dtype):
        if len(self.coefs_) == self.n_layers_ - 2:
            return super()._init_coef(fan_in, fan_out, dtype)
        matrix = self._random_state.normal(0, (2 / fan_in) ** 0.5, (fan_in, fan_out))
        return matrix.astype(dtype), np.zeros(fan_out, dtype)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_override_of_init_coef_is_honoured(engine):
    ours, theirs = (
        type("He", (HeInitialised, base), {})(**SMALL, early_stopping=True)
        for base in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert_same_weights(ours.set_params(engine=engine).fit(X, LABELS), theirs.fit(X, LABELS))


def test_every_other_private_method_of_scikit_learns_is_refused_by_name():
    kind = neural_network.MLPClassifier
    private = {
        name
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if method.__module__ == kind.__module__ and name[0] == "_" and name[1] != "_"
    }
    assert private - set(HOOKS) == {"_init_coef"}
    fitted = kind(**SMALL).fit(X, LABELS)
    for hook in HOOKS:
        override = {hook: lambda *_: True}
        ours = type("Mine", (MLPRegressor,), override)()
        for train in (ours.fit, ours.partial_fit):
            with pytest.raises(TypeError, match=f"Mine overrides {hook} "):
                train(X, Y)
        fitted.__class__ = type("Mine", (kind,), override)
        with pytest.raises(TypeError, match=f"Mine overrides {hook} "):
            from_sklearn(fitted)


class Shifted(MLPRegressor):
    def fit(self, X, y):
        self.shift_ = y.mean()
        return super().fit(X, y - self.shift_)

    def predict(self, X):
        return super().predict(X) + self.shift_


def test_a_subclass_keeps_its_own_state_and_is_not_taken_for_its_base(tmp_path):
    model = Shifted(**SMALL).fit(X, Y + 100)
    model.save(tmp_path / "model")
    assert_predict_alike(Shifted.load(tmp_path / "model"), model)
    with pytest.raises(ValueError, match=r"Shifted\.load"):
        mlp_parity.load(tmp_path / "model")
    with pytest.raises(TypeError, match="Shifted overrides predict"):
        model.to_sklearn()


@pytest.mark.parametrize("params", [*({"engine": e} for e in ENGINES), {"solver": "lbfgs"}])
def test_initial_weights(params):
    start = MLPRegressor(**SMALL | {"random_state": 5}).fit(X, Y)
    before, layers = start.predict(X), zip(start.coefs_, start.intercepts_, strict=True)

    class Started(neural_network.MLPRegressor):
        def _init_coef(self, *arguments):
            super()._init_coef(*arguments)
            return tuple(map(np.copy, next(layers)))

    ours = MLPRegressor(**SMALL, **params, early_stopping=True)
    ours.fit(X, Y, coef_init=start.coefs_, intercept_init=start.intercepts_)
    assert_same_weights(ours, Started(**reference_for(ours).get_params()).fit(X, Y))
    np.testing.assert_array_equal(start.predict(X), before)


def test_bad_initial_weights_are_named():
    with pytest.raises(ValueError, match=r"coef_init .* \[\(4, 8\), \(8, 1\)\], got \[\(8, 4\), "):
        MLPRegressor(**SMALL).fit(X, Y, coef_init=[np.ones((8, 4)), np.ones((1, 8))])
    with pytest.raises(ValueError, match=r"intercept_init .* not finite"):
        MLPRegressor(**SMALL).fit(X, Y, intercept_init=[np.ones(8), [np.nan]])


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("library", ["pandas", "numbered", "polars", "arrow", "rows", "another"])
def test_a_changed_table_names_its_column(library):
    convert = LIBRARIES.get(library, lambda frame: frame)
    frame = pd.DataFrame(X.copy(), columns=None if library == "numbered" else list("abcd"))
    first, *_, last = frame.columns
    Z = pd.DataFrame({"y": Y, "z": -9 * Y})
    model = MLPRegressor(**SMALL).fit(convert(frame), Z, X_val=X, y_val=convert(Z[["z", "y"]]))
    reference = clone(model).fit(X, Z, X_val=X, y_val=Z)
    assert model.validation_loss_curve_ == reference.validation_loss_curve_
    assert_close(model.predict(convert(frame)), reference.predict(X))
    with pytest.raises(ValueError, match=f"column '{last}' where the fit had '{first}'"):
        model.predict(convert(frame[frame.columns[::-1]]))
    frame.loc[7, last] = np.nan
    with pytest.raises(ValueError, match=f"Column '{last}' holds nan in row 7"):
        model.predict(convert(frame))
    frame[last] = ["1"] * 5 + ["?"] * 195
    with pytest.raises(ValueError, match=rf"Column '{last}' holds '\?' in row 5"):
        model.predict(convert(frame))
