"""The tox file and the GitHub workflow of a user's repository."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.goldens import MLP_ESTIMATORS
from mlp_parity.harness.matrix.factors import DISTRIBUTIONS

TOX_FILE = Path("tox.ini")
_OTHER_TOX_FILES = {"tox.toml": "", "pyproject.toml": "[tool.tox", "setup.cfg": "[tox:tox]"}

_TOX = """\
# `{run}` runs each environment, and says whether the reference changed or we did.
[tox]
min_version = 4.21
env_list =
    {environments}
skip_missing_interpreters = false

[testenv]
description = the goldens, on the versions in the name
skip_install = true
# mlp-parity comes from a URL or a path. Its name on an index could be a stranger's package.
deps =
    {deps}
# Most of torch is never imported, so compiling all of it is time lost.
install_command = python -I -m pip install --no-compile {{opts}} {{packages}}
commands_pre = mlp-parity matrix --assert-versions {{env_name}}
# Every command runs, so that the table can tell the two kinds of change apart.
ignore_errors = true
commands =
    {commands}
"""

_WORKFLOW = """\
name: Parity

on:
  push:
    branches: [main, master]
  pull_request:

permissions:
  contents: read

jobs:
  matrix:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: {folder}
    env:
      # A secret of this name overrides where mlp-parity comes from.
      MLP_PARITY_SOURCE: ${{{{ secrets.MLP_PARITY_SOURCE{fallback} }}}}
      # A build of torch takes gigabytes, and a cache would keep every one.
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: |
            {pythons}
      - name: Install tox and mlp-parity
        run: |
          pip install tox
          pip install --no-deps "${{MLP_PARITY_SOURCE:?Set this secret to the URL of mlp-parity}}"
      - name: Run the matrix
        run: |
          {run} --markdown "$GITHUB_STEP_SUMMARY"
"""


@dataclass(frozen=True)
class MatrixPlan:
    """`versions` maps a key of `DISTRIBUTIONS` to its versions; every combination is run."""

    versions: Mapping[str, Sequence[str]]
    pythons: Sequence[str]
    source: str
    requirements: Sequence[Path]
    golden: Path | None
    ports: Sequence[str]
    steps_only: bool
    config: Path

    @property
    def environments(self) -> list[str]:
        axes = {"py": [each.replace(".", "") for each in self.pythons], **self.versions}
        factors = ([name + version for version in each] for name, each in axes.items() if each)
        return ["-".join(combination) for combination in product(*factors)]

    @property
    def reaches_github(self) -> bool:
        return not re.match(r"(\w+\+)?file:", self.source)

    @property
    def command(self) -> str:
        config = [] if self.config == TOX_FILE else ["--config", _path(self.config)]
        return shlex.join(["mlp-parity", "matrix", *config])

    @property
    def selections(self) -> tuple[list[str], list[str]]:
        """The ports' suites and the rest, if scikit-learn's stand beside ones of another kind."""
        from mlp_parity.harness.goldens.suites import select_suites

        root = self.golden or Path("golden")
        ported: list[str] = []
        others: list[str] = []
        for suite in select_suites(root) if self.ports and root.is_dir() else ():
            is_mixed = len({case.estimator in MLP_ESTIMATORS for case in suite.cases}) > 1
            for case in suite.cases if is_mixed else suite.cases[:1]:
                side = ported if case.estimator in MLP_ESTIMATORS else others
                side.append(case.id if is_mixed else suite.name)
        return (ported, others) if ported and others else ([], [])

    def tox_file(self) -> str:
        source = self.source.replace("#", r"\#")
        deps = [f"{{env:MLP_PARITY_SOURCE:{source}}}", *map(self._dependency, self.requirements)]
        for name, versions in self.versions.items():
            deps += [f"{name}{each}: {DISTRIBUTIONS[name]}=={each}.*" for each in versions]
        where = ["--golden", _path(self.golden)] if self.golden else []
        steps = ["--steps-only"] if self.steps_only else []
        ported, others = self.selections
        checks = [["check", *ported, "--port", _plain(port), *steps] for port in self.ports]
        checks += [["check", *others]] if others or not checks else []
        commands = [["mlp-parity", *words, *where] for words in (["golden", "verify"], *checks)]
        return _TOX.format(
            run=self.command,
            environments="\n    ".join(self.environments),
            deps="\n    ".join(deps),
            commands="\n    ".join(map(shlex.join, commands)),
        )

    def workflow(self, repository: Path) -> str:
        return _WORKFLOW.format(
            folder=json.dumps(_plain(Path.cwd().relative_to(repository).as_posix())),
            fallback=f" || '{self.source}'" if self.reaches_github else "",
            pythons="\n            ".join(self.pythons or ["{}.{}".format(*sys.version_info)]),
            run=self.command,
        )

    def _dependency(self, path: Path) -> str:
        """A requirements file, or the user's own package."""
        if not path.exists():
            raise HarnessError(f"There is no {path}.")
        if path.is_dir() or path.name == "pyproject.toml":
            return shlex.quote(f"./{_path(path if path.is_dir() else path.parent)}")
        text = path.read_text("utf-8", errors="replace")
        for name, versions in self.versions.items():
            pin = re.search(rf"(?mi)^{DISTRIBUTIONS[name]}\s*==\s*([\d.]*\d)", text)
            if pin and not all(f"{pin[1]}.".startswith(f"{each}.") for each in versions):
                raise HarnessError(
                    f"{path} pins {pin[0]}, so the matrix could install no other version. Give "
                    "--requirements a file without that line."
                )
        return f"-r {_path(path)}"


def repository_root() -> Path:
    here = Path.cwd()
    return next((each for each in (here, *here.parents) if (each / ".git").exists()), here)


def write_scaffold(plan: MatrixPlan, repository: Path) -> list[Path]:
    """Write both files or neither."""
    if plan.config.parent != Path() or plan.config.suffix != ".ini":
        raise HarnessError("--config must name an .ini file in this folder, such as parity.ini.")
    workflow = Path(os.path.relpath(repository / ".github" / "workflows" / "mlp-parity.yml"))
    files = {plan.config: plan.tox_file(), workflow: plan.workflow(repository)}
    for path in filter(os.path.lexists, files):
        advice = "Move it away first" if path == workflow else "Add --config parity.ini"
        raise HarnessError(f"{path} already exists, and is never overwritten. {advice}.")
    for name, section in _OTHER_TOX_FILES.items() if plan.config == TOX_FILE else ():
        if Path(name).is_file() and section in Path(name).read_text("utf-8", errors="replace"):
            raise HarnessError(
                f"A tox.ini would hide the tox settings in {name}. Add --config parity.ini."
            )
    workflow.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    return list(files)


def _path(path: Path) -> str:
    """Relative, so that it holds in every clone."""
    return _plain(Path(os.path.relpath(path)).as_posix())


def _plain(text: str) -> str:
    if not re.fullmatch(r"(?!-)([\w ./@+,-]|:(?=\w))+", text):
        raise HarnessError(
            f"tox or the workflow would not take {text!r} as it is. Use a name made of letters, "
            "digits, spaces and . / @ + , _ -"
        )
    return text
