"""Set up `.venv` if need be, then run a task in it. It needs nothing but Python.

python ci/dev.py gate [ARGS]      retrain every golden case and print the table
python ci/dev.py test [ARGS]      run the tests
python ci/dev.py types [ARGS]     run mypy
python ci/dev.py matrix [ENV...]  run the tox matrix and print its table
python ci/dev.py tox [ARGS]       run tox, as in `tox -e lint,types`
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "gate": ["-m", "mlp_parity.cli", "check"],
    "test": ["-m", "pytest", "--numprocesses", "auto", "--dist", "worksteal"],
    "types": ["-m", "mypy"],
    "matrix": ["-m", "mlp_parity.cli", "matrix"],
    "tox": ["-m", "tox"],
}


def set_up(task: str) -> None:
    wanted = b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "ci/constraints.txt")
    )
    everything = VENV / "installed-from"
    stamp, package = (
        (VENV / "gate-installed-from", ".") if task == "gate" else (everything, ".[dev]")
    )
    if any(each.exists() and each.read_bytes() == wanted for each in (stamp, everything)):
        return
    print(f"Installing into {VENV}; this takes a few minutes, once.", file=sys.stderr, flush=True)
    if not any(PYTHON.parent.glob("pip*")):
        # As `python -m venv` does. A copy of a Python that uv manages cannot find its library.
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    install = ["-m", "pip", "install", "--quiet", "-c", "ci/constraints.txt", "-e", package]
    # Python compiles the little that is ever imported, unless it is told to keep no bytecode.
    install += [] if sys.dont_write_bytecode else ["--no-compile"]
    subprocess.run([PYTHON, *install], cwd=ROOT, check=True)
    stamp.write_bytes(wanted)


if __name__ == "__main__":
    if sys.version_info[:2] < (3, 11):  # noqa: UP036 (any Python may start this script)
        sys.exit("mlp-parity needs Python 3.11 or newer.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    set_up(sys.argv[1])
    if sys.argv[1] == "test":
        # Idle OpenMP threads that spin would starve the other test processes.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    sys.exit(subprocess.call([PYTHON, *TASKS[sys.argv[1]], *sys.argv[2:]], cwd=ROOT))
