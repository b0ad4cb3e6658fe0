import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from safetensors import safe_open
from sklearn.exceptions import NotFittedError

import mlp_parity
from mlp_parity import MLPClassifier, MLPRegressor
from tests.support import assert_same_weights, classification, regression, run_python

X, Y = regression()
LABELS = classification()[1]


@pytest.fixture
def path(tmp_path):
    MLPRegressor(max_iter=2, random_state=0).fit(X, Y).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (MLPRegressor(hidden_layer_sizes=np.array([3, 2]), n_iter_no_change=np.inf), np.c_[Y, Y]),
        (MLPRegressor(solver="sgd", learning_rate="invscaling", dropout=0.2), Y),
        (MLPClassifier(class_weight={"é": 2.0}), pd.Series(np.array(list("éab"))[LABELS])),
        (MLPClassifier(class_weight={np.int64(1): 2}), LABELS),
        (MLPClassifier(device=torch.device("cpu")), Y > 0),
        (MLPClassifier(), X > 0),
    ],
)
def test_a_loaded_model_predicts_and_trains_on_as_the_original(model, y, tmp_path):
    frame = pd.DataFrame(X.astype(np.float32), columns=list("abcd"))
    model.set_params(max_iter=3, random_state=np.random.RandomState(0)).fit(frame, y)
    model.save(tmp_path / "model")
    loaded = mlp_parity.load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.predict(frame).dtype == model.predict(frame).dtype
    assert np.array_equal(loaded.predict(frame), model.predict(frame))
    assert_same_weights(loaded.partial_fit(frame, y), model.partial_fit(frame, y), 0)
    assert loaded.loss_curve_ == model.loss_curve_


def test_a_custom_loss_is_left_out_and_asked_for_again(path):
    model = MLPRegressor(torch.nn.HuberLoss(), max_iter=2).fit(X, Y)
    model.save(path)
    loaded = MLPRegressor.load(path)
    assert np.array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="HuberLoss, which is code and was not saved"):
        loaded.fit(X, Y)


def test_a_failed_save_leaves_the_old_file_whole(path):
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        MLPRegressor().save(path)
    disk_fills_up = (
        "import mlp_parity, resource, sys; model = mlp_parity.load(sys.argv[1]);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); model.save(sys.argv[1])"
    )
    assert "File too large" in run_python("-c", disk_fills_up, path, cwd=path.parent).stderr
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content[:-20],
        lambda content: content[:-20] + bytes([content[-20] ^ 1]) + content[-19:],
        lambda content: content.replace(b"relu", b"tanh"),
        lambda content: b"",
    ],
)
def test_a_damaged_file_is_refused(path, spoil):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        mlp_parity.load(path)


def test_newer_foreign_and_mismatched_files_are_refused(path):
    with pytest.raises(ValueError, match="holds a MLPRegressor, not a MLPClassifier"):
        MLPClassifier.load(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file({}, path, metadata | {"format_version": "99"})
    with pytest.raises(ValueError, match=r"format version 99, newer.*Upgrade"):
        mlp_parity.load(path)
    safetensors.numpy.save_file({"w": X}, path)
    with pytest.raises(ValueError, match="not a model saved by mlp-parity"):
        mlp_parity.load(path)
