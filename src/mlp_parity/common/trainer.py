"""Running a Lightning `Trainer` that leaves the process as it found it."""

import copy
import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies.launchers import _SubprocessScriptLauncher
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch import distributed

from mlp_parity.common.callbacks import checked_callbacks, started_afresh

_BANNER_LOGGERS = (
    "lightning.pytorch.utilities.rank_zero",
    "lightning.fabric.utilities.rank_zero",
    "lightning_utilities.core.rank_zero",
    "lightning.fabric.utilities.distributed",
    "lightning.pytorch.accelerators.cuda",
)
# A Trainer changes these objects as it runs, and they serve only one.
_USED_UP = ("accelerator", "strategy", "plugins")
# How the processes that run copies of one script find each other.
_RENDEZVOUS = {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK", "LOCAL_RANK"}
# The warning filters and the environment belong to the whole process.
_ONE_TRAINER_AT_A_TIME = threading.RLock()


def lighten_idle_profiler(trainer: Any) -> None:
    """The default one measures nothing, yet starts a generator around each of a step's hooks."""
    if type(trainer.profiler) is PassThroughProfiler:
        trainer.profiler.profile = nullcontext  # type: ignore[method-assign, assignment]


def fit_quietly(
    module: lightning.LightningModule,
    train_loader: Any,
    validation_loader: Any = None,
    *,
    device: torch.device,
    **trainer_arguments: Any,
) -> lightning.Trainer:
    """Fit without banners or files, unless `trainer_arguments` ask for them.

    Lightning turns Ctrl-C into exit status 1 and SIGTERM into status 0. Here the first stays a
    `KeyboardInterrupt`, and the second exits with the usual 143.
    """
    callbacks = checked_callbacks(trainer_arguments.pop("callbacks", None))
    used_up = {name: value for name, value in trainer_arguments.items() if name in _USED_UP}
    defaults: dict[str, Any] = {
        "callbacks": list(callbacks),
        "accelerator": device.type,
        "devices": 1 if device.index is None or device.type == "cpu" else [device.index],
        "logger": False,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": any(isinstance(each, ModelSummary) for each in callbacks),
    }
    with (
        _ONE_TRAINER_AT_A_TIME,
        _no_banners(),
        _process_restored() as environment,
        started_afresh(callbacks),
    ):
        trainer = lightning.Trainer(**defaults | trainer_arguments | copy.deepcopy(used_up))
        lighten_idle_profiler(trainer)
        try:
            with _own_process_group(trainer, environment):
                trainer.fit(module, train_loader, validation_loader)
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise stop.__context__ from None
            if not trainer.received_sigterm:
                raise
        if trainer.received_sigterm:
            raise SystemExit(128 + signal.SIGTERM)
    return trainer


@contextmanager
def _own_process_group(trainer: lightning.Trainer, environment: dict[str, str]) -> Iterator[None]:
    """End the process group that Lightning starts for this fit.

    Under `strategy="ddp"` the other processes are copies of the script, which run on to its next
    fit. `environment` is told where to meet them, or that fit would start more copies.
    """
    launcher = trainer.strategy.launcher
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    if not isinstance(launcher, _SubprocessScriptLauncher):
        if launcher and "LOCAL_RANK" in os.environ:
            os.environ.pop("MASTER_PORT", None)  # each copy spawns workers of its own
        yield
    elif distributed.is_initialized() or not isinstance(cluster, LightningEnvironment):
        yield  # the group is the user's, or their cluster's
    else:
        wanted = trainer.num_devices * trainer.num_nodes
        running = int(os.environ.get("WORLD_SIZE", wanted))
        if cluster.creates_processes_externally and running != wanted:
            raise ValueError(
                f"strategy='ddp' is already running {running} copies of this script, so a fit "
                f"cannot have {wanted}. Use strategy='ddp_spawn'."
            )
        try:
            yield
            # On the old port, a quick process could reach this group's store before it closes.
            del os.environ["MASTER_PORT"]
            os.environ["MASTER_PORT"] = trainer.strategy.broadcast(str(type(cluster)().main_port))
            trainer.strategy.barrier()
        finally:
            if distributed.is_initialized():
                distributed.destroy_process_group()
                if wanted > 1:
                    environment |= {name: os.environ[name] for name in _RENDEZVOUS & {*os.environ}}
                    environment["WORLD_SIZE"] = str(wanted)


@contextmanager
def _no_banners() -> Iterator[None]:
    def is_a_problem(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    loggers = [logging.getLogger(name) for name in _BANNER_LOGGERS]
    for logger in loggers:
        logger.addFilter(is_a_problem)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", message=".*LeafSpec.*")
            warnings.filterwarnings("ignore", message="[GT]PU available but not used")
            yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_a_problem)


@contextmanager
def _process_restored() -> Iterator[dict[str, str]]:
    """Yield the environment that will be restored."""
    environment = dict(os.environ)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    rank, threads = rank_zero_only.rank, torch.get_num_threads()  # type: ignore[attr-defined]
    benchmark = torch.backends.cudnn.benchmark
    deterministic = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        yield environment
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        rank_zero_only.rank = rank  # type: ignore[attr-defined]
        torch.backends.cudnn.benchmark = benchmark
        # Neither setter is free of other effects.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        if (deterministic, warn_only) != (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        ):
            torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
