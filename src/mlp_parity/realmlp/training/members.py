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

# A quarter of a step holds the GIL, so more members than this would only queue for it.
_MOST_THREADED_MEMBERS = 4


@dataclass
class _Crew:
    """What the members share. joblib cannot stop a thread, so each watches `dismissed`."""

    start_run: Callable[[Job, int], Run]
    progress_bar: bool
    threads: int
    n_workers: int
    unfinished: set[int]
    dismissed: bool = False

    def threads_for_each(self) -> int:
        """The last members to train get the cores that the others have left."""
        return self.threads // min(self.n_workers, len(self.unfinished))


def train_members(
    job: Job, start_run: Callable[[Job, int], Run], n_jobs: int | None, progress_bar: bool
) -> list[tuple[Member, History]]:
    members = range(job.n_members)
    crew = _Crew(start_run, progress_bar, torch.get_num_threads(), 1, set(members))
    if job.n_members == 1:
        return [_train_member(job, 0, crew)]
    if n_jobs is None and effective_n_jobs(None) == 1:
        in_turn = job.callbacks or job.device.type != "cpu"
        n_jobs = 1 if in_turn else min(job.n_members, crew.threads, _MOST_THREADED_MEMBERS)
    crew.n_workers = effective_n_jobs(n_jobs)
    try:
        tasks = (delayed(_train_member)(job, member, crew) for member in members)
        return Parallel(n_jobs, prefer="threads")(tasks)
    finally:
        crew.dismissed = True


def _train_member(job: Job, member: int, crew: _Crew) -> tuple[Member, History]:
    pacer, own_threads = Pacer(), torch.get_num_threads()
    with (
        torch.inference_mode(False),
        threads_for_products_only() as allow_threads,
        epoch_bar(job.recipe.epochs, crew.progress_bar) as on_epoch,
    ):

        def on_step(seconds: float) -> None:
            if crew.dismissed:
                raise InterruptedError("The fit was interrupted, or another member failed.")
            pacer.record(seconds, most_threads=max(1, min(own_threads, crew.threads_for_each())))
            allow_threads(pacer.threads)

        run = crew.start_run(job, member)
        if job.callbacks:
            from mlp_parity.realmlp.training.lightning import train_with_callbacks

            own = job.callbacks if job.n_members == 1 else copy.deepcopy(job.callbacks)
            train_with_callbacks(run, own, on_step, on_epoch)
        else:
            train_plainly(run, on_step, on_epoch)
        crew.unfinished.discard(member)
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
