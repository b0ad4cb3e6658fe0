"""Reading suites: a folder with `suite.toml`, `data/` and `results/`."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.goldens import MLP_ESTIMATORS, REALMLP_ESTIMATORS, npz
from mlp_parity.harness.goldens.cases import Case, Tolerances

FORMAT_VERSION = 1
SUITE_FILE = "suite.toml"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}")
_SETTINGS = ("description", "estimator", "data", "params", "fit", "tolerances", "allow")
_DATA_ARRAYS = ("X_train", "y_train", "X_test", "y_test")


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
        loaded: dict[str, npz.Arrays] = {}
        names = [name for name in tables if not only or name in only]
        cases = [_case(folder, document, name, loaded) for name in names]
        data_names = {_data_name(document, name) for name in tables}
    except (ValueError, OSError) as error:
        raise HarnessError(f"{path}: {error}") from None
    description = str(document.get("description", ""))
    return Suite(folder, description, cases, frozenset(tables), frozenset(data_names))


def _case(folder: Path, suite: dict[str, Any], name: str, loaded: dict[str, npz.Arrays]) -> Case:
    """A case inherits each setting from its suite, and the tables key by key."""
    own = _table(suite["cases"], checked_name(name, "case"))
    try:
        refuse_unknown(own, _SETTINGS, "key")
        params, fit, tolerances = (
            _table(suite, key) | _table(own, key) for key in ("params", "fit", "tolerances")
        )
        estimator = str(own.get("estimator", suite.get("estimator", "MLPRegressor")))
        refuse_unknown([estimator], MLP_ESTIMATORS + REALMLP_ESTIMATORS, "estimator")
        data = _data_name(suite, name)
        if data not in loaded:
            loaded[data] = _load_data(folder / "data" / f"{data}.npz")
        allow = own.get("allow", suite.get("allow", []))
        if not (isinstance(allow, list) and all(isinstance(each, str) for each in allow)):
            raise ValueError(f'allow must be a list of cause ids, such as ["init"], got {allow!r}.')
        case = Case(
            folder.name,
            name,
            estimator,
            params,
            fit,
            loaded[data],
            _tolerances(tolerances),
            tuple(allow),
        )
        if type(case.values.get("random_state")) is not int:
            raise ValueError("params need an integer random_state, or no two runs are alike.")
    except ValueError as error:
        raise ValueError(f"in case {name!r}: {error}") from None
    return case


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := parent.get(key, {}), dict):
        raise ValueError(f"{key} must be a table, got {table!r}.")
    return table


def _data_name(suite: dict[str, Any], case: str) -> str:
    name = _table(suite["cases"], case).get("data", suite.get("data", case))
    return checked_name(name, "data set")


def _tolerances(table: dict[str, Any]) -> Tolerances:
    refuse_unknown(table, ("exact", "metric"), "tolerance")
    if "metric" not in table:
        raise ValueError("tolerances need a value for metric.")
    for name, value in table.items():
        if type(value) not in (int, float) or not 0 <= value < float("inf"):
            raise ValueError(f"the {name} tolerance must be a finite number ≥ 0, got {value!r}.")
    return Tolerances(**table)


def _load_data(path: Path) -> npz.Arrays:
    if not path.is_file():
        raise ValueError(f"its data file {path} is missing.")
    try:
        data = npz.from_bytes(path.read_bytes())
        refuse_unknown(data, (*_DATA_ARRAYS, "sample_weight"), "array")
        if missing := [name for name in _DATA_ARRAYS if name not in data]:
            raise ValueError(f"it lacks {', '.join(missing)}.")
    except ValueError as error:
        raise ValueError(f"its data file {path} is damaged: {error}") from None
    return data
