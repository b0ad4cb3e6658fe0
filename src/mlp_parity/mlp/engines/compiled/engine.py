"""The Python side of the compiled engine."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from mlp_parity.common.compiled.adam import Parameters
from mlp_parity.common.compiled.memory import aligned
from mlp_parity.common.compiled.products import PANEL_BYTES
from mlp_parity.common.compiled.team import Team
from mlp_parity.mlp.engines.base import Engine
from mlp_parity.mlp.engines.compiled.activations import HIDDEN_CODES
from mlp_parity.mlp.engines.compiled.inputs import Storage, describe, storage_of
from mlp_parity.mlp.engines.compiled.losses import OUTPUT_CODES
from mlp_parity.mlp.engines.compiled.passes import Targets
from mlp_parity.mlp.engines.compiled.steps import Request, Setup, run_blocks
from mlp_parity.mlp.engines.compiled.updates import ADAM, MOMENTUM, NESTEROV, UpdateRule
from mlp_parity.mlp.engines.compiled.workspace import (
    BLOCK_ROWS,
    cut_into_tasks,
    lay_out,
)
from mlp_parity.mlp.job import Table, TwinJob
from mlp_parity.mlp.rules.optimizer import Moments, Solver
from mlp_parity.mlp.rules.scores import Scorer, Validation

# Work is counted in rows × weights. These are the costs, on that scale, of updating a weight, of
# a sparse entry against a dense one, and of starting a block.
_UPDATE_COST, _SPARSE_COST, _BLOCK_OVERHEAD = 16, 4, 20_000
_READING_COST = {"rows": 8, "columns": 64}  # Of one entry of X.
# About a tenth of a second on a slow core. Python sees Ctrl-C only between calls.
_WORK_IN_A_CALL = 400_000_000

_IN_TABLE_ORDER = np.empty(0, np.intp)


class CompiledEngine(Engine):
    """Runs whole epochs in one compiled kernel, on several threads if the network is large."""

    def __init__(self, job: TwinJob) -> None:
        super().__init__(job)
        architecture, table, dtype = job.architecture, job.table, job.weights.dtype
        _check_job(job)
        self._features, self._X = describe(table.X, dtype)
        self._y = np.require(table.y, dtype, ["A", "C"])
        self._weight = None if table.weight is None else np.require(table.weight, dtype, ["A", "C"])
        self._targets = Targets(
            self._y.ctypes.data, 0 if self._weight is None else self._weight.ctypes.data
        )
        self._storage = storage_of(self._features)
        self._tasks = cut_into_tasks(architecture, self._storage)
        self._setup: Setup | None = None
        self._sums = aligned(len(job.weights), dtype)
        self._row_work = _row_work(job, self._storage)
        self._team = Team(len(self._tasks))

    def __enter__(self) -> Self:
        self._team.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._team.__exit__()

    def loss_and_gradient(self, rows: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        n_rows = len(self._y) if rows is None else len(rows)
        request = self._request(rows, n_rows, UpdateRule())
        moments = replace(self.job.moments, step=0)
        self._run(request, moments)
        if moments.step == 0:  # No row has any weight.
            return 0.0, np.zeros_like(self._sums)
        return float(request.losses.sum()) / n_rows, self._sums.copy()

    def run_batches(self, rows: np.ndarray, batch_size: int) -> float:
        request = self._request(rows, batch_size, _rule(self.job.solver))
        self._run(request, self.job.moments)
        return float(request.losses.sum())

    def validator(self, table: Table) -> Callable[[], Validation]:
        scorer = Scorer(self.job.architecture.output, table.y, table.weight)
        return lambda: scorer(self.raw_outputs(table.X))

    def raw_outputs(self, X: Any) -> np.ndarray:
        """Return the last layer's values for `X`, before the output activation."""
        n_rows, units = X.shape[0], self.job.architecture.units
        _check_shape("X", X, (n_rows, units[0]))
        features, _alive = describe(X, self._sums.dtype)
        outputs = np.empty((n_rows, units[-1]), self._sums.dtype)
        request = self._request(None, n_rows, UpdateRule())._replace(
            features=features, targets=Targets(0, 0), n_rows=n_rows, outputs=outputs.ctypes.data
        )
        self._run(request, self.job.moments)
        return outputs

    def _request(self, rows: np.ndarray | None, batch_size: int, rule: UpdateRule) -> Request:
        order, n_rows = _IN_TABLE_ORDER, len(self._y)
        if rows is not None:
            order = np.require(rows, np.intp, ["A", "C", "W"])
            if order.view(np.uintp).max(initial=0) >= n_rows:
                raise IndexError(f"Row numbers must lie between 0 and {n_rows - 1}.")
            n_rows = len(order)
        losses = np.zeros(len(self._tasks))
        batch_size = max(1, int(batch_size))
        return Request(self._features, self._targets, order, n_rows, batch_size, rule, losses, 0)

    def _run(self, request: Request, moments: Moments) -> None:
        """Go through the request's rows. Each batch that has weight counts in `moments.step`."""
        weights = self.job.weights
        parameters = Parameters(weights, self._sums, moments.first, moments.second)
        block_rows = min(request.batch_size, request.n_rows, BLOCK_ROWS)
        block_work = self._row_work * block_rows + _UPDATE_COST * len(weights) + _BLOCK_OVERHEAD
        rows_in_a_call = block_rows * max(1, _WORK_IN_A_CALL // block_work)
        team_size = self._team.size_for(block_work)
        setup = self._setup_for(block_rows, team_size)
        position = 0
        while position < request.n_rows:
            pause_at = min(position + rows_in_a_call, request.n_rows)
            work = partial(
                run_blocks, setup, request, parameters, position, pause_at, int(moments.step)
            )
            position, moments.step = self._team.run(work, team_size)

    def _setup_for(self, block_rows: int, team_size: int) -> Setup:
        """Keep the scratch memory from call to call, and make it larger only if need be."""
        if (old := self._setup) is not None:
            if block_rows <= old.block_rows and team_size <= len(old.panels):
                return old
            block_rows, team_size = max(block_rows, old.block_rows), max(team_size, len(old.panels))
        architecture, dtype = self.job.architecture, self._sums.dtype
        layers, scratch_size = lay_out(architecture, dtype.itemsize, self._storage, block_rows)
        self._setup = Setup(
            layers,
            self._tasks,
            HIDDEN_CODES[architecture.activation],
            OUTPUT_CODES[architecture.output],
            float(self.job.alpha),
            block_rows,
            aligned(scratch_size, dtype),
            aligned(team_size * PANEL_BYTES // dtype.itemsize, dtype).reshape(team_size, -1),
        )
        return self._setup


def _rule(solver: Solver) -> UpdateRule:
    rate = float(solver.rate)
    if solver.name == "adam":
        return UpdateRule(
            ADAM, rate, float(solver.beta_1), float(solver.beta_2), float(solver.epsilon)
        )
    return UpdateRule(NESTEROV if solver.nesterov else MOMENTUM, rate, float(solver.momentum))


def _row_work(job: TwinJob, storage: Storage) -> int:
    """The cost of one row: reading it, and the weights that it meets."""
    X, (n_features, width, *_) = job.table.X, job.architecture.units
    if storage != "sparse":
        return len(job.weights) + _READING_COST[storage] * n_features
    entries_in_a_row = X.nnz // max(1, X.shape[0])
    return len(job.weights) + (_SPARSE_COST * entries_in_a_row - n_features) * width


def _check_job(job: TwinJob) -> None:
    """Kernels check no bounds, so a job whose parts do not fit together must not reach them."""
    table, shape, units = job.table, job.architecture, job.architecture.units
    for name, known in ((shape.activation, HIDDEN_CODES), (shape.output, OUTPUT_CODES)):
        if name not in known:
            raise ValueError(f"The compiled engine has no activation {name!r}.")
    _check_shape("X", table.X, (len(table), units[0]))
    _check_shape("y", table.y, (len(table), units[-1]))
    if table.weight is not None:
        _check_shape("sample_weight", table.weight, (len(table),))
    for vector in (job.weights, job.moments.first, job.moments.second):
        _check_shape("a vector of weights or moments", vector, (job.architecture.n_weights,))
        if not vector.flags.carray or vector.dtype != job.weights.dtype:
            raise ValueError("Weights and moments must be writable, contiguous and of one dtype.")


def _check_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"The network needs {name} of shape {shape}, got {array.shape}.")
