"""Training all the members of a job, through joblib."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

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
from mlp_parity.realmlp.training.run import MemberRun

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


@dataclass
class _Crew:
    """What the members share. joblib cannot stop a thread, so each watches `dismissed`."""

    start_run: Callable[[RealMLPJob, int], MemberRun]
    progress_bar: bool
    dismissed: bool = False

    def check(self) -> None:
        if self.dismissed:
            raise InterruptedError("The fit was interrupted, or another member failed.")


def train_members(
    job: RealMLPJob,
    start_run: Callable[[RealMLPJob, int], MemberRun],
    n_jobs: int | None,
    progress_bar: bool,
) -> list[tuple[ScaledNetwork, MemberHistory]]:
    crew = _Crew(start_run, progress_bar)
    if job.n_members == 1:
        return [_train_member(job, 0, crew)]
    if n_jobs is None and effective_n_jobs(None) == 1:
        in_turn = job.callbacks or job.device.type != "cpu"
        most = 1 if in_turn else job.n_members if is_compiled(job) else _MOST_AUTOGRAD_THREADS
        n_jobs = min(job.n_members, most, thread_share())
    try:
        tasks = (delayed(_train_member)(job, member, crew) for member in range(job.n_members))
        return Parallel(n_jobs, prefer="threads", batch_size=1)(tasks)
    finally:
        crew.dismissed = True


def _train_member(job: RealMLPJob, member: int, crew: _Crew) -> tuple[ScaledNetwork, MemberHistory]:
    # Each member counts as a fit under way, so the last to train get the cores of the others.
    with torch.inference_mode(False), one_blas_thread():
        with torch_threads():
            run = crew.start_run(job, member)
        with run.threads(), epoch_bar(job.recipe.epochs, crew.progress_bar) as on_epoch:
            if job.callbacks:
                from mlp_parity.realmlp.training.lightning import train_with_callbacks

                assert isinstance(run, AutogradRun)
                own = job.callbacks if job.n_members == 1 else copy.deepcopy(job.callbacks)
                train_with_callbacks(run, own, crew.check, on_epoch)
            else:
                _train_plainly(run, crew.check, on_epoch)
            return run.finish(), run.history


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
