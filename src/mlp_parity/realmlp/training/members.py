"""Training all the members of a job, through joblib."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import torch
from joblib import Parallel, delayed, effective_n_jobs

from mlp_parity.common.progress import epoch_bar
from mlp_parity.realmlp.model.ensemble import Member
from mlp_parity.realmlp.model.products import threads_for_products_only
from mlp_parity.realmlp.training.history import History
from mlp_parity.realmlp.training.job import Job
from mlp_parity.realmlp.training.pacer import Pacer
from mlp_parity.realmlp.training.run import Run


@dataclass
class _Crew:
    """What the members share. joblib cannot stop a thread, so each watches `dismissed`."""

    start_run: Callable[[Job, int], Run]
    size: int
    threads: int
    progress_bar: bool
    dismissed: bool = False


def train_members(
    job: Job, start_run: Callable[[Job, int], Run], n_jobs: int | None, progress_bar: bool
) -> list[tuple[Member, History]]:
    threads = torch.get_num_threads()
    if job.n_members == 1:
        return [_train_member(job, 0, _Crew(start_run, 1, threads, progress_bar))]
    if n_jobs is None and effective_n_jobs(None) == 1 and job.device.type == "cpu":
        # Three members on two cores finish sooner all at once than in two rounds.
        n_jobs = 1 if job.callbacks else min(job.n_members, 2 * threads - 1)
    crew = _Crew(start_run, min(effective_n_jobs(n_jobs), job.n_members), threads, progress_bar)
    try:
        tasks = (delayed(_train_member)(job, member, crew) for member in range(job.n_members))
        return Parallel(n_jobs, prefer="threads")(tasks)
    finally:
        crew.dismissed = True


def _train_member(job: Job, member: int, crew: _Crew) -> tuple[Member, History]:
    pacer = Pacer(max(1, min(torch.get_num_threads(), crew.threads // crew.size)))
    with (
        torch.inference_mode(False),
        threads_for_products_only() as allow_threads,
        epoch_bar(job.recipe.epochs, crew.progress_bar) as on_epoch,
    ):

        def on_step(seconds: float) -> None:
            if crew.dismissed:
                raise InterruptedError("The fit was interrupted, or another member failed.")
            pacer.record(seconds)
            allow_threads(pacer.threads)

        run = crew.start_run(job, member)
        if job.callbacks:
            from mlp_parity.realmlp.training.lightning import train_with_callbacks

            own = job.callbacks if job.n_members == 1 else copy.deepcopy(job.callbacks)
            train_with_callbacks(run, own, on_step, on_epoch)
        else:
            train_plainly(run, on_step, on_epoch)
        return run.finish(), run.history


def train_plainly(
    run: Run, on_step: Callable[[float], None], on_epoch: Callable[[float], None]
) -> None:
    """`on_step` is given the seconds that each step took, and `on_epoch` each epoch's loss."""
    for _ in range(run.recipe.epochs):
        for batch in run.batches():
            started = perf_counter()
            run.optimizer.zero_grad()
            run.loss(batch).backward()
            run.optimizer.update()
            on_step(perf_counter() - started)
        stop = run.finish_epoch()
        on_epoch(run.history.losses[-1])
        if stop:
            return
