"""scikit-learn's validation split and batches, as loaders."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state, check_X_y
from torch import distributed, nn

from mlp_parity.common.frames import names_as_text
from mlp_parity.common.weights import checked_sample_weight
from mlp_parity.mlp.job import Table
from mlp_parity.mlp.nn.inference import check_column_names
from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.nn.tensors import Batch, as_batch, gather_batches
from mlp_parity.mlp.rules.batches import BatchPlan, resolve_batch_size, split_rows

_VALIDATION_BATCH_SIZE = 8192


def make_loaders(
    X_train: Any,
    y_train: Any,
    val_frac: float = 0.1,
    batch_size: int | str = 200,
    seed: int | np.random.RandomState | None = 0,
    *,
    model: nn.Module | None = None,
    sample_weight: Any = None,
    shuffle: bool = True,
) -> tuple["BatchLoader", "BatchLoader | None"]:
    """Split a table and batch it as scikit-learn's MLP does.

    Parameters
    ----------
    X_train : array-like, frame or sparse matrix of shape (rows, n_inputs)
        float32 stays float32, sparse stays sparse, and a memory map is read batch by batch.
    y_train : array-like of shape (rows,) or (rows, n_outputs)
        The targets.
    val_frac : float, default=0.1
        The share of the rows to hold out, rounded up. 0 holds out none.
    batch_size : int or "auto", default=200
        The rows in a training batch. The short last batch is used too.
    seed : int, RandomState or None, default=0
        Draws the split and the shuffles, unless there is a `model`.
    model : torch.nn.Module, optional
        A `ResidualMLP`, or a module that holds one. The split and the shuffles then continue the
        stream that drew its weights, as in scikit-learn, and it learns a frame's column names.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight in the loss and in the validation score.
    shuffle : bool, default=True
        Whether to reshuffle the training rows for each epoch.

    Returns
    -------
    training : BatchLoader
        An iterable with `len`, `dataset` and `batch_size`. Its batches are (X, y) or
        (X, y, weight), with y always two-dimensional.
    validation : BatchLoader or None
        The held-out rows, or None for `val_frac=0`.

    Examples
    --------
    >>> import numpy as np
    >>> from mlp_parity import make_loaders
    >>> training, validation = make_loaders(np.ones((50, 3)), np.ones(50), batch_size=20)
    >>> [len(y) for X, y in training], [len(y) for X, y in validation]
    ([20, 20, 5], [5])
    """
    if not 0 <= val_frac < 1:
        raise ValueError(f"val_frac must be at least 0 and below 1, got {val_frac!r}.")
    floats = (np.float64, np.float32)
    X, y = check_X_y(X_train, y_train, "csr", dtype=floats, multi_output=True, y_numeric=True)
    weight = checked_sample_weight(sample_weight, len(y))
    table = Table(
        X,
        np.ascontiguousarray(y.reshape(len(y), -1), X.dtype),
        None if weight is None else weight.astype(X.dtype),
    )
    stream = check_random_state(seed) if model is None else _stream_of(model)
    names = names_as_text(X_train)
    if model is not None and names:
        check_column_names(model, names)
        vars(model)["feature_names_in_"] = names
    rows, validation = np.arange(len(y)), None
    if val_frac:
        rows, held_out = split_rows(len(y), val_frac, stream)
        validation = BatchLoader.in_order(table, held_out, names)
    # The default is scikit-learn's "auto", which fits itself to a small table without a warning.
    size = resolve_batch_size("auto" if batch_size == 200 else batch_size, len(rows))
    plan = BatchPlan(rows, size, stream, shuffle)
    return BatchLoader(table, plan, validation, names), validation


def _stream_of(model: nn.Module) -> np.random.RandomState:
    for module in model.modules():
        if isinstance(module, ResidualMLP):
            return module.stream
    raise TypeError(f"model must be or hold a ResidualMLP, got a {type(model).__name__}.")


def _share_in_process_group() -> slice:
    if distributed.is_available() and distributed.is_initialized():
        return slice(distributed.get_rank(), None, distributed.get_world_size())
    return slice(None)


@dataclass(frozen=True)
class _Rows:
    """A loader's rows as a map-style data set."""

    table: Table
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Batch:
        return tuple(part[0] for part in as_batch(self.table.take(self.rows[[index]])))


class BatchLoader:
    """Gathers each batch in one step, and can go back to a place saved in a checkpoint.

    Each process gets its `share` of the same batch: by default, its share of the process group.
    """

    def __init__(
        self,
        table: Table,
        plan: BatchPlan,
        validation: "BatchLoader | None" = None,
        feature_names: list[str] | None = None,
    ) -> None:
        self.table = table
        self.plan = plan
        self.feature_names = feature_names
        self.share: slice | None = None
        self.place_at_start: dict[str, Any] | None = None
        self._validation = validation
        self._batches_given = 0
        self._resuming = False

    @classmethod
    def in_order(
        cls,
        table: Table,
        rows: np.ndarray | None = None,
        feature_names: list[str] | None = None,
    ) -> "BatchLoader":
        rows = np.arange(len(table)) if rows is None else rows
        unused = np.random.RandomState(0)
        return cls(
            table,
            BatchPlan(rows, _VALIDATION_BATCH_SIZE, unused, shuffle=False),
            None,
            feature_names,
        )

    @property
    def batch_size(self) -> int:
        return self.plan.batch_size

    @property
    def dataset(self) -> _Rows:
        return _Rows(self.table, np.sort(self.plan.order))

    def __len__(self) -> int:
        return self.plan.n_batches

    def __iter__(self) -> Iterator[Batch]:
        # A generator: Lightning may call iter() more than once an epoch, and only a use shuffles.
        if not self._resuming:
            self.plan.start_epoch()
            self._batches_given = 0
        self._resuming = False
        share = self.share or _share_in_process_group()
        rows = (self.plan.rows(batch)[share] for batch in range(self._batches_given, len(self)))
        for batch in gather_batches(self.table, rows, self.batch_size):
            self._batches_given += 1
            yield batch

    def place(self) -> dict[str, Any]:
        name, keys, *position = self.plan.stream.get_state()
        held_out = self._validation.plan.order if self._validation else np.arange(0)
        return {
            "order": torch.tensor(self.plan.order),
            "held_out": torch.tensor(held_out),
            "stream": (name, np.asarray(keys).tolist(), *position),
            "batches_given": self._batches_given,
        }

    def go_to(self, state: dict[str, Any], mid_epoch: bool) -> None:
        saved = len(state["order"]), len(state["order"]) + len(state["held_out"])
        if saved != (len(self.plan.order), len(self.table)):
            raise ValueError(
                f"The checkpoint trained on {saved[0]} of {saved[1]} rows, but this loader has "
                f"{len(self.plan.order)} of {len(self.table)}. To go on with other data, use "
                "load_from_checkpoint in place of ckpt_path."
            )
        self.plan.order = state["order"].cpu().numpy().copy()
        if self._validation:
            self._validation.plan.order = state["held_out"].cpu().numpy().copy()
        self.plan.stream.set_state(tuple(state["stream"]))
        self._batches_given = state["batches_given"]
        self._resuming = mid_epoch
