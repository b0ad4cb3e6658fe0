"""The user's Lightning callbacks: refusing those that cannot work, and starting the rest afresh."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch.callbacks import Callback, EarlyStopping, ProgressBar

# By name, because not every supported Lightning has each class.
WEIGHT_CHANGERS = ("StochasticWeightAveraging", "WeightAveraging", "ModelPruning")
_RULED_BY_THE_ESTIMATOR = (
    *WEIGHT_CHANGERS,
    "BaseFinetuning",
    "BatchSizeFinder",
    "LearningRateFinder",
)
# Kept on the callback, so that it goes wherever a clone or a pickle of the estimator goes.
_UNDO = "_mlp_parity_before_fit"
_ABSENT = "mlp-parity: no such attribute"


def refuse_callbacks(callbacks: Iterable[Any], kinds: Iterable[str], reason: str) -> None:
    """Raise for a callback whose class, or a base of it, has a name in `kinds`."""
    for callback in callbacks:
        if {base.__name__ for base in type(callback).__mro__}.intersection(kinds):
            raise ValueError(f"{type(callback).__name__} cannot be used here: {reason}.")


def checked_callbacks(given: Any) -> list[Callback]:
    """Return, as a new list, callbacks that an estimator's fit can honour."""
    callbacks = list(given) if isinstance(given, list | tuple) else [given] if given else []
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise ValueError(
                f"callbacks must hold instances of lightning.pytorch.Callback, got {callback!r}."
            )
    reason = "the estimator's parameters decide its rates, its batches and the weights it keeps"
    refuse_callbacks(callbacks, _RULED_BY_THE_ESTIMATOR, reason)
    return callbacks


@contextmanager
def started_afresh(callbacks: list[Callback]) -> Iterator[None]:
    """Undo what the previous fit did to each callback's attributes, and note what this one does.

    The user reads a fit's results from the callbacks that they passed, such as a checkpoint's
    path, so those stay until the next fit. What the user has changed meanwhile stays too.
    """
    for callback in callbacks:
        _undo(callback)
    found = [_snapshot(vars(callback)) for callback in callbacks]
    try:
        yield
    finally:
        for callback, before in zip(callbacks, found, strict=True):
            after = vars(callback)
            # Lightning lends each callback these methods of the module, which holds the data.
            for lent in ("log", "log_dict"):
                after.pop(lent, None)
                if lent in before:  # the callback's own, such as a list
                    after[lent] = before[lent]
            pairs = {k: (before.get(k, _ABSENT), after.get(k, _ABSENT)) for k in before | after}
            if changed := {name: old for name, (old, new) in pairs.items() if not _same(old, new)}:
                after[_UNDO] = changed
            # These have no results. A bar holds the Trainer, and with it the training data.
            if isinstance(callback, EarlyStopping | ProgressBar):
                _undo(callback)


def _undo(callback: Callback) -> None:
    attributes = vars(callback)
    for name, value in attributes.pop(_UNDO, {}).items():
        if isinstance(value, str) and value == _ABSENT:
            attributes.pop(name, None)
        else:
            # A shallow copy of the callback shares this record.
            attributes[name] = _snapshot(value)


def _snapshot(value: Any) -> Any:
    """Copy containers, and share what they hold: it may be a client, a file or a lock."""
    if not isinstance(value, dict | list | deque | set):
        return value
    copied: Any = copy.copy(value)
    if not isinstance(value, set):
        for key in value if isinstance(value, dict) else range(len(value)):
            copied[key] = _snapshot(value[key])
    return copied


def _same(old: Any, new: Any) -> bool:
    if type(old) is not type(new) or not isinstance(old, dict | list | deque | set):
        return old is new
    if isinstance(old, set):
        return old == new
    if isinstance(old, dict):
        return old.keys() == new.keys() and all(_same(old[key], new[key]) for key in old)
    return len(old) == len(new) and all(map(_same, old, new))
