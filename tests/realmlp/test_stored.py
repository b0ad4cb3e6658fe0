"""Files that earlier releases saved keep opening."""

from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import mlp_parity

STORED = Path(__file__).with_name("stored")


def test_files_of_format_1_still_open():
    expected = pd.read_csv(STORED / "outputs.csv")
    X = expected[["size", "kind", "town"]]
    regressor = mlp_parity.load(STORED / "regressor-1.safetensors")
    assert_allclose(regressor.predict(X), expected["value"], rtol=1e-4)
    classifier = mlp_parity.load(STORED / "classifier-1.safetensors")
    assert_allclose(classifier.predict_proba(X)[:, 1], expected["probability"], rtol=1e-4)
