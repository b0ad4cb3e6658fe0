"""An MLP, with the steps around it, from a run in an MLflow store."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlp_parity.common.extras import require
from mlp_parity.common.params import parse_value
from mlp_parity.harness.families.mlp.expression import build
from mlp_parity.harness.intake.limits import IntakeError
from mlp_parity.harness.intake.models import taken_apart
from mlp_parity.harness.intake.params import defaults
from mlp_parity.harness.intake.table import listed

_KEY = re.compile(r"(?:(.*)[./])?(.*)", re.DOTALL)
# Other models have these too, so they do not show which is the MLP.
_COMMON = {"max_iter", "random_state", "shuffle", "tol", "verbose", "warm_start"}
# What a wrapper logs that shows it to be one.
_WRAPPERS = {
    "steps": "Pipeline",
    "regressor": "TransformedTargetRegressor",
    "estimator": "MultiOutputRegressor",
}
_USE_FREEZE = "Load the run's model, and pass it to mlp_parity.freeze."


@dataclass(frozen=True)
class RunParams:
    estimator: str
    params: dict[str, Any]
    notes: list[str]
    model: str = ""


def run_params(run_id: str, estimator: str) -> RunParams:
    """`estimator` stands unless the run itself says that it trained a classifier."""
    logged, tags = _read_run(run_id)
    if "estimator" in logged and any(key.startswith("best_") for key in logged):
        raise IntakeError(
            f"MLflow run {run_id} is a search, which logs only the parameters that it varied. "
            "Name one of its child runs."
        )
    if _is_wrapped(logged):
        return _whole_model(run_id, logged, tags.get("estimator_name"))
    steps: dict[str, dict[str, str]] = {}
    for key in sorted(logged):
        match = _KEY.fullmatch(key)
        assert match
        steps.setdefault(match[1] or "", {})[match[2]] = key
    step = _mlp_step(run_id, steps)
    notes = []
    if tags.get("estimator_name") == "MLPClassifier" and estimator != "MLPClassifier":
        estimator = "MLPClassifier"
        notes.append("The MLflow run trained an MLPClassifier, so the case is one too.")
    known = defaults(estimator)
    used = {name: key for name, key in steps[step].items() if name in known}
    params = {name: logged[key] for name, key in used.items()}
    shown = ", ".join(f"{name}={value}" for name, value in params.items())
    notes.append(f"Took from MLflow run {run_id}{step and f', step {step!r}'}: {shown}.")
    if left_out := sorted(logged.keys() - used.values()):
        notes.append(f"Left out, as no parameters of {estimator}: {listed(left_out, 40)}.")
    return RunParams(estimator, params, notes)


def _telling() -> set[str]:
    return defaults("MLPRegressor").keys() - _COMMON


def _is_wrapped(logged: Mapping[str, str]) -> bool:
    """A parameter that the user named `steps` or `estimator` holds no more than a word."""
    nested = {key.rpartition("__")[2] for key in logged if "__" in key}
    return bool(nested & _telling()) or any("(" in logged.get(key, "") for key in _WRAPPERS)


def _whole_model(run_id: str, logged: Mapping[str, str], tagged: str | None) -> RunParams:
    """Build the run's model from what scikit-learn printed of it, or refuse."""
    key = next((key for key in _WRAPPERS if key in logged), None)
    try:
        # Many wrappers have an `estimator`, so that one needs the tag.
        if key is None or tagged not in (_WRAPPERS[key], *([] if key == "estimator" else [None])):
            raise ValueError("it does not say which steps lie around the MLP")
        if "..." in logged[key]:
            raise ValueError("the log shortens its steps")
        model = build(f"{_WRAPPERS[key]}({key}={logged[key]})", {})
        # A search's child run prints the steps as they were before it set its own values.
        for name in sorted(logged, key=lambda name: name.count("__")):
            known = model.get_params()
            if name in known and str(known[name]) != logged[name]:
                model.set_params(**{name: _value(logged[name])})
        if any(hasattr(part, "refit") for part in model.get_params().values()):
            raise ValueError("it holds a search, and logs the parameters from before it")
        parts = taken_apart(model)
    except ValueError as error:
        reason = str(error).partition(". ")[0].rstrip(".")
        raise IntakeError(
            f"Cannot build the model of MLflow run {run_id} from its log: {reason}. {_USE_FREEZE}"
        ) from None
    shown = ", ".join(f"{name}={value}" for name, value in parts.params.items())
    note = f"Took the whole model from MLflow run {run_id}, with {shown or 'the defaults'}."
    return RunParams(parts.estimator, parts.params, [note], parts.model)


def _value(logged: str) -> Any:
    """MLflow logs text without its quotes."""
    if logged not in ("nan", "inf") and re.fullmatch(r"[A-Za-z][\w-]*", logged):
        return parse_value(logged)
    return build(re.sub(r"<ufunc '(\w+)'>", r"np.\1", logged), {})


def _mlp_step(run_id: str, steps: Mapping[str, Mapping[str, str]]) -> str:
    found = [step for step, names in steps.items() if "hidden_layer_sizes" in names] or [
        step for step, names in steps.items() if _telling() & names.keys()
    ]
    if len(found) > 1:
        raise IntakeError(
            f"MLflow run {run_id} has parameters for several models ({listed(found)}). "
            "Give those that you mean with --params."
        )
    if not found:
        keys = [key for names in steps.values() for key in names.values()]
        raise IntakeError(
            f"MLflow run {run_id} logged no parameter of an MLP. It has: {listed(keys) or 'none'}."
        )
    return found[0]


def _read_run(run_id: str) -> tuple[dict[str, str], dict[str, str]]:
    # MLflow opens an existing `mlruns` folder only on request, and reading one is the request.
    os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = require("mlflow", "mlflow")
    uri = mlflow.get_tracking_uri()
    if uri.startswith("sqlite"):
        require("sqlalchemy", "mlflow")
        require("alembic", "mlflow")
    # Asked for a local store that is not there, MLflow would create an empty one.
    if (path := _local_path(uri)) and not path.exists():
        raise IntakeError(f"There is no MLflow store at {path}. Set MLFLOW_TRACKING_URI to yours.")
    try:
        data = mlflow.MlflowClient(uri).get_run(run_id).data
    except ImportError as error:
        raise IntakeError(
            f"MLflow {mlflow.__version__} cannot open this store ({error}). Install the database's "
            "driver, or upgrade MLflow: old releases need SQLAlchemy below 2.1."
        ) from None
    except mlflow.MlflowException as error:
        raise IntakeError(
            f"Cannot read MLflow run {run_id!r}: {str(error).rstrip('.')}. "
            "MLFLOW_TRACKING_URI chooses the store."
        ) from None
    return data.params, data.tags


def _local_path(uri: str) -> Path | None:
    parts = urlparse(uri)
    if parts.scheme == "sqlite":
        return Path(url2pathname(parts.path[1:]))
    if parts.scheme == "file":
        return Path(url2pathname(parts.path))
    return Path(uri) if not parts.scheme and uri != "databricks" else None
