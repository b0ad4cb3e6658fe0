import pytest

from mlp_parity.cli import main

SOURCE = "git+https://example.org/team/mlp-parity.git@0123abc"


@pytest.fixture
def matrix(tmp_path, monkeypatch, capsys):
    """The command, in an empty repository."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLP_PARITY_SOURCE", raising=False)

    def run(*arguments):
        try:
            status = main(["matrix", *arguments])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run
