"""scikit-learn's MLP in PyTorch and Lightning, RealMLP, and a gate that proves parity."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlp_parity.mlp.classifier import MLPClassifier as MLPClassifier

__version__ = "0.1.0"

# Names load on first use, so that importing an estimator pays for neither torch nor Lightning.
_HOMES = {
    "ACTIVATIONS": "mlp.nn.network",
    "ResidualMLP": "mlp.nn.network",
    "predict": "mlp.nn.inference",
    "make_loaders": "mlp.nn.loaders",
    "LitResidualRegressor": "mlp.lit.module",
    "SklearnStopping": "mlp.lit.stopping",
    "train_residual_mlp": "mlp.residual",
    "MLPClassifier": "mlp.estimators.classifier",
    "MLPRegressor": "mlp.estimators.regressor",
    "from_sklearn": "mlp.estimators.adoption",
    "RealMLPClassifier": "realmlp.estimators",
    "RealMLPRegressor": "realmlp.estimators",
    "load": "common.saving",
    "freeze": "harness.intake.freeze",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
