"""A wheel built here works outside the checkout."""

import zipfile

from tests.support import ROOT, run_python


def test_the_wheel_carries_its_goldens_and_its_types(tmp_path):
    built = run_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    assert built.returncode == 0, built.stderr
    site = tmp_path / "site"
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site)
    assert (site / "mlp_parity/py.typed").exists()
    assert {path.parent.name for path in site.glob("mlp_parity/golden/*/suite.toml")} == {
        path.parent.name for path in ROOT.glob("golden/*/suite.toml")
    }

    check = ("-m", "mlp_parity.cli", "check", "rules", "--engine", "torch", "--json", "out.json")
    assert run_python(*check, cwd=tmp_path, PYTHONPATH=str(site)).returncode == 2
    assert run_python(*check, "--builtin", cwd=tmp_path, PYTHONPATH=str(site)).returncode == 0
    assert str(site) in (tmp_path / "out.json").read_text()


def test_a_missing_extra_names_the_command_that_installs_it(tmp_path):
    script = (
        "import sys; sys.modules['matplotlib'] = None; from mlp_parity import MLPRegressor;"
        "MLPRegressor(engine='torch', tol=9).fit([[0], [1]], [0, 1]).plot_curves()"
    )
    assert 'pip install ".[plot]"' in run_python("-c", script, cwd=tmp_path).stderr
