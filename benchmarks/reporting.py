"""The benchmarks' tables, and the twin's chart."""

import os
import platform
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from threadpoolctl import threadpool_info


@dataclass(frozen=True)
class Race:
    """The same work, in seconds, for the peer and for us."""

    label: str
    theirs: float
    ours: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    blas = {
        f"{library['internal_api']} ({library.get('architecture', 'unknown kernels')})"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    packages = [f"{name} {version(name)}" for name in ("scikit-learn", "numpy", "numba")]
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores; "
        f"Python {platform.python_version()}, {', '.join(packages)}; {', '.join(sorted(blas))}."
    )


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (header, ["---"] + ["---:"] * (len(header) - 1), *rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def print_races(title: str, races: list[Race], peer: str = "scikit-learn") -> None:
    rows = [[r.label, duration(r.theirs), duration(r.ours), f"{r.ratio:.1f}×"] for r in races]
    if len(races) > 1:
        rows.append(["**Geometric mean**", "", "", f"**{mean_ratio(races):.1f}×**"])
    print_table(title, ["Work", peer, "mlp-parity", "Speed-up"], rows)


def mean_ratio(races: list[Race]) -> float:
    return geometric_mean(race.ratio for race in races)


def duration(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def draw_chart(races_by_dtype: dict[str, list[Race]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for shift, (dtype, races) in zip((-0.2, 0.2), races_by_dtype.items(), strict=True):
        places = [i + shift for i in range(len(races))]
        label = f"{dtype} (geometric mean {mean_ratio(races):.1f}×)"
        bars = axes.bar(places, [race.ratio for race in races], 0.38, label=label)
        axes.bar_label(bars, fmt="%.1f×", fontsize=9)
    axes.axhline(1, color="black", linewidth=1, linestyle="--", label="scikit-learn")
    axes.set_xticks(range(len(races)), [race.label for race in races])
    axes.set(xlabel="hidden_layer_sizes", ylabel="times as fast as scikit-learn")
    axes.set_title("MLPRegressor.fit on 5,000 × 3 synthetic rows")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
