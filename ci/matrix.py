"""Run tox environments one at a time, remove each, and print one Markdown table."""

import argparse
import configparser
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Each step of an environment, and the word by which its command is known.
STEPS = {
    "versions": "ci/assert_versions.py",
    "golden verify": "verify",
    "check": "check",
    "pytest": "pytest",
}
HOLDS = "parity holds"


def environments() -> list[str]:
    config = configparser.ConfigParser(interpolation=None)
    config.read(ROOT / "tox.ini")
    return config["tox"]["env_list"].split()


def run(environment: str, pytest_arguments: list[str]) -> dict[str, int]:
    """Return the exit status of each step that ran."""
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "tox.json")
        tox = [sys.executable, "-m", "tox", "run", "-e", environment, "--result-json", journal]
        # A bare "--" would replace tox's default arguments by none.
        passed_on = ["--", *pytest_arguments] if pytest_arguments else []
        try:
            subprocess.run([*tox, *passed_on], cwd=ROOT, check=False)
        finally:
            # Most torch wheels take 5 GB.
            shutil.rmtree(ROOT / ".tox" / environment, ignore_errors=True)
        ran = json.loads(journal.read_text()).get("testenvs", {}) if journal.exists() else {}
    entries = [e for part in ("setup", "test") for e in ran.get(environment, {}).get(part, [])]
    statuses = {}
    for entry in entries:
        if "command" in entry["run_id"]:
            words = [Path(entry["command"][0]).stem, *entry["command"][1:3]]
            statuses |= {step: entry["retcode"] for step, word in STEPS.items() if word in words}
    return statuses


def conclusion(statuses: dict[str, int]) -> str:
    if statuses.get("versions") != 0:
        return "not the versions named" if statuses else "could not be installed"
    verify, check = statuses.get("golden verify"), statuses.get("check")
    if not {verify, check} <= {0, 1}:
        return "could not be compared"
    changed = [who for who, status in (("scikit-learn", verify), ("we", check)) if status]
    if changed:
        return f"{' and '.join(changed)} changed"
    return HOLDS if statuses.get("pytest") == 0 else "tests fail"


def table(results: dict[str, dict[str, int]]) -> str:
    rows = [["environment", *STEPS, "conclusion"], ["---"] * (len(STEPS) + 2)]
    for environment, statuses in results.items():
        cells = [{0: "ok", None: "not run"}.get(statuses.get(step), "FAIL") for step in STEPS]
        rows.append([environment, *cells, conclusion(statuses)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(argv: list[str]) -> int:
    cut = argv.index("--") if "--" in argv else len(argv)
    parser = argparse.ArgumentParser(description=__doc__, epilog="Arguments after -- go to pytest.")
    parser.add_argument("environments", nargs="*", help="default: all; 'oldest' is the first")
    parser.add_argument("--list", action="store_true", help="print the matrix as JSON")
    args = parser.parse_args(argv[:cut])
    known = environments()
    if args.list:
        print(json.dumps([{"env": name, "python": f"3.{name[3:5]}"} for name in known]))
        return 0
    names = [known[0] if name == "oldest" else name for name in args.environments] or known
    if unknown := set(names) - set(known):
        parser.error(f"not in tox.ini: {', '.join(sorted(unknown))}")
    results = {name: run(name, argv[cut + 1 :]) for name in names}
    print(f"\n{table(results)}")
    return 0 if all(conclusion(statuses) == HOLDS for statuses in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
