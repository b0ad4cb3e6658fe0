"""The small synthetic problems that a port is run on. Each makes a few rules easy to see."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from mlp_parity.harness.families.reference import quiet_and_interruptible
from mlp_parity.harness.judging.steps.problem import Problem
from mlp_parity.harness.judging.steps.rules.ending import UNREACHABLE_TOL

# Both leave a short last batch at the usual batch sizes, and a hold-out that rounds down or up.
_MANY_ROWS, _FEW_ROWS = 452, 101
# The widths all differ, so that a matrix's shape tells its place.
_FEATURES, _HIDDEN, _WIDE = 5, (12, 8), (64, 48)
_SEED = 7
SMOOTH = "a smooth validation curve"
SETTINGS = {
    "learning_rate_init": 0.004,
    "beta_1": 0.7,
    "beta_2": 0.8,
    "epsilon": 3e-4,
    "batch_size": 120,
}


class Task(NamedTuple):
    name: str
    columns: int
    classes: bool = False


# Plain mse_loss happens to be right with two outputs, hence three first.
REGRESSIONS = (Task("three outputs", 3), Task("one output", 1), Task("two outputs", 2))
CLASSIFICATIONS = (
    Task("three classes", 3, True),
    Task("two classes", 2, True),
    Task("multilabel", 3, True),
)


@dataclass(frozen=True, eq=False)
class Probe:
    """An `optional` probe tries what a port need not offer, and may ignore the keys in `ignorable`.

    A survey runs to max_iter, and further probes are made from the curve that it shows.
    """

    name: str
    task: Task
    n_rows: int
    params: dict[str, Any]
    shows_update: bool = False
    shows_stream: bool = False
    is_survey: bool = False
    optional: bool = False
    ignorable: tuple[str, ...] = ()
    feature_scales: Any = 1
    given_y: np.ndarray | None = None

    def varied(self, name: str, **params: Any) -> Probe:
        return replace(self, name=name, params=self.params | params, is_survey=False)

    def without(self, keys: Any) -> Probe:
        return replace(self, params={k: v for k, v in self.params.items() if k not in keys})

    @cached_property
    def problem(self) -> Problem:
        rng, columns = np.random.RandomState(self.n_rows), self.task.columns
        X = rng.normal(size=(self.n_rows, _FEATURES))
        y = np.sin(X @ rng.normal(size=(_FEATURES, columns)))
        y += 0.5 * rng.normal(size=y.shape)
        if self.task.name == "multilabel":
            y = (y > 0).astype(int)
        else:
            # Unequal scales tell R² from the squared error, and from R² pooled over the outputs.
            y = y.argmax(axis=1) if self.task.classes else y * [4.0, 1.0, 0.5][:columns]
        X *= self.feature_scales
        return Problem(
            X, y if self.given_y is None else self.given_y, self.params, X, self.task.classes
        )

    def reference(self, X: np.ndarray, y: np.ndarray) -> Any:
        estimator = MLPClassifier if self.task.classes else MLPRegressor
        with quiet_and_interruptible():
            return estimator(**self.params).fit(X, y)


def probes_for(classifier: bool) -> list[Probe]:
    usual, single, other = CLASSIFICATIONS if classifier else REGRESSIONS

    def probe(name: str, n_rows: int = _FEW_ROWS, task: Task = usual, /, **params: Any) -> Probe:
        return Probe(name, task, n_rows, {"random_state": _SEED, **params})

    small: dict[str, Any] = {"hidden_layer_sizes": _HIDDEN, "activation": "tanh"}
    short: dict[str, Any] = {**small, "max_iter": 3}
    counted: dict[str, Any] = {"max_iter": 9, "tol": UNREACHABLE_TOL, "n_iter_no_change": 4}
    penalty = probe(
        "a strong penalty", _MANY_ROWS, **small, **counted, alpha=3.0, learning_rate_init=0.01
    )
    faint = probe("faint features", _MANY_ROWS, **short | {"max_iter": 8}, alpha=1e-8, epsilon=3e-5)
    updates = [
        replace(penalty, shows_stream=True),
        replace(penalty.varied("other optimiser settings", **SETTINGS), ignorable=(*SETTINGS,)),
        # Their weights get gradients of the size of any likely epsilon.
        replace(faint, feature_scales=np.array([1, 1, 1e-4, 1e-7, 1e-9])),
    ]
    survey = short | {"max_iter": 16, "n_iter_no_change": 99}
    rows = _MANY_ROWS if classifier else _FEW_ROWS
    smooth = probe(
        SMOOTH,
        rows,
        **survey,
        early_stopping=True,
        validation_fraction=0.25,
        learning_rate_init=0.008,
    )
    surveys = [
        smooth,
        smooth.varied("a rough validation curve", learning_rate_init=0.12),
        probe("a loss curve", **survey, alpha=2.0, batch_size=80, learning_rate_init=0.12),
    ]
    hold_out = penalty.varied("early stopping", early_stopping=True, activation="relu", alpha=0.1)
    wide = short | {"hidden_layer_sizes": _WIDE}
    # Its gains shrink slowly, so each tol has a stopping epoch of its own.
    settling: dict[str, Any] = {
        "hidden_layer_sizes": (2,),
        "activation": "tanh",
        "alpha": 1.0,
        "learning_rate_init": 0.03,
        "max_iter": 400,
    }
    sgd = probe("solver='sgd'", _MANY_ROWS, **short, solver="sgd")
    optional = [
        probe("activation='identity'", **short | {"activation": "identity"}),
        probe("four hidden layers", **short | {"hidden_layer_sizes": (9, 8, 7, 6)}),
        replace(sgd, ignorable=("solver",)),
        replace(
            sgd.varied("plain momentum", momentum=0.7, nesterovs_momentum=False),
            ignorable=("solver",),
        ),
        replace(
            sgd.varied("learning_rate='invscaling'", learning_rate="invscaling"),
            ignorable=("learning_rate",),
        ),
        *(
            [probe("multilabel", _FEW_ROWS, other, **short, early_stopping=True)]
            if classifier
            else []
        ),
    ]
    return [
        *(replace(each, shows_update=True) for each in updates),
        replace(hold_out, shows_stream=True),
        *([replace(hold_out, name="two classes", task=single)] if classifier else []),
        *(replace(each, is_survey=True) for each in surveys),
        probe("default parameters", _MANY_ROWS, single, max_iter=3),
        probe("the default max_iter", hidden_layer_sizes=(2,), n_iter_no_change=10**6),
        probe("the default tol and n_iter_no_change", **settling),
        probe("those defaults with early stopping", **settling, early_stopping=True),
        probe("random_state=0", **short, random_state=0),
        probe("shuffle=False", **wide, shuffle=False, batch_size=40),
        probe(
            "activation='logistic'",
            **wide | {"activation": "logistic"},
            batch_size=150,
            random_state=_SEED + 1,
        ),
        *(replace(each, optional=True) for each in optional),
    ]
