"""The `mlp-parity` command. Each subcommand imports what it needs only when it runs."""

import argparse
import io
import signal
import sys
import traceback
from collections.abc import Sequence

from mlp_parity import __version__
from mlp_parity.cli import check, diagnose, golden, init, matrix
from mlp_parity.harness.errors import HarnessError


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name may be one that the console's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="mlp-parity",
        description="Prove that a PyTorch model is scikit-learn's MLP, or learn why it is not.",
        epilog="Exit status: 0 parity holds, 1 it does not, 2 it could not be compared.",
    )
    parser.add_argument("--version", action="version", version=f"mlp-parity {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (check, golden, init, diagnose, matrix):
        command.add_parser(commands)
    args = parser.parse_args(argv)
    try:
        return args.run(args)
    except (HarnessError, ModuleNotFoundError, OSError) as error:
        print(f"mlp-parity: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("mlp-parity: interrupted, so parity is not shown.", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception:
        # Python's own status for a crash, 1, would read as a comparison that failed.
        traceback.print_exc()
        return 2
