"""Running a Lightning `Trainer` that leaves the process as it found it."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.utilities.warnings import PossibleUserWarning

_BANNER_LOGGERS = (
    "lightning.pytorch.utilities.rank_zero",
    "lightning.fabric.utilities.rank_zero",
    "lightning_utilities.core.rank_zero",
    "lightning.fabric.utilities.distributed",
    "lightning.pytorch.accelerators.cuda",
)
# The warning filters and the environment belong to the whole process.
_ONE_TRAINER_AT_A_TIME = threading.RLock()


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
    callbacks = trainer_arguments.get("callbacks") or []
    defaults: dict[str, Any] = {
        "accelerator": device.type,
        "devices": 1 if device.index is None or device.type == "cpu" else [device.index],
        "logger": False,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": any(isinstance(each, ModelSummary) for each in callbacks),
    }
    with _ONE_TRAINER_AT_A_TIME, _no_banners(), _process_restored():
        trainer = lightning.Trainer(**defaults | trainer_arguments)
        try:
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
def _process_restored() -> Iterator[None]:
    environment = dict(os.environ)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
