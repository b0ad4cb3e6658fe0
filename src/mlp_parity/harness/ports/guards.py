"""Running a user's code so that it can neither talk over us nor end the process unnoticed."""

import contextlib
import importlib
import io
import logging
import signal
import threading
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path

from mlp_parity.harness.errors import HarnessError

_PACKAGE = str(Path(__file__).parent)


class PortError(HarnessError):
    """The user's code failed. The message holds its traceback, and `__cause__` its exception."""


@contextlib.contextmanager
def users_code(what: str) -> Iterator[None]:
    """Turn any way out of the user's code but a plain return into an error."""
    with _signals_not_swallowed(what):
        try:
            yield
        except SystemExit as error:
            raise PortError(f"{what} exited ({error!r}) before it finished") from error
        except Exception as error:
            report = traceback.TracebackException.from_exception(error)
            ours = (_PACKAGE, importlib.__file__, contextlib.__file__, "<frozen")
            report.stack[:] = [
                frame for frame in report.stack if not frame.filename.startswith(ours)
            ]
            raise PortError(f"{what} failed:\n\n{''.join(report.format()).rstrip()}") from error


@contextlib.contextmanager
def _signals_not_swallowed(what: str) -> Iterator[None]:
    """Deliver Ctrl-C and SIGTERM again afterwards: Lightning turns SIGTERM into exit status 0."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    before = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN)
    }
    try:
        for number in before:
            signal.signal(number, interrupt)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
            raise PortError(f"{what} was interrupted")


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Keep banners, progress bars, warnings and log lines out of our output."""
    level = logging.root.manager.disable
    sink = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="replace")
    with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
        logging.disable(logging.WARNING)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            logging.disable(level)
