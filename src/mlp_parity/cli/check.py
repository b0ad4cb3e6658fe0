"""`mlp-parity check`."""

import argparse
from pathlib import Path
from typing import Any

from mlp_parity.cli.options import (
    add_reports,
    add_selection,
    announce_suite,
    golden_folder,
    progress,
    write_report,
)
from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.families import ENGINES


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("check", help="retrain each case and compare it with its golden")
    add_selection(parser, builtin=True)
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument(
        "--engine",
        action="append",
        choices=("auto", *ENGINES),
        help="may be repeated; default: every engine",
    )
    subject.add_argument("--port", metavar="MODULE:FUNCTION", help="judge your own port")
    tiers = parser.add_mutually_exclusive_group()
    tiers.add_argument(
        "--steps-only",
        action="store_true",
        help="prove the same algorithm, for a port with its own random stream or precision",
    )
    tiers.add_argument(
        "--metric-only", action="store_true", help="judge by held-out error alone; proves little"
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="ID,ID",
        help="accept these departures of the port, by their cause ids",
    )
    add_reports(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a one-page report")
    workers = parser.add_mutually_exclusive_group()
    workers.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="processes; -1 for all. Default: all for a long check of our engines",
    )
    workers.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from mlp_parity.harness.judging.gate import check
    from mlp_parity.harness.judging.parallel import Workers
    from mlp_parity.harness.judging.subjects import (
        EngineSubject,
        PortSubject,
        Subject,
        known_causes,
    )
    from mlp_parity.harness.judging.verdicts import Terms
    from mlp_parity.harness.ports import load_port
    from mlp_parity.harness.reports import machine, markdown, text

    if args.jobs == 0:
        raise HarnessError("--jobs must be a number of processes, or -1 for one a core.")
    for path in (args.json, args.markdown, args.html):
        write_report(path, "")

    subjects: list[Subject] = [EngineSubject(name) for name in dict.fromkeys(args.engine or ())]
    terms = Terms.asked(args.port is not None, args.steps_only, args.metric_only, args.allow)
    if args.port is not None:
        known_causes(terms.allow)
        load_port(args.port)
        subjects = [PortSubject(args.port)]
    with progress() as on_progress:
        outcome = check(
            golden_folder(args),
            args.suites,
            subjects,
            terms=terms,
            workers=Workers(args.jobs or (1 if args.port else None), args.scheduler),
            on_progress=on_progress,
            on_suite=announce_suite,
        )
    print(text.report(outcome))
    if args.json:
        write_report(args.json, machine.report(outcome))
    write_report(args.markdown, markdown.report(outcome))
    if args.html:
        from mlp_parity.harness.reports import html

        write_report(args.html, html.report(outcome))
    return outcome.exit_status
