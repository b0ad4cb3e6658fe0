"""Sample weights and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array


def checked_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    """Return one finite float64 weight a row, or None where every row counts the same."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weight.shape}, expected {(n_rows,)}!")
    if not weight.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weight


def weight_of_each_class(
    class_weight: str | Mapping[Any, float],
    classes: np.ndarray,
    codes: np.ndarray,
    sample_weight: np.ndarray | None,
) -> np.ndarray:
    """Return a weight for each of `classes`; `codes` holds each row's position in `classes`.

    "balanced" gives every class that occurs the same total weight.
    """
    if isinstance(class_weight, str):
        totals = np.bincount(codes, weights=sample_weight, minlength=len(classes))
        present = totals > 0
        return totals.sum() / (present.sum() * np.where(present, totals, np.inf))
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so extra labels are a mistake only when a class goes unnamed.
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    weights = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero, got {class_weight}."
        )
    return weights
