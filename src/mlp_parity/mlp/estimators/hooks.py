"""The private methods through which subclasses change scikit-learn's MLP."""

from collections.abc import Iterable

PREDICTING_HOOKS = ("_forward_pass_fast", "_predict")
# All but `_init_coef`, which is honoured. The last two are those of older releases.
HOOKS = (
    *PREDICTING_HOOKS,
    "_backprop",
    "_check_solver",
    "_compute_loss_grad",
    "_fit",
    "_fit_lbfgs",
    "_fit_stochastic",
    "_forward_pass",
    "_initialize",
    "_loss_grad_lbfgs",
    "_score",
    "_score_with_function",
    "_unpack",
    "_update_no_improvement_count",
    "_validate_input",
    "_partial_fit",
    "_validate_hyperparameters",
)


def refuse_overrides(estimator: object, methods: Iterable[str]) -> None:
    """Raise if one of `methods` is there and is not scikit-learn's own."""
    overridden = [
        name
        for name in methods
        if hasattr(estimator, name)
        and not str(getattr(getattr(estimator, name), "__module__", "")).startswith("sklearn.")
    ]
    if overridden:
        raise TypeError(
            f"{type(estimator).__name__} overrides {', '.join(overridden)} of scikit-learn's MLP. "
            "mlp-parity never calls that, so its model would differ from yours. Of the private "
            "methods it honours _init_coef alone; see loss=, dropout=, class_weight= and "
            "fit(X_val=, coef_init=) for the usual changes."
        )
