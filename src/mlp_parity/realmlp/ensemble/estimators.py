"""The ensemble as a scikit-learn regressor and classifier."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from mlp_parity.common.docstrings import with_shared_text
from mlp_parity.common.params import store_arguments
from mlp_parity.realmlp.ensemble.fitting import BaseRealMLPEnsemble
from mlp_parity.realmlp.estimators import RealMLPClassifier, RealMLPRegressor
from mlp_parity.realmlp.tasks import ClassPredictor, ValuePredictor
from mlp_parity.realmlp.texts import (
    ATTRIBUTES_TEXT,
    CLASS_WEIGHT_TEXT,
    COMMON_PARAMETERS_TEXT,
)

_SUMMARY_TEXT = """
    It needs no settings. Each of several recipes is trained on every fold of a cross-validation,
    and its networks after four of the epochs are weighted by how well they predict the rows that
    they held out. The recipes with a weight are then trained on all rows too.
"""

_PARAMETERS_TEXT = """
    time_limit : float, optional
        Seconds for the whole fit, which trains as many members as it can. Without it, the model
        depends on the data and the seed alone.
    n_members : int, optional
        The most networks to train on folds, rounded up to whole sets; 20% more then train on all
        rows. By default, as many as the table's shape affords, or with `time_limit` 1,000.
    n_folds : int, default=5
        Each recipe trains this many networks, and each holds out another fold.
    validation_metric : str or scorer, optional
        A scikit-learn scorer or its name, which chooses the epochs and the weights wherever it
        does better on held-out rows than the squared error (for probabilities, the Brier score).
    member_params : dict, optional
        Parameters of the single estimator, such as `loss` or `hidden_width`, to fix in all members.
    progress_bar : bool, default=False
        Show a bar over the members.
"""

_ATTRIBUTES_TEXT = """
    held_out_predictions_ : ndarray
        For each row of `X`, or of `X_val`, the values or probabilities from the members that did
        not train on it. NaN for a row of weight 0, or one that `time_limit` left without any.
    held_out_score_ : float
        Their score by `validation_metric`, or else as by `score`. Each row is predicted with
        weights from other rows, so it is hardly optimistic.
    n_members_ : int
        The networks that were trained. Those of weight 0 are not kept, and one may be kept as
        it was after several epochs.
    weights_ : ndarray
        The weight of each that was kept. They sum to 1, and some may be negative.
"""
_TEXTS = {
    "summary": _SUMMARY_TEXT,
    "parameters": _PARAMETERS_TEXT,
    "common_parameters": COMMON_PARAMETERS_TEXT,
    "attributes": _ATTRIBUTES_TEXT,
    "common_attributes": ATTRIBUTES_TEXT,
}


@with_shared_text(**_TEXTS)
class RealMLPEnsembleRegressor(ValuePredictor, BaseRealMLPEnsemble):
    """Many small, varied `RealMLPRegressor`s, for one numeric target or several.

    {summary}

    Parameters
    ----------
    {parameters}
    {common_parameters}

    Attributes
    ----------
    n_outputs_ : int
        The number of targets.
    {attributes}
    {common_attributes}

    Examples
    --------
    >>> import pandas as pd
    >>> from mlp_parity import RealMLPEnsembleRegressor
    >>> X = pd.DataFrame({"area": [50, 80, None, 120] * 10, "town": ["Ely", "Rye"] * 20})
    >>> model = RealMLPEnsembleRegressor(n_members=5, random_state=0)
    >>> model.fit(X, [100, 240, 150, 360] * 10).held_out_score_ > 0.9
    True
    """

    _saved_as = "RealMLPEnsembleRegressor"
    _single = RealMLPRegressor

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        n_members: int | None = None,
        n_folds: int = 5,
        validation_metric: str | Callable[..., float] | None = None,
        member_params: Mapping[str, Any] | None = None,
        categorical_features: Sequence[Any] | None = None,
        n_jobs: int | None = None,
        device: str | torch.device = "cpu",
        progress_bar: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        store_arguments(self, locals())


@with_shared_text(**_TEXTS, class_weight=CLASS_WEIGHT_TEXT)
class RealMLPEnsembleClassifier(ClassPredictor, BaseRealMLPEnsemble):
    """Many small, varied `RealMLPClassifier`s, with calibrated probabilities.

    {summary}

    Parameters
    ----------
    {parameters}
    {class_weight}
    {common_parameters}

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    {attributes}
    {common_attributes}

    Examples
    --------
    >>> import pandas as pd
    >>> from mlp_parity import RealMLPEnsembleClassifier
    >>> X = pd.DataFrame({"area": [50, 80, None, 120] * 10, "town": ["Ely", "Rye"] * 20})
    >>> model = RealMLPEnsembleClassifier(n_members=5, random_state=0)
    >>> model.fit(X, ["cheap", "dear"] * 20).predict(X[:2]).tolist()
    ['cheap', 'dear']
    """

    _saved_as = "RealMLPEnsembleClassifier"
    _single = RealMLPClassifier
    _parameter_constraints: ClassVar = BaseRealMLPEnsemble._parameter_constraints | {
        "class_weight": RealMLPClassifier._parameter_constraints["class_weight"]
    }

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        n_members: int | None = None,
        n_folds: int = 5,
        validation_metric: str | Callable[..., float] | None = None,
        member_params: Mapping[str, Any] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        categorical_features: Sequence[Any] | None = None,
        n_jobs: int | None = None,
        device: str | torch.device = "cpu",
        progress_bar: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        store_arguments(self, locals())
