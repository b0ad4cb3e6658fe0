import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mlp_parity.cli import main

SMALL = {"hidden_layer_sizes": [4], "max_iter": 5, "random_state": 3}


@dataclass
class Result:
    status: int
    out: str
    err: str


def files_in(folder="."):
    """Every path below `folder`, with the bytes of each file."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in Path(folder).rglob("*")
    }


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "c"])
    return frame.assign(dy=np.sin(frame.a), dz=frame.b * frame.c)


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def init(command, frame):
    """`init` on table.csv; a later option overrides an earlier one."""
    frame.to_csv("table.csv", index=False)

    def run(*options, data="table.csv", params=SMALL):
        usual = ("--target", "dy,dz", "--name", "mine", "--params", json.dumps(params))
        return command("init", data, *usual, *options)

    return run
