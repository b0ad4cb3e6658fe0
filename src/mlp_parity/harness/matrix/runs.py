"""Running tox's environments, and reading from each who changed."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlp_parity.common.extras import require
from mlp_parity.harness.errors import HarnessError

VERSIONS, VERIFY, CHECK, TESTS, INSTALL = "versions", "golden verify", "check", "tests", "install"
_COMMANDS = {
    ("matrix", "--assert-versions"): VERSIONS,
    ("golden", "verify"): VERIFY,
    ("check",): CHECK,
}


@dataclass(frozen=True)
class ToxStep:
    name: str
    status: int
    output: str


@dataclass(frozen=True)
class EnvironmentRun:
    name: str
    steps: Sequence[ToxStep]
    tox_status: int

    def status_of(self, name: str) -> int | None:
        """Of several commands, such as one for each port, a failed comparison counts first."""
        statuses = [step.status for step in self.steps if step.name == name]
        return max(statuses, key=lambda status: (status == 1, status != 0), default=None)

    @property
    def conclusion(self) -> tuple[int, str]:
        """The exit status, and its words."""
        versions, verify, check = map(self.status_of, (VERSIONS, VERIFY, CHECK))
        if all(step.name == INSTALL for step in self.steps):
            return 2, "could not be installed"
        if versions != 0:
            return 2, "not the versions named" if versions else "its versions were not asserted"
        if changed := [who for who, s in (("the reference", verify), ("we", check)) if s == 1]:
            return 1, f"{' and '.join(changed)} changed"
        if (verify, check) != (0, 0):
            return 2, "could not be compared"
        if self.status_of(TESTS):
            return 1, "tests fail"
        return (2, "tox failed") if self.tox_status else (0, "parity holds")


def exit_status(runs: Sequence[EnvironmentRun]) -> int:
    statuses = {run.conclusion[0] for run in runs}
    return 1 if 1 in statuses else max(statuses, default=2)


def environments(config: Path, selection: Sequence[str]) -> list[str]:
    """A name selects every environment that has all of its factors."""
    if not config.is_file():
        raise HarnessError(f"There is no {config}. Write one with: mlp-parity matrix --write")
    listing = subprocess.run(
        [*_tox("list", config), "-d", "--no-desc", "-qq"], capture_output=True, text=True
    )
    known = listing.stdout.split()
    if listing.returncode or not known:
        raise HarnessError(
            f"tox lists no environment in {config}. {listing.stdout}{listing.stderr}"
        )
    chosen = []
    for name in selection:
        if not (matches := [each for each in known if {*name.split("-")} <= {*each.split("-")}]):
            raise HarnessError(f"{config} has no environment {name}. It has {', '.join(known)}.")
        chosen += matches
    return list(dict.fromkeys(chosen or known))


def run_environments(
    config: Path,
    names: Sequence[str],
    posargs: Sequence[str],
    on_end: Callable[[EnvironmentRun], None],
) -> None:
    """Build each afresh and remove it afterwards, since most builds of torch take 5 GB.

    Removing that much can take a minute, so the next environment starts meanwhile.
    """
    (home := config.absolute().parent / ".tox").mkdir(exist_ok=True)
    with ThreadPoolExecutor(1) as remover:
        for name in names:
            folder = tempfile.TemporaryDirectory(dir=home, ignore_cleanup_errors=True)
            try:
                on_end(_run(config, name, posargs, folder.name))
            finally:
                remover.submit(folder.cleanup)


def _run(config: Path, name: str, posargs: Sequence[str], folder: str) -> EnvironmentRun:
    journal = Path(folder, "journal.json")
    command = [*_tox("run", config), "-e", name, "--workdir", folder]
    # A bare "--" would replace the default arguments by none.
    command += ["--result-json", str(journal), *(["--", *posargs] if posargs else [])]
    tox_status = subprocess.run(command, stdout=sys.__stderr__).returncode
    logged = json.loads(journal.read_text("utf-8")) if journal.exists() else {}
    ran = logged.get("testenvs", {}).get(name, {})
    entries = [*ran.get("setup", []), *ran.get("test", [])]
    return EnvironmentRun(name, [*map(_step, entries)], tox_status)


def _step(entry: dict[str, Any]) -> ToxStep:
    program, *words = entry["command"]
    name = TESTS if entry["run_id"].startswith("command") else INSTALL
    if Path(program).stem == "mlp-parity":
        known = (step for start, step in _COMMANDS.items() if start == tuple(words[: len(start)]))
        name = next(known, name)
    return ToxStep(name, entry["retcode"], f"{entry['err']}\n{entry['output']}".strip())


def _tox(action: str, config: Path) -> list[str]:
    require("tox", "matrix")
    return [sys.executable, "-m", "tox", action, "--conf", str(config), "--colored", "no"]
