"""A throwaway project with one small suite, driven through the command."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from mlp_parity.cli import main
from mlp_parity.harness.goldens import npz
from tests.support import regression

SUITE = """\
format_version = 1
data = "table"

[tolerances]
metric = 0.2

[params]
hidden_layer_sizes = [4]
max_iter = 5
batch_size = 32
random_state = 0

[cases.a]
params = { alpha = 1.0 }

[cases.b]
params = { early_stopping = true }

[cases.c]
params = { activation = "tanh" }
"""


@dataclass
class Project:
    folder: Path
    capsys: pytest.CaptureFixture

    @property
    def suite(self):
        return self.folder / "golden" / "mine"

    def create(self):
        X, y = regression(130)
        data = {"X_train": X[:100], "y_train": y[:100], "X_test": X[100:], "y_test": y[100:]}
        (self.suite / "data").mkdir(parents=True)
        (self.suite / "data" / "table.npz").write_bytes(npz.to_bytes(data))
        (self.suite / "suite.toml").write_text(SUITE)
        assert self.run("golden regen")[0] == self.run("golden accept")[0] == 0
        return self

    def run(self, command):
        status = main(command.split())
        return status, "".join(self.capsys.readouterr())

    def edit(self, old, new, name="suite.toml"):
        text = (self.suite / name).read_text()
        assert old in text
        (self.suite / name).write_text(text.replace(old, new))

    def results(self):
        return {path.name: path.read_bytes() for path in (self.suite / "results").iterdir()}

    def move_golden(self, name, array, change):
        """Store a valid golden with one array changed, as another reference might have made it."""
        from mlp_parity.harness.goldens.store import Store
        from mlp_parity.harness.goldens.suites import load_suite

        store, (case,) = Store(self.suite.parent), load_suite(self.suite, [name]).cases
        recording = store.read(case)
        recording.trace[array] = change(recording.trace[array])
        store.write(case, recording)


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, capsys).create()
