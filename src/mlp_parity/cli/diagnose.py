"""`mlp-parity diagnose`: name each of scikit-learn's rules that a port breaks."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from mlp_parity.cli.options import write_report
from mlp_parity.harness.errors import HarnessError


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "diagnose",
        help="name each rule of scikit-learn's MLP that a port breaks",
        description="Run a port, unchanged, on small probe problems, and name each rule of "
        "scikit-learn's MLP that it breaks, with the fix.",
        epilog="Exit status: 0 if the port matches scikit-learn on every probe, 1 if it does not, "
        "2 if it could not be compared.",
    )
    parser.add_argument(
        "port",
        metavar="module:function",
        help="train(X, y, params), which returns a trained model; or an estimator's class",
    )
    parser.add_argument("--classifier", action="store_true", help="a port of MLPClassifier")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the result as JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from mlp_parity.harness.diagnosis import diagnose, report
    from mlp_parity.harness.ports import load_port

    write_report(args.json, "")
    try:
        port = load_port(args.port)
        with tqdm(desc=port.name, unit=" probes", leave=False, disable=None) as bar:
            diagnosis = diagnose(port, bar.update, classifier=args.classifier)
    except HarnessError as error:
        write_report(args.json, report.failure_as_json(args.port, error))
        raise
    for traceback in diagnosis.errors:
        print(traceback, end="\n\n", file=sys.stderr)
    print(report.as_text(diagnosis))
    write_report(args.json, report.as_json(diagnosis))
    return diagnosis.exit_status
