"""`mlp-parity golden regen | diff | accept | verify | spread`."""

import argparse
from typing import TYPE_CHECKING, Any

from mlp_parity.cli.options import (
    add_reports,
    add_selection,
    announce_suite,
    golden_folder,
    progress,
    write_report,
)
from mlp_parity.harness.errors import CannotRunError, HarnessError

if TYPE_CHECKING:
    from mlp_parity.harness.goldens.cases import Case
    from mlp_parity.harness.goldens.store import Store


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("golden", help="record, review and verify goldens")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for run in (regen, diff, accept, verify, spread):
        action = actions.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        add_selection(action, builtin=run in (verify, spread))
        action.set_defaults(run=run)
        if run in (diff, verify):
            add_reports(action)
        if run is accept:
            action.add_argument(
                "--all", action="store_true", help="take drift within tolerance too"
            )
            action.add_argument("--prune", action="store_true", help="delete orphaned goldens")
        if run is spread:
            action.add_argument("--seeds", type=int, default=10, metavar="N", help="default: 10")


def regen(args: argparse.Namespace) -> int:
    """Record from the reference into a pending folder."""
    from mlp_parity.harness.judging import review
    from mlp_parity.harness.judging.gate import location_option

    store, cases = _selected(args)
    with progress() as on_progress:
        left_out = review.regenerate(store, cases, on_progress)
    for case_id, reason in left_out.items():
        print(f"Left out {case_id}: {reason}.")
    if len(left_out) == len(cases):
        raise HarnessError("Nothing was recorded.")
    print(f"Recorded {len(cases) - len(left_out)} case(s) into {store.pending.root}.")
    print(f"No golden has changed. Next: mlp-parity golden diff{location_option(store.root)}")
    return 0


def diff(args: argparse.Namespace) -> int:
    """Show how the pending recordings differ from the goldens."""
    from mlp_parity.harness.judging import review
    from mlp_parity.harness.judging.gate import location_option
    from mlp_parity.harness.reports.proposals import as_json, as_markdown, report

    _clear_reports(args)
    store, cases = _selected(args)
    if not (proposals := review.proposals(store, cases)):
        raise _nothing_pending()
    print(report(proposals))
    print(f"Next: mlp-parity golden accept{location_option(store.root)}")
    write_report(args.json, as_json(proposals))
    write_report(args.markdown, as_markdown(proposals))
    return 0


def accept(args: argparse.Namespace) -> int:
    """Make the pending recordings the goldens."""
    from mlp_parity.harness.goldens.suites import select_suites
    from mlp_parity.harness.judging import review

    store, cases = _selected(args)
    proposals = review.proposals(store, cases)
    if not proposals and not args.prune:
        raise _nothing_pending()
    changed = [each for each in proposals if review.accept(store, each, even_drift=args.all)]
    for proposal in changed:
        print(f"Accepted {proposal.case.id}.")
    if kept := len(proposals) - len(changed):
        print(f"Kept {kept} golden(s) that the reference still reproduces; --all rewrites them.")
    if args.prune:
        for path in store.orphans(select_suites(store.root, args.suites), not args.suites):
            path.unlink()
            print(f"Deleted the orphan {path}.")
    return 0


def verify(args: argparse.Namespace) -> int:
    """Check that the installed reference still produces the goldens."""
    from mlp_parity.harness.judging.gate import check
    from mlp_parity.harness.judging.subjects import ReferenceSubject
    from mlp_parity.harness.reports import machine, markdown, text

    _clear_reports(args)
    with progress() as show:
        outcome = check(
            golden_folder(args),
            args.suites,
            [ReferenceSubject()],
            on_progress=show,
            on_suite=announce_suite,
        )
    print(text.report(outcome))
    write_report(args.json, machine.report(outcome))
    write_report(args.markdown, markdown.report(outcome, "golden verify"))
    return outcome.exit_status


def spread(args: argparse.Namespace) -> int:
    """Print the tolerance that the reference's spread over seeds suggests."""
    from mlp_parity.harness.judging.spread import suggestion

    if args.seeds < 2:
        raise HarnessError("A spread needs at least 2 seeds.")
    for case in _selected(args)[1]:
        try:
            print(f"{case.id}: {suggestion(case, args.seeds)}")
        except CannotRunError as error:
            print(f"Left out {case.id}: {error}.")
    return 0


def _selected(args: argparse.Namespace) -> tuple["Store", list["Case"]]:
    from mlp_parity.harness.goldens.store import Store
    from mlp_parity.harness.goldens.suites import select_suites

    root = golden_folder(args)
    return Store(root), [case for suite in select_suites(root, args.suites) for case in suite.cases]


def _clear_reports(args: argparse.Namespace) -> None:
    for path in (args.json, args.markdown):
        write_report(path, "")


def _nothing_pending() -> HarnessError:
    return HarnessError("Nothing is pending. Run `mlp-parity golden regen` first.")
