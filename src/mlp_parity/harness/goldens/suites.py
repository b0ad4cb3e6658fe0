"""Reading suites: a folder with `suite.toml`, `data/` and `results/`."""

import ast
import glob
import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.goldens import FUNCTION_ESTIMATORS, MLP_ESTIMATORS, REALMLP_ESTIMATORS
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import FROZEN, Data, load_data
from mlp_parity.harness.goldens.tolerances import Tolerances

FORMAT_VERSION = 1
SUITE_FILE = "suite.toml"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}")
# The settings that are no tables, each with its default and what it has to be.
PLAIN_SETTINGS: dict[str, tuple[Any, str]] = {
    "model": ("", 'text, such as "make_pipeline(StandardScaler(), network)"'),
    "reference": ("", 'text, such as "my_model:train"'),
    "metric_only": (False, "true or false"),
    "outputs": ([], 'a list of names, such as ["dy", "dz"]'),
    "allow": ([], 'a list of cause ids, such as ["init"]'),
}
_SETTINGS = ("description", "estimator", "data", "params", "fit", "tolerances", *PLAIN_SETTINGS)


@dataclass(frozen=True)
class Suite:
    """`cases` are those selected; `case_names` and `data_names` cover the whole suite."""

    folder: Path
    description: str
    cases: list[Case]
    case_names: frozenset[str]
    data_names: frozenset[str]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def is_whole(self) -> bool:
        return len(self.cases) == len(self.case_names)


def builtin_folder() -> Path:
    """The suites in the wheel, or in an editable install those of the checkout."""
    package = Path(str(files("mlp_parity")))
    return package / "golden" if (package / "golden").is_dir() else package.parents[1] / "golden"


def checked_name(name: str, what: str) -> str:
    """Names become paths, so none may hold a separator or start with a dot."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise HarnessError(
            f"{name!r} cannot name a {what}: use up to 80 letters, digits, '-', '_' and '.', "
            "starting with a letter or a digit."
        )
    return name


def select_suites(root: Path, selection: Sequence[str] = ()) -> list[Suite]:
    """Load every suite under `root`, or those that `selection` names as SUITE or SUITE/CASE."""
    available = sorted(path.parent.name for path in root.glob(f"*/{SUITE_FILE}"))
    if not selection or not available:
        _refuse_misplaced_suites(root)
    if not available:
        raise HarnessError(
            f"There are no suites in {root}. Point --golden at their folder, make one with "
            "`mlp-parity init`, or check those that ship with the package with --builtin."
        )
    wanted: dict[str, list[str]] = {}
    for item in selection or available:
        suite, _, case = item.partition("/")
        wanted.setdefault(suite, []).append(case)
    try:
        refuse_unknown(wanted, available, "suite")
    except ValueError as error:
        raise HarnessError(str(error)) from None
    return [load_suite(root / name, cases if all(cases) else ()) for name, cases in wanted.items()]


def _refuse_misplaced_suites(root: Path) -> None:
    """A suite that is never run would be a check lost without a word."""
    # Unlike Path.glob, this follows links and passes over hidden folders.
    found = glob.glob(f"**/{SUITE_FILE}", root_dir=root, recursive=True)  # noqa: PTH207
    if misplaced := sorted(root / each for each in found if len(Path(each).parts) != 2):
        folder = misplaced[0].parent
        raise HarnessError(
            f"{misplaced[0]} would not be run: a suite is a folder directly inside {root}. "
            f"Move it there, or point --golden at {os.path.normpath(folder / '..')}."
        )


def load_suite(folder: Path, only: Sequence[str] = ()) -> Suite:
    path = folder / SUITE_FILE
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if (version := document.get("format_version")) != FORMAT_VERSION:
            raise ValueError(
                f"its format_version is {version}, and this mlp-parity reads {FORMAT_VERSION}."
            )
        refuse_unknown(document, ("format_version", "cases", *_SETTINGS), "key")
        tables = _table(document, "cases")
        if not tables:
            raise ValueError("it has no [cases.NAME] table.")
        refuse_unknown(only, tables, "case")
        loaded: dict[str, Data] = {}
        names = [name for name in tables if not only or name in only]
        cases = [_case(folder, document, name, loaded) for name in names]
        data_names = {_data_name(document, name) for name in tables}
    except (ValueError, OSError) as error:
        raise HarnessError(f"{path}: {error}") from None
    description = str(document.get("description", ""))
    return Suite(folder, description, cases, frozenset(tables), frozenset(data_names))


def _case(folder: Path, suite: dict[str, Any], name: str, loaded: dict[str, Data]) -> Case:
    """A case inherits each setting from its suite, and the tables key by key."""
    own = _table(suite["cases"], checked_name(name, "case"))
    try:
        refuse_unknown(own, _SETTINGS, "key")
        params, fit = (_table(suite, key) | _table(own, key) for key in ("params", "fit"))
        plain = {key: _plain(suite | own, key) for key in PLAIN_SETTINGS}
        estimator = _estimator(suite | own)
        data = _data_name(suite, name)
        if data not in loaded:
            loaded[data] = load_data(folder / "data" / f"{data}.npz")
        case = Case(folder.name, name, estimator, params, fit, loaded[data], Tolerances(), **plain)
        _refuse_contradictions(case)
        shared, stated = _table(suite, "tolerances"), _table(own, "tolerances")
        if "metric" in stated:
            # Or the suite's `rmse` would silently outrank the case's own word.
            shared = {key: value for key, value in shared.items() if key != "rmse"}
        return replace(case, tolerances=Tolerances.read(shared | stated, case.output_names))
    except ValueError as error:
        raise ValueError(f"in case {name!r}: {error}") from None


def _plain(settings: dict[str, Any], key: str) -> Any:
    default, what = PLAIN_SETTINGS[key]
    value = settings.get(key, default)
    items = value if isinstance(value, list) else []
    if type(value) is not type(default) or not all(isinstance(each, str) for each in items):
        raise ValueError(f"{key} must be {what}, got {value!r}.")
    if isinstance(value, list):
        return tuple(value)
    return value.strip() if isinstance(value, str) else value


def _estimator(settings: dict[str, Any]) -> str:
    is_function = bool(settings.get("reference"))
    known = FUNCTION_ESTIMATORS if is_function else MLP_ESTIMATORS + REALMLP_ESTIMATORS
    estimator = str(settings.get("estimator", "Regressor" if is_function else "MLPRegressor"))
    refuse_unknown([estimator], known, "estimator for a reference" if is_function else "estimator")
    return estimator


def _refuse_contradictions(case: Case) -> None:
    if case.model and case.estimator not in MLP_ESTIMATORS:
        raise ValueError("only scikit-learn's MLP can stand inside a model.")
    try:
        ast.parse(case.model)
    except SyntaxError as error:
        raise ValueError(f"model is not a Python expression: {error.msg}.") from None
    # The networks of a model may each have a seed of their own, which the recorder checks.
    if not (case.reference or case.model) and type(case.values.get("random_state")) is not int:
        raise ValueError("params need an integer random_state, or no two runs are alike.")
    if case.outputs and not len(case.outputs) == len(set(case.outputs)) == case.n_errors:
        raise ValueError(f"outputs must be {case.n_errors} distinct name(s), got {case.outputs}.")
    if FROZEN in case.data and not case.metric_only:
        raise ValueError("its data holds frozen predictions, so it needs metric_only = true.")


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := parent.get(key, {}), dict):
        raise ValueError(f"{key} must be a table, got {table!r}.")
    return table


def _data_name(suite: dict[str, Any], case: str) -> str:
    name = _table(suite["cases"], case).get("data", suite.get("data", case))
    return checked_name(name, "data set")
