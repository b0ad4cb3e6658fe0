"""`mlp-parity init`."""

import argparse
import csv
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlp_parity.cli.options import progress, sigterm_as_ctrl_c
from mlp_parity.harness.errors import HarnessError

_SEED = 0
_RMSE = """\'{"rmse": 0.02, "unit": "mm"}\'"""


def add_parser(commands: Any) -> None:
    about = "add a case and its golden from your own table"
    parser = commands.add_parser("init", help=about, description=about)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a CSV, Excel or Parquet file")
    add("--target", type=_names, required=True, metavar="A,B", help="the columns to predict")
    add("--name", required=True, metavar="SUITE", help="the suite to make, or to add to")
    add("--params", type=_json_object, default={}, metavar="JSON", help="the model's parameters")
    add("--mlflow-run", metavar="ID", help="take the parameters from this run; --params overrides")
    add("--model", default="", help="such as 'make_pipeline(StandardScaler(), network)'")
    add("--reference", default="", metavar="MODULE:FUNCTION", help="record from your own function")
    add("--classifier", action="store_true", help="the targets are classes")
    add("--tolerances", type=_json_object, default={}, metavar="JSON", help=f"such as {_RMSE}")
    add("--case", metavar="CASE", help="default: the names of the targets")
    add("--features", type=_names, metavar="A,B", help="default: every other column")
    add("--test", type=Path, metavar="DATA", help="held-out rows; default: a fifth of DATA")
    add("--golden", type=Path, default=Path("golden"), metavar="DIR", help="default: ./golden")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',', if the CSV is ambiguous")
    add("--encoding", default="utf-8", help="of a CSV; default: utf-8")
    add("--header", action=argparse.BooleanOptionalAction, help="without one, columns count from 0")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from mlp_parity.harness.intake.dataset import dataset
    from mlp_parity.harness.intake.files import read_table
    from mlp_parity.harness.intake.table import listed

    # Before scikit-learn loads, so that a file is refused at once.
    table, test = (
        path and read_table(path, args.target, args.decimal, args.encoding, args.header)
        for path in (args.data, args.test)
    )
    from mlp_parity.harness.intake.adding import add_case
    from mlp_parity.harness.intake.arrays import output_names, with_columns
    from mlp_parity.harness.intake.draft import Draft
    from mlp_parity.harness.intake.models import picks_columns
    from mlp_parity.harness.intake.place import Place

    place = Place(args.golden, args.name, args.case or _case_name(args.target))
    place.refuse_unless_free()
    estimator, params, model, notes = _function(args) if args.reference else _model(args)
    data = dataset(table, test, args.target, args.features, estimator.endswith("Classifier"))
    description = f"Predicts {listed(data.targets, 200)} from {listed(data.features, 200)}."
    if args.mlflow_run:
        description += f" The parameters are from MLflow run {args.mlflow_run}."
    draft = Draft(
        estimator,
        params,
        with_columns(data.arrays, data.features) if picks_columns(model) else data.arrays,
        description,
        model=model,
        reference=args.reference,
        outputs=output_names(data.targets, estimator),
        tolerances=args.tolerances,
    )
    with sigterm_as_ctrl_c(), progress() as on_progress:
        added = add_case(place, draft, on_progress)
    notes += [*data.notes, *added.notes]
    print(replace(added, features=data.features, targets=data.targets, notes=notes))
    return 0


def _function(args: argparse.Namespace) -> tuple[str, dict[str, Any], str, list[str]]:
    from mlp_parity.harness.intake.params import for_function

    if args.model or args.mlflow_run is not None:
        raise HarnessError("--model and --mlflow-run go with scikit-learn's MLP, not --reference.")
    return "Classifier" if args.classifier else "Regressor", for_function(args.params), "", []


def _model(args: argparse.Namespace) -> tuple[str, dict[str, Any], str, list[str]]:
    from mlp_parity.harness.intake.params import checked
    from mlp_parity.harness.intake.tracking import run_params

    estimator = "MLPClassifier" if args.classifier else "MLPRegressor"
    params, model, notes = args.params, args.model, []
    if args.mlflow_run is not None:
        logged = run_params(args.mlflow_run, estimator)
        estimator, params, notes = logged.estimator, logged.params | params, logged.notes
        model = model or logged.model
        if overridden := sorted(logged.params.keys() & args.params.keys()):
            notes.append(f"--params overrides {', '.join(overridden)}.")
    params = checked(params, estimator)
    if params.get("random_state") is None:
        params["random_state"] = _SEED
        notes.append(f"The parameters have no seed, so the case uses random_state={_SEED}.")
    return estimator, params, model, notes


def _case_name(targets: list[str]) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9_]+", " ".join(targets))).lstrip("_-")[:80] or "case"


def _names(text: str) -> list[str]:
    """As in a CSV header, quotes let a name hold a comma."""
    names = [name.strip() for row in csv.reader([text], skipinitialspace=True) for name in row]
    if not names or not all(names):
        raise argparse.ArgumentTypeError(f"expected column names such as dy,dz, got {text!r}")
    return names


def _json_object(text: str) -> dict[str, Any]:
    example = """'{"hidden_layer_sizes": [32, 32], "early_stopping": true}'"""
    try:
        params = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not JSON ({error}). Write it like {example}") from None
    if not isinstance(params, dict):
        raise argparse.ArgumentTypeError(f"expected a JSON object, like {example}")
    return params
