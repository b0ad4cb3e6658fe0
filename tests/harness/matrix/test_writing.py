import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.harness.intake.conftest import files_in
from tests.harness.matrix.conftest import SOURCE
from tests.support import run_python

WORKFLOW = Path(".github/workflows/mlp-parity.yml")


def as_tox_reads(environment, key, config="tox.ini"):
    pytest.importorskip("tox")
    shown = run_python("-m", "tox", "config", "-c", config, "-e", environment, "-k", key, cwd=".")
    return [line.strip() for line in shown.stdout.partition(f"{key} =")[2].strip().splitlines()]


def job(path=WORKFLOW):
    return yaml.safe_load(path.read_text())["jobs"]["matrix"]


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def installed_from(tmp_path_factory, monkeypatch):
    """Put an installation's record first on the path."""

    def install(**origin):
        record = tmp_path_factory.mktemp("site") / "mlp_parity-0.1.0.dist-info"
        record.mkdir()
        if origin:
            (record / "direct_url.json").write_text(json.dumps(origin))
        monkeypatch.syspath_prepend(record.parent)

    return install


def test_every_combination_gets_its_versions_and_the_users_own_code(matrix):
    Path("needs.txt").write_text("torch>=2\nscipy\n")
    source = f"{SOURCE}#subdirectory=gate"
    status, _ = matrix(
        *("--write", "--torch", "2.9,2.13", "--sklearn", "1.7,1.9", "--source", source),
        *("--port", "lab.port:train", "--golden", "my goldens"),
        *("--requirements", "needs.txt", "--requirements", "."),
    )
    assert status == 0
    deps = as_tox_reads("torch2.9-sklearn1.9", "deps")
    assert deps == [source, "-r needs.txt", "./.", "torch==2.9.*", "scikit-learn==1.9.*"]
    assert as_tox_reads("torch2.9-sklearn1.9", "commands") == [
        "mlp-parity golden verify --golden 'my goldens'",
        "mlp-parity check --port lab.port:train --golden 'my goldens'",
    ]
    assert json.loads(matrix("--list")[1]) == [
        f"torch{torch}-sklearn{sklearn}" for torch in ("2.9", "2.13") for sklearn in ("1.7", "1.9")
    ]
    assert source in job()["env"]["MLP_PARITY_SOURCE"]


def test_from_a_subfolder_the_workflow_still_goes_where_github_looks(matrix, monkeypatch):
    Path("model").mkdir()
    monkeypatch.chdir("model")
    options = ("--source", SOURCE, "--config", "parity.ini", "--python", "3.11,3.13")
    assert matrix("--write", *options)[0] == 0
    written = job(".." / WORKFLOW)
    assert written["defaults"]["run"]["working-directory"] == "model"
    assert written["steps"][1]["with"]["python-version"].split() == ["3.11", "3.13"]
    assert written["steps"][-1]["run"].startswith("mlp-parity matrix --config parity.ini ")
    assert "py313-torch" in Path("parity.ini").read_text()


@pytest.mark.parametrize(
    ("existing", "options", "message"),
    [
        ({"tox.ini": ""}, (), "tox.ini already exists"),
        ({WORKFLOW: ""}, (), "mlp-parity.yml already exists"),
        ({"pyproject.toml": "[tool.tox]"}, (), "would hide the tox settings in pyproject.toml"),
        ({"r.txt": "torch==2.9.1"}, ("--requirements", "r.txt"), "pins torch==2.9.1"),
        ({}, ("--requirements", "r.txt"), "There is no r.txt"),
        ({}, ("--source", "mlp-parity"), "neither a URL"),
        ({}, ("--source", "mlp-parity==0.1"), "neither a URL"),
        ({}, ("--source", "git+https://token@example.org/m.git"), "holds credentials"),
        ({}, ("--torch", "2.9,latest"), "expected versions"),
        ({}, ("--port", "a:b\n    rm -r ."), "would not take"),
        ({}, ("--golden", "{env:HOME}"), "would not take"),
        ({}, ("--json", "out.json"), "--json cannot go with --write"),
    ],
)
def test_a_refusal_writes_nothing(matrix, existing, options, message):
    for name, text in existing.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    before = files_in()
    status, said = matrix("--write", "--torch", "2.9,2.13", "--source", SOURCE, *options)
    assert (status, files_in()) == (2, before)
    assert message in said


def test_the_source_is_the_commit_that_was_installed(matrix, installed_from):
    url = "https://example.org/team/mlp-parity.git"
    installed_from(url=url, vcs_info={"vcs": "git", "commit_id": "0123abc"})
    assert f"from {SOURCE}\n" in matrix("--write")[1]


def test_a_wheel_in_the_repository_is_named_by_its_relative_path(matrix, installed_from):
    Path("mlp_parity-0.1.0-py3-none-any.whl").touch()
    installed_from(url=Path("mlp_parity-0.1.0-py3-none-any.whl").absolute().as_uri())
    assert "from ./mlp_parity-0.1.0-py3-none-any.whl\nNext" in matrix("--write")[1]


def test_a_copy_from_an_index_is_never_installed_by_name(matrix, installed_from):
    installed_from()
    assert matrix("--write")[0] == 2
    assert not Path("tox.ini").exists()


@pytest.mark.parametrize("state", ["pushed", "not pushed", "edited"])
def test_a_clone_stands_for_its_remote_only_if_that_has_the_same_code(
    matrix, installed_from, tmp_path_factory, state
):
    clone = tmp_path_factory.mktemp("clone")
    (clone / "pyproject.toml").touch()
    git(clone, "init")
    git(clone, "add", ".")
    git(clone, "commit", "-m", "Start")
    git(clone, "remote", "add", "origin", "https://me:secret@example.org/m.git")
    if state != "not pushed":
        git(clone, "update-ref", "refs/remotes/origin/main", "HEAD")
    if state == "edited":
        (clone / "pyproject.toml").write_text("# edited")
    installed_from(url=clone.as_uri(), dir_info={})
    said = matrix("--write")[1]
    if state == "pushed":
        assert f"from git+https://example.org/m.git@{git(clone, 'rev-parse', 'HEAD')}\n" in said
    else:
        assert f"from {clone.as_uri()}\nGitHub cannot reach that" in said
        assert job()["env"]["MLP_PARITY_SOURCE"] == "${{ secrets.MLP_PARITY_SOURCE }}"
