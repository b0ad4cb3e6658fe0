"""`mlp-parity matrix`."""

import argparse
import json
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from mlp_parity.cli.options import add_reports, sigterm_as_ctrl_c, write_report
from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.matrix.factors import DISTRIBUTIONS, assert_versions

_FOR_WRITING = (*DISTRIBUTIONS, "python", "port", "steps_only", "requirements", "golden", "source")
_FOR_RUNNING = ("environments", "json", "markdown", "posargs")


def add_parser(commands: Any) -> None:
    about = "run the gate on several versions of torch and scikit-learn"
    parser = commands.add_parser("matrix", help=about, description=about)
    add = parser.add_argument
    add("environments", nargs="*", metavar="ENV", help="a name, or a part such as torch2.9")
    add("--config", type=Path, default=Path("tox.ini"), metavar="FILE", help="default: tox.ini")
    add_reports(parser)
    add("--posargs", nargs=argparse.REMAINDER, help="the rest of the line is tox's {posargs}")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="print the environments as a JSON list")
    add("--assert-versions", metavar="ENV", help="fail unless these versions are installed")
    add("--write", action="store_true", help="write a tox.ini and a GitHub workflow")

    add = parser.add_argument_group("with --write").add_argument
    for name in ("torch", "sklearn"):
        add(f"--{name}", type=_versions, metavar="A,B", help="default: the installed version")
    for name in ("lightning", "numpy", "python"):
        add(f"--{name}", type=_versions, metavar="A,B", help="default: not varied")
    add("--port", action="append", metavar="MODULE:FUNCTION", help="judge it; may be repeated")
    add("--steps-only", action="store_true", help="as for check")
    add(
        "--requirements",
        action="append",
        type=Path,
        metavar="PATH",
        help="a requirements file, or your package's folder; may be repeated",
    )
    add("--golden", type=Path, metavar="DIR", help="default: ./golden")
    add("--source", metavar="URL", help="of mlp-parity; default: where this copy came from")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    for name in _FOR_RUNNING if args.write else _FOR_WRITING:
        if getattr(args, name):
            option = "ENV" if name == "environments" else f"--{name.replace('_', '-')}"
            raise HarnessError(f"{option} {'cannot go with' if args.write else 'needs'} --write.")
    if args.assert_versions is not None:
        print(assert_versions(args.assert_versions))
        return 0
    return _write(args) if args.write else _run(args)


def _run(args: argparse.Namespace) -> int:
    from mlp_parity.harness.matrix import report
    from mlp_parity.harness.matrix.runs import (
        EnvironmentRun,
        environments,
        exit_status,
        run_environments,
    )

    for path in (args.json, args.markdown):
        write_report(path, "")
    names = environments(args.config, args.environments)
    if args.list:
        print(json.dumps(names))
        return 0
    runs: list[EnvironmentRun] = []

    def announce(run: EnvironmentRun) -> None:
        runs.append(run)
        print(f"[{len(runs)}/{len(names)}] {run.name}: {run.conclusion[1]}", file=sys.stderr)

    with sigterm_as_ctrl_c():
        run_environments(args.config, names, args.posargs or (), announce)
    print(f"{report.table(runs)}\n\n{report.summary(runs)}")
    write_report(args.json, report.as_json(runs))
    write_report(args.markdown, report.as_markdown(runs))
    return exit_status(runs)


def _write(args: argparse.Namespace) -> int:
    from mlp_parity.harness.matrix.scaffold import MatrixPlan, repository_root, write_scaffold
    from mlp_parity.harness.matrix.source import source_to_install

    if args.steps_only and not args.port:
        raise HarnessError("--steps-only needs --port.")
    if not all(re.fullmatch(r"3\.\d+", version) for version in args.python or ()):
        raise HarnessError("--python takes versions such as 3.11,3.13.")
    versions = {name: getattr(args, name) or [] for name in DISTRIBUTIONS}
    for name in ("torch", "sklearn"):
        if not versions[name]:
            versions[name] = [".".join(metadata.version(DISTRIBUTIONS[name]).split(".")[:2])]
    repository = repository_root()
    plan = MatrixPlan(
        versions=versions,
        pythons=args.python or (),
        source=source_to_install(args.source, repository),
        requirements=args.requirements or (),
        golden=args.golden,
        ports=args.port or (),
        steps_only=args.steps_only,
        config=args.config,
    )
    tox_file, workflow = write_scaffold(plan, repository)
    print(f"Wrote {tox_file} and {workflow}, for:", *plan.environments, sep="\n  ")
    print(f"They install mlp-parity from {plan.source}")
    if ported := plan.selections[0]:
        print(f"Ports are judged on {', '.join(ported)}. Name any later suite in {tox_file} too.")
    if not plan.reaches_github:
        print(
            "GitHub cannot reach that. Set the repository's secret MLP_PARITY_SOURCE to a URL, "
            "such as git+https://HOST/mlp-parity.git@COMMIT."
        )
    print(f"Next: {plan.command}")
    return 0


def _versions(text: str) -> list[str]:
    versions = [version.strip() for version in text.split(",")]
    if not all(re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", version) for version in versions):
        raise argparse.ArgumentTypeError(f"expected versions such as 2.9,2.13, got {text!r}")
    return list(dict.fromkeys(versions))
