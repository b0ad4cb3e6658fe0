"""What several subcommands share."""

import argparse
import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mlp_parity.harness.errors import HarnessError

if TYPE_CHECKING:
    from mlp_parity.harness.judging.verdicts import Outcome


def add_selection(parser: argparse.ArgumentParser, builtin: bool) -> None:
    parser.add_argument("suites", nargs="*", metavar="SUITE[/CASE]", help="default: all suites")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--golden", type=Path, default=Path("golden"), metavar="DIR", help="default: ./golden"
    )
    parser.set_defaults(builtin=False)
    if builtin:
        where.add_argument(
            "--builtin", action="store_true", help="the suites that ship with mlp-parity"
        )


def add_reports(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", type=Path, metavar="FILE", help="also write the result as JSON")
    add("--markdown", type=Path, metavar="FILE", help="also write a summary for a pull request")


def golden_folder(args: argparse.Namespace) -> Path:
    from mlp_parity.harness.goldens.suites import builtin_folder

    return builtin_folder() if args.builtin else args.golden


def write_report(path: Path | None, text: str) -> None:
    """Call it with "" before a run too, so that a killed run leaves no earlier pass standing."""
    if path is None:
        return
    if path.is_file() and not _is_report(path.read_text(encoding="utf-8", errors="replace")):
        raise HarnessError(
            f"{path} exists and is not a report of mlp-parity, so it is left alone. "
            "Name another file, or remove that one."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _is_report(text: str) -> bool:
    """Or nothing that could be lost."""
    try:
        keys = set(json.loads(text).keys())
    except (ValueError, AttributeError):
        is_page = text.startswith("<!doctype html>") and " · mlp-parity</title>" in text
        return is_page or text.startswith("<!-- mlp-parity ") or not text.strip()
    verdict = keys & {"exit_status", "passed"}
    return bool(verdict) and (
        keys == verdict or ("format_version" in keys and bool(keys & {"summary", "port"}))
    )


def announce_suite(outcome: "Outcome") -> None:
    """A pipe gets no progress bar, and CI should not look hung."""
    from mlp_parity.harness.reports.text import counts

    if not sys.stderr.isatty():
        print(f"Finished {outcome.verdicts[0].suite}: {counts(outcome)}.", flush=True)


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """A job that is cancelled then cleans up after itself."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def progress() -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that draws a bar on a terminal, and nothing in a pipe."""
    from tqdm import tqdm

    with tqdm(unit="fit", leave=False, disable=not sys.stderr.isatty()) as bar:

        def show(done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.refresh()

        yield show
