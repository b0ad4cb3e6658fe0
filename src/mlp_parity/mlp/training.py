"""The plain loop that drives an engine through a run."""

from mlp_parity.mlp.engines.base import Engine
from mlp_parity.mlp.run import TwinRun

# Ctrl-C is noticed between two calls of the engine, so a call gets about this many multiply-adds.
_WORK_PER_CALL = 300_000_000
# What a step costs beyond its rows: the update, counted in rows, and the call, in multiply-adds.
_UPDATE_ROWS = 50
_STEP_OVERHEAD = 20_000


def train(run: TwinRun, engine: Engine) -> None:
    n_rows = len(run.plan.order)
    step_work = (run.plan.batch_size + _UPDATE_ROWS) * len(run.job.weights) + _STEP_OVERHEAD
    batches_per_call = max(1, _WORK_PER_CALL // step_work)
    table = run.validation_table()
    validate = None if table is None else engine.validator(table)
    with engine:
        while not run.finished:
            loss = _run_epoch(run, engine, batches_per_call) / n_rows
            engine.sync()
            validation = validate() if validate else None
            run.record(run.rule.end_epoch(run.history, run.job.solver, n_rows, loss, validation))


def _run_epoch(run: TwinRun, engine: Engine, batches_per_call: int) -> float:
    plan, observer = run.plan, run.observer
    plan.start_epoch()
    total, batch = 0.0, 0
    while observer and observer.wants_gradient and batch < plan.n_batches:
        engine.sync()
        observer.on_gradient(run.job.weights, engine.loss_and_gradient(plan.rows(batch))[1])
        total += engine.run_batches(plan.rows(batch), plan.batch_size)
        batch += 1
    for first in range(batch, plan.n_batches, batches_per_call):
        total += engine.run_batches(plan.rows(first, batches_per_call), plan.batch_size)
    return total
