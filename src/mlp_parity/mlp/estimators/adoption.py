"""Taking over a model that scikit-learn has trained."""

import copy
import math
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from mlp_parity.mlp.estimators.classifier import MLPClassifier
from mlp_parity.mlp.estimators.regressor import MLPRegressor
from mlp_parity.mlp.rules.architecture import pack
from mlp_parity.mlp.rules.optimizer import Moments, Solver
from mlp_parity.mlp.rules.stopping import History


def from_sklearn(fitted: Any, **params: Any) -> MLPRegressor | MLPClassifier:
    """Copy a fitted scikit-learn MLP without retraining; `params`, such as `engine`, are set too.

    The optimiser's state comes along, so `partial_fit` goes on exactly as scikit-learn's would.
    """
    if not hasattr(fitted, "hidden_layer_sizes") or hasattr(fitted, "engine"):
        raise TypeError(
            f"from_sklearn takes scikit-learn's MLPRegressor or MLPClassifier, got {type(fitted)}. "
            "From a Pipeline, pass its last step; from a search, its best_estimator_."
        )
    check_is_fitted(fitted, "coefs_")
    theirs = copy.deepcopy(fitted)
    kind = MLPClassifier if is_classifier(theirs) else MLPRegressor
    ours = kind(**theirs.get_params() | params)
    ours._import_state(vars(theirs) | {"hidden_activation_": theirs.activation})
    if hasattr(theirs, "_optimizer"):
        ours.validation_loss_curve_ = None
        ours._history = _history(theirs)
        ours._solver = Solver.from_params(theirs.get_params())
        ours._moments = Moments.at_rest(pack(theirs.coefs_, theirs.intercepts_))
        optimizer = theirs._optimizer
        if hasattr(optimizer, "velocities"):
            ours._solver.rate = optimizer.learning_rate
            ours._moments.first[:] = pack(optimizer.velocities, [])
        else:
            ours._moments.first[:] = pack(optimizer.ms, [])
            ours._moments.second[:] = pack(optimizer.vs, [])
            ours._moments.step = optimizer.t
    return ours


def _history(theirs: Any) -> History:
    best_loss, best_score = theirs.best_loss_, theirs.best_validation_score_
    return History(
        losses=[float(loss) for loss in theirs.loss_curve_],
        validation_scores=[float(score) for score in theirs.validation_scores_ or []],
        best_loss=math.inf if best_loss is None else float(best_loss),
        best_score=-math.inf if best_score is None else float(best_score),
        stalled_epochs=theirs._no_improvement_count,
        rows_seen=theirs.t_,
    )
