"""The parameters of an MLP, from a run in an MLflow store."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlp_parity.common.extras import require
from mlp_parity.harness.intake.limits import IntakeError
from mlp_parity.harness.intake.params import defaults
from mlp_parity.harness.intake.table import listed

_KEY = re.compile(r"(?:(.*)(?:__|[./]))?(.*)", re.DOTALL)
# Other steps of a Pipeline have these too, so they do not show which step is the MLP.
_COMMON = {"max_iter", "random_state", "shuffle", "tol", "verbose", "warm_start"}


@dataclass(frozen=True)
class RunParams:
    estimator: str
    params: dict[str, str]
    notes: list[str]


def run_params(run_id: str, estimator: str) -> RunParams:
    """`estimator` stands unless the run itself says that it trained a classifier."""
    logged, tags = _read_run(run_id)
    if "estimator" in logged and any(key.startswith("best_") for key in logged):
        raise IntakeError(
            f"MLflow run {run_id} is a search, which logs only the parameters that it varied. "
            "Name one of its child runs."
        )
    steps: dict[str, dict[str, str]] = {}
    for key in sorted(logged):
        match = _KEY.fullmatch(key)
        assert match
        steps.setdefault(match[1] or "", {})[match[2]] = key
    step = _mlp_step(run_id, steps)
    notes = []
    kind = logged.get(step, "") if step else tags.get("estimator_name", "")
    if kind.startswith("MLPClassifier") and estimator != "MLPClassifier":
        estimator = "MLPClassifier"
        notes.append("The MLflow run trained an MLPClassifier, so the case is one too.")
    known = defaults(estimator)
    used = {name: key for name, key in steps[step].items() if name in known}
    params = {name: logged[key] for name, key in used.items()}
    shown = ", ".join(f"{name}={value}" for name, value in params.items())
    notes.append(f"Took from MLflow run {run_id}{step and f', step {step!r}'}: {shown}.")
    if left_out := sorted(logged.keys() - used.values()):
        notes.append(f"Left out, as no parameters of {estimator}: {listed(left_out, 40)}.")
    if "steps" in logged:
        notes.append(
            "The run is a Pipeline, and its other steps are NOT applied to the table. "
            "mlp_parity.freeze applies them."
        )
    return RunParams(estimator, params, notes)


def _mlp_step(run_id: str, steps: Mapping[str, Mapping[str, str]]) -> str:
    telling = defaults("MLPRegressor").keys() - _COMMON
    found = [step for step, names in steps.items() if "hidden_layer_sizes" in names] or [
        step for step, names in steps.items() if telling & names.keys()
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
