"""Random configurations against live scikit-learn, each up to its own horizon."""

import numpy as np
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.families.mlp import recorder, runner
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.tolerances import Tolerances
from mlp_parity.harness.judging.compare import compare
from mlp_parity.mlp.rules.activations import HIDDEN_ACTIVATIONS
from tests.support import ENGINES, regression

TARGETS = {
    "one output": lambda y: y[:, 0],
    "several outputs": lambda y: y,
    "poisson": lambda y: np.round(np.exp(y)),
    "binary": lambda y: y[:, 0] > np.median(y[:, 0]),
    "multiclass": lambda y: y[:, 0].argsort().argsort() % 3,
    "multilabel": lambda y: (y > 0).astype(int),
}
PARAMS = st.fixed_dictionaries(
    {
        "hidden_layer_sizes": st.lists(st.integers(1, 20), max_size=3),
        "activation": st.sampled_from(list(HIDDEN_ACTIVATIONS)),
        "solver": st.sampled_from(["adam", "sgd", "lbfgs"]),
        "alpha": st.sampled_from([0, 1e-4, 2.0]),
        "batch_size": st.just("auto") | st.integers(10, 150),
        "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
        "learning_rate_init": st.sampled_from([1e-3, 0.02]),
        "momentum": st.sampled_from([0, 0.5, 0.9]),
        "nesterovs_momentum": st.booleans(),
        "beta_1": st.sampled_from([0, 0.9]),
        "epsilon": st.sampled_from([1e-8, 1e-3]),
        "shuffle": st.booleans(),
        "early_stopping": st.booleans(),
        "validation_fraction": st.sampled_from([0.1, 0.33]),
        "tol": st.sampled_from([1e-4, 1e-2]),
        "n_iter_no_change": st.integers(1, 4),
        "max_iter": st.integers(2, 12),
        "random_state": st.integers(0, 2**32 - 1),
    }
)


@st.composite
def cases(draw):
    params, target = draw(PARAMS), draw(st.sampled_from(list(TARGETS)))
    X, y = regression(draw(st.integers(40, 260)), 3, seed=params["random_state"])
    y = TARGETS[target](y)
    data = {"X_train": X, "y_train": y, "X_test": X[:20] + 0.1, "y_test": y[:20]}
    if draw(st.booleans()):
        data["sample_weight"] = 0.1 + X[:, 0] ** 2
    if target == "poisson":
        params |= {"loss": "poisson", "learning_rate_init": 1e-3}
    fit = {"sparse": draw(st.booleans()), "calls": draw(st.integers(1, 2))}
    if params["solver"] != "lbfgs" and not params["early_stopping"] and draw(st.booleans()):
        fit["method"] = "partial_fit"
    else:
        params["warm_start"] = True
    kind = "MLPClassifier" if target in ("binary", "multiclass", "multilabel") else "MLPRegressor"
    return Case("random", target, kind, params, fit, data, Tolerances(metric=0.1))


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(cases())
def test_every_engine_matches_scikit_learn(case):
    try:
        golden = recorder.record(case)
    except CannotRunError:
        reject()
    for engine in ENGINES[:2] if case.params["solver"] == "lbfgs" else ENGINES:
        comparison = compare(case, golden, runner.run(case, engine, golden.horizon or 0))
        assert comparison.differences
        assert comparison.first_departure is None, engine
