"""Training members, through joblib."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from math import inf
from typing import NamedTuple

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs

from mlp_parity.common.compiled.availability import compiler_fault
from mlp_parity.common.progress import epoch_bar
from mlp_parity.common.threads import one_blas_thread, thread_share
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.realmlp.model.ensemble import ScaledNetwork
from mlp_parity.realmlp.training.autograd import AutogradRun
from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.run import MemberRun, Snapshot

# A quarter of autograd's step holds the GIL, so more members than this would only queue for it.
_MOST_AUTOGRAD_THREADS = 4


def is_compiled(job: RealMLPJob) -> bool:
    """Whether the kernels can serve the job. They know the recipe alone, on a CPU."""
    own_parts = job.has_custom_loss or job.optimizer or job.callbacks
    return not own_parts and job.device.type == "cpu" and not compiler_fault(_compiled_trial)


def start_run(job: RealMLPJob, member: int) -> MemberRun:
    if is_compiled(job):
        from mlp_parity.realmlp.compiled.run import CompiledRun

        return CompiledRun(job, member)
    return AutogradRun(job, member)


def _compiled_trial() -> None:
    from mlp_parity.realmlp.compiled.run import trial

    trial()


class TrainedMember(NamedTuple):
    """`held_rows` are of the job's rows or validation rows. One out of time is not whole."""

    model: ScaledNetwork
    history: MemberHistory
    held_rows: np.ndarray
    snapshots: list[Snapshot]
    is_whole: bool


class _OutOfTimeError(Exception):
    pass


@dataclass
class Crew:
    """What the members share. joblib cannot stop a thread, so each watches `dismissed`.

    `deadline` is a `time.time()`, which other processes and machines can read too.
    """

    start_run: Callable[[RealMLPJob, int], MemberRun] = start_run
    shows_epochs: bool = False
    deadline: float = inf
    dismissed: bool = False

    def has_time(self) -> bool:
        return time.time() < self.deadline

    def check(self, run: MemberRun) -> None:
        if self.dismissed:
            raise InterruptedError("The fit was interrupted, or another member failed.")
        if run.has_stepped and not self.has_time():
            raise _OutOfTimeError


def train_members(
    jobs: Iterable[RealMLPJob],
    crew: Crew,
    n_jobs: int | None,
    on_member: Callable[[], object] | None = None,
) -> list[TrainedMember | None]:
    """Train each job's members, in order. After the deadline none starts but the very first."""
    tasks = ((job, member) for job in jobs for member in range(job.n_members))
    job, _ = next(tasks)
    if n_jobs is None and effective_n_jobs(None) == 1:
        in_turn = job.callbacks or job.device.type != "cpu"
        most = 1 if in_turn else thread_share() if is_compiled(job) else _MOST_AUTOGRAD_THREADS
        n_jobs = min(most, thread_share())

    def calls() -> Iterator[object]:
        yield delayed(train_member)(job, 0, crew)
        for task in takewhile(lambda _: crew.has_time(), tasks):
            yield delayed(_train_if_in_time)(*task, crew)

    # Not every backend can yield results as they come, so only a progress bar asks for that.
    return_as = "generator" if on_member else "list"
    trained = []
    try:
        for each in Parallel(n_jobs, prefer="threads", batch_size=1, return_as=return_as)(calls()):
            trained.append(each)
            if on_member:
                on_member()
    finally:
        crew.dismissed = True
    return trained


def _train_if_in_time(job: RealMLPJob, member: int, crew: Crew) -> TrainedMember | None:
    return train_member(job, member, crew) if crew.has_time() else None


def train_member(job: RealMLPJob, member: int, crew: Crew) -> TrainedMember:
    # Each member counts as a fit under way, so the last to train get the cores of the others.
    with torch.inference_mode(False), one_blas_thread():
        with torch_threads():
            run = crew.start_run(job, member)
        with run.threads(), epoch_bar(job.recipe.epochs, crew.shows_epochs) as on_epoch:
            is_whole = False
            with suppress(_OutOfTimeError):
                if job.callbacks:
                    from mlp_parity.realmlp.training.lightning import train_with_callbacks

                    assert isinstance(run, AutogradRun)
                    own = job.callbacks if job.n_members == 1 else copy.deepcopy(job.callbacks)
                    train_with_callbacks(run, own, partial(crew.check, run), on_epoch)
                else:
                    _train_plainly(run, partial(crew.check, run), on_epoch)
                is_whole = True
            model = run.finish()
            return TrainedMember(model, run.history, run.held_rows, run.snapshots(), is_whole)


def _train_plainly(
    run: MemberRun, on_pause: Callable[[], None], on_epoch: Callable[[float], None]
) -> None:
    for _ in range(run.recipe.epochs):
        for _ in run.train_epoch():
            on_pause()
        stop = run.finish_epoch()
        on_epoch(run.history.losses[-1])
        if stop:
            return
