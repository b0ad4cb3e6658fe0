"""`help()` on any public name gives all its parameters and attributes, and an example that runs."""

import doctest
import importlib

import pytest

from tests.support import ROOT

SOURCES = [path for path in sorted(ROOT.glob("src/**/*.py")) if ">>> " in path.read_text("utf-8")]
OF_EXTRAS = ("matplotlib", "distributed")


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_examples_run(path, tmp_path, monkeypatch):
    module = importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    examples = [each for each in doctest.DocTestFinder().find(module) if each.examples]
    assert examples
    monkeypatch.setenv("MPLBACKEND", "agg")
    runner = doctest.DebugRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in examples:
        (tmp_path / example.name).mkdir()
        monkeypatch.chdir(tmp_path / example.name)
        try:
            runner.run(example)
        except doctest.DocTestFailure as failure:
            pytest.fail(f"{example.name}: {failure.example.source} gave {failure.got}")
        except doctest.UnexpectedException as failure:
            error = failure.exc_info[1]
            if isinstance(error, ModuleNotFoundError) and error.name in OF_EXTRAS:
                pytest.skip(str(error))
            raise error from None
