"""`help()` on any public name gives all its parameters and attributes, and an example that runs."""

import doctest
import importlib
import inspect
import re

import pandas as pd
import pytest
from sklearn.base import BaseEstimator, is_classifier

import mlp_parity
from tests.support import ROOT, regression

PUBLIC = {name: getattr(mlp_parity, name) for name in mlp_parity.__all__}
CLASSES = {name: each for name, each in PUBLIC.items() if inspect.isclass(each)}
FUNCTIONS = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each)}
ESTIMATORS = {name: each for name, each in CLASSES.items() if issubclass(each, BaseEstimator)}
SOURCES = [path for path in sorted(ROOT.glob("src/**/*.py")) if ">>> " in path.read_text("utf-8")]
OF_EXTRAS = ("matplotlib", "distributed")


def own_methods(kind):
    """Those that we define, but for the hooks of another package's base class."""
    theirs = [base for base in kind.__mro__ if not base.__module__.startswith("mlp_parity")]
    for name in dir(kind):
        if name[0] != "_" and not any(hasattr(base, name) for base in theirs):
            method = getattr(kind, name)
            if inspect.isroutine(method) and method.__module__.startswith("mlp_parity"):
                yield name, method


METHODS = {f"{name}.{m}": each for name, kind in CLASSES.items() for m, each in own_methods(kind)}
CALLABLES = CLASSES | FUNCTIONS | METHODS


def sections(documented):
    parts = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(documented) or "")
    assert parts[0].strip(), "no summary"
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def entries(section):
    """Map each name to its type. An entry counts only with a description under it."""
    found = re.findall(r"(?m)^([\w*][\w*, ]*?)(?: : (.*))?\n +\S", section)
    return {name.strip(" *"): kind for names, kind in found for name in names.split(",")}


@pytest.mark.parametrize("name", CALLABLES)
def test_every_parameter_and_result_is_documented(name):
    text, signature = sections(CALLABLES[name]), inspect.signature(CALLABLES[name])
    assert entries(text.get("Parameters", "")).keys() == signature.parameters.keys() - {"self"}
    if name not in CLASSES and signature.return_annotation not in (None, "None"):
        assert text.keys() & {"Returns", "Yields"}
    if name not in METHODS or name.partition(".")[0] in ESTIMATORS:
        assert ">>> " in text.get("Examples", "")


@pytest.mark.parametrize("kind", ESTIMATORS.values())
def test_an_estimators_documented_defaults_are_its_own(kind):
    documented = entries(sections(kind)["Parameters"])
    for name, value in kind().get_params().items():
        stated = documented[name].replace("optional", "default=None").partition("default=")[2]
        assert value in [eval(each) for each in stated.split(" and ")], name


@pytest.mark.parametrize("name", [*ESTIMATORS, "LitResidualRegressor"])
def test_every_fitted_attribute_is_documented(name):
    X, y = regression(40)
    X = pd.DataFrame(X, columns=list("abcd"))
    if name in ESTIMATORS:
        brief = "n_members" if "Ensemble" in name else "epochs" if "Real" in name else "max_iter"
        model = ESTIMATORS[name](**{brief: 1})
        model.fit(X, y > 0 if is_classifier(model) else y)
    else:
        model = mlp_parity.train_residual_mlp(X, y, {}, 1, max_epochs=1)
    fitted = {each for each in vars(model) if each[-1] == "_" and each[0] != "_"}
    documented = entries(sections(CLASSES[name]).get("Attributes", ""))
    assert fitted == {each for each in documented if each[-1] == "_"}


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_examples_run(path, tmp_path, monkeypatch):
    """A public example imports what it uses; any other may use its module's names."""
    module = importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    public = {each.__doc__ for each in CALLABLES.values()}
    examples = [each for each in doctest.DocTestFinder().find(module) if each.examples]
    assert examples
    monkeypatch.setenv("MPLBACKEND", "agg")
    runner = doctest.DebugRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in examples:
        (tmp_path / example.name).mkdir()
        monkeypatch.chdir(tmp_path / example.name)
        if example.docstring in public:
            example.globs = {"__name__": "__main__"}
        try:
            runner.run(example)
        except doctest.DocTestFailure as failure:
            pytest.fail(f"{example.name}: {failure.example.source} gave {failure.got}")
        except doctest.UnexpectedException as failure:
            error = failure.exc_info[1]
            if isinstance(error, ModuleNotFoundError) and error.name in OF_EXTRAS:
                pytest.skip(str(error))
            raise error from None
