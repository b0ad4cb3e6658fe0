"""Seeing through a parameter search."""

from typing import Any


def chosen(model: Any) -> Any:
    """Return the model that a search chose and fitted on all rows; any other model as it is."""
    while all(hasattr(model, name) for name in ("estimator", "cv", "refit")):
        if not hasattr(model, "best_estimator_"):
            raise ValueError(
                f"The {type(model).__name__} has no best_estimator_. Fit it with refit=True."
            )
        model = model.best_estimator_
    return model
