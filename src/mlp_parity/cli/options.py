"""What several subcommands share."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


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
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


@contextmanager
def progress() -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that draws a bar on a terminal, and nothing in a pipe."""
    from tqdm import tqdm

    with tqdm(unit="fit", leave=False, disable=not sys.stderr.isatty()) as bar:

        def show(done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.refresh()

        yield show
