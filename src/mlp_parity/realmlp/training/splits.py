"""Which rows a member trains on, and which it holds out."""

from math import ceil

import numpy as np
import torch

# Values that are neighbours in rank count as one class, with this many rows for each fold.
_ROWS_IN_A_STRATUM = 4


def split_rows(
    n_rows: int,
    validation_fraction: float,
    seed: int,
    member: int = 0,
    n_members: int = 1,
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a member's training and validation rows. With `groups`, the fraction is of them.

    Members rotate one permutation, so that their hold-outs overlap as little as they can.
    """
    if groups is not None:
        names, groups = np.unique(groups, return_inverse=True)
        # A few groups may hold many rows, so the hold-out is not rounded down to none.
        fraction = validation_fraction and max(validation_fraction, 1.5 / len(names))
        if fraction >= 1:
            raise ValueError("groups holds one group, so none can be held out.")
        is_held = np.isin(groups, split_rows(len(names), fraction, seed, member, n_members)[1])
        return np.flatnonzero(~is_held), np.flatnonzero(is_held)
    order = torch.randperm(n_rows, generator=torch.Generator().manual_seed(seed)).numpy()
    order = np.roll(order, member * n_rows // n_members)
    n_training = ceil((1 - validation_fraction) * n_rows)
    return order[:n_training], order[n_training:]


def deal_folds(y: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Every fold gets its share of each class, or of each range of values.

    A group goes whole. It counts as its row of the rarest class, or of the highest value.
    """
    if y.ndim == 1:
        strata = np.argsort(np.argsort(-np.bincount(y), kind="stable"))[y]
    else:
        strata = np.argsort(np.argsort(y[:, 0], kind="stable")) // (_ROWS_IN_A_STRATUM * n_folds)
    unit = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    of_unit = np.zeros(unit.max() + 1, int)
    np.maximum.at(of_unit, unit, strata)
    order = np.lexsort((np.random.default_rng(seed).random(len(of_unit)), of_unit))
    return (np.argsort(order) % n_folds)[unit]
