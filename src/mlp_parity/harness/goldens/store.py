"""Goldens on disk: `results/CASE.json`, and the arrays in the `.npz` that it names.

The `.npz` carries its checksum in its name and is written first, so replacing the JSON is the one
step that changes a golden. An interruption leaves the old golden or the new, and never a mixture.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlp_parity.common.files import write_atomically
from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.suites import SUITE_FILE, Suite
from mlp_parity.harness.goldens.traces import (
    N_ITER,
    PREDICTIONS,
    Recording,
    folded,
    held_out_error,
    is_folded,
)

# Format 2 has folded arrays. A golden without any stays in format 1, which every release reads.
FORMAT_VERSION = 2


class GoldenError(Exception):
    """A golden cannot be compared with.

    `kind` is "missing", "damaged", "stale", "too new" or "not fetched". `remedy` is set where
    recording the golden again is not the way to mend it.
    """

    def __init__(self, kind: str, reason: str, remedy: str = "") -> None:
        super().__init__(kind, reason, remedy)
        self.kind, self.reason, self.remedy = kind, reason, remedy


@dataclass(frozen=True)
class Store:
    root: Path

    @property
    def pending(self) -> "Store":
        """Where `golden regen` puts its proposals."""
        return Store(self.root / ".pending")

    def path(self, case: Case) -> Path:
        return self.root / case.suite / "results" / f"{case.name}.json"

    def read(self, case: Case, allow_stale: bool = False) -> Recording:
        path = self.path(case)
        if not path.exists():
            raise GoldenError("missing", f"there is no {path}")
        try:
            manifest = json.loads(_content(path))
            if manifest["format_version"] > FORMAT_VERSION:
                raise GoldenError(
                    "too new", f"a newer mlp-parity wrote {path}", "upgrade mlp-parity"
                )
            if manifest.pop("sha256") != _checksum(manifest):
                raise ValueError("it does not match its checksum")
            arrays_path = _arrays_path(path, manifest["arrays_sha256"])
            content = _content(arrays_path)
            if hashlib.sha256(content).hexdigest() != manifest["arrays_sha256"]:
                raise ValueError(f"{arrays_path.name} does not match its checksum")
            arrays = npz.from_bytes(content)
            trace = {name: arrays[name] for name in manifest["order"].split()}
        except (ValueError, KeyError, TypeError, OSError) as error:
            raise GoldenError("damaged", f"{path}: {error}") from None
        if manifest["case_sha256"] != case.meaning and not allow_stale:
            raise GoldenError("stale", f"the parameters or data changed after {path} was recorded")
        return Recording(trace, manifest["horizon"], manifest["recorded_with"])

    def write(self, case: Case, recording: Recording) -> None:
        arrays = {name: folded(name, array) for name, array in recording.trace.items()}
        content = npz.to_bytes(arrays)
        manifest = {
            "format_version": FORMAT_VERSION if any(map(is_folded, arrays.values())) else 1,
            "recorded_with": recording.versions,
            "n_iter": int(recording.trace[N_ITER]) if N_ITER in recording.trace else None,
            "horizon": recording.horizon,
            "held_out_rmse": held_out_error(case, recording.trace[PREDICTIONS]).tolist(),
            "order": " ".join(recording.trace),
            "case_sha256": case.meaning,
            "arrays_sha256": hashlib.sha256(content).hexdigest(),
        }
        path = self.path(case)
        arrays_path = _arrays_path(path, hashlib.sha256(content).hexdigest())
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(arrays_path, content)
        text = json.dumps(manifest | {"sha256": _checksum(manifest)}, indent=2) + "\n"
        write_atomically(path, text.encode())
        self._remove_arrays(case, but=arrays_path)

    def remove(self, case: Case) -> None:
        self.path(case).unlink(missing_ok=True)
        self._remove_arrays(case)
        for folder in (*self.path(case).parents[:2], self.root):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()

    def orphans(self, suites: list[Suite], everything: bool) -> list[Path]:
        """Results that no case claims; with `everything`, those of deleted suites too."""
        claimed = {suite.name: suite.case_names for suite in suites if suite.is_whole}
        if everything:
            folders = (results.parent for results in self.root.glob("*/results"))
            claimed |= {
                each.name: frozenset() for each in folders if not (each / SUITE_FILE).exists()
            }
        return [
            path
            for suite, cases in claimed.items()
            for path in sorted((self.root / suite / "results").glob("[!.]*"))
            if _case_name(path) not in cases and _is_ours(path)
        ]

    def _remove_arrays(self, case: Case, but: Path | None = None) -> None:
        for path in self.path(case).parent.glob("*.npz"):
            if _case_name(path) == case.name and path != but and _is_ours(path):
                path.unlink()


def _arrays_path(manifest_path: Path, sha256: str) -> Path:
    return manifest_path.with_suffix(f".{sha256[:8]}.npz")


def _case_name(path: Path) -> str:
    return path.stem if path.suffix == ".json" else path.stem.rpartition(".")[0]


def _is_ours(path: Path) -> bool:
    """By its content, since other tools have folders named `results` too."""
    try:
        if path.suffix == ".npz":
            with path.open("rb") as file:
                return path.stem.endswith(f".{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}")
        manifest = json.loads(path.read_bytes()) if path.suffix == ".json" else {}
    except (ValueError, OSError):
        return False
    return isinstance(manifest, dict) and {"case_sha256", "arrays_sha256"} <= manifest.keys()


def _content(path: Path) -> bytes:
    if npz.is_lfs_pointer(content := path.read_bytes()):
        raise GoldenError("not fetched", f"{path} is only a Git LFS pointer", "git lfs pull")
    return content


def _checksum(manifest: dict[str, Any]) -> str:
    """Of the values and not of the text, which git may give other line ends."""
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
