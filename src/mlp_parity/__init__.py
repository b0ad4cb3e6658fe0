"""scikit-learn's MLP in PyTorch and Lightning, RealMLP, and a gate that proves parity."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlp_parity.common.cluster import on_dask as on_dask
    from mlp_parity.common.saving import load as load
    from mlp_parity.harness.intake.freeze import freeze as freeze
    from mlp_parity.mlp.estimators.adoption import from_sklearn as from_sklearn
    from mlp_parity.mlp.estimators.classifier import MLPClassifier as MLPClassifier
    from mlp_parity.mlp.estimators.regressor import MLPRegressor as MLPRegressor
    from mlp_parity.mlp.lit.module import LitResidualRegressor as LitResidualRegressor
    from mlp_parity.mlp.lit.stopping import SklearnStopping as SklearnStopping
    from mlp_parity.mlp.nn.conversion import to_torch as to_torch
    from mlp_parity.mlp.nn.inference import predict as predict
    from mlp_parity.mlp.nn.loaders import make_loaders as make_loaders
    from mlp_parity.mlp.nn.network import ACTIVATIONS as ACTIVATIONS
    from mlp_parity.mlp.nn.network import ResidualMLP as ResidualMLP
    from mlp_parity.mlp.residual import train_residual_mlp as train_residual_mlp
    from mlp_parity.realmlp.ensemble.estimators import (
        RealMLPEnsembleClassifier as RealMLPEnsembleClassifier,
    )
    from mlp_parity.realmlp.ensemble.estimators import (
        RealMLPEnsembleRegressor as RealMLPEnsembleRegressor,
    )
    from mlp_parity.realmlp.estimators import RealMLPClassifier as RealMLPClassifier
    from mlp_parity.realmlp.estimators import RealMLPRegressor as RealMLPRegressor

__version__ = "0.1.0"

# Names load on first use, so that importing an estimator pays for neither torch nor Lightning.
_HOMES = {
    "ACTIVATIONS": "mlp.nn.network",
    "ResidualMLP": "mlp.nn.network",
    "predict": "mlp.nn.inference",
    "to_torch": "mlp.nn.conversion",
    "make_loaders": "mlp.nn.loaders",
    "LitResidualRegressor": "mlp.lit.module",
    "SklearnStopping": "mlp.lit.stopping",
    "train_residual_mlp": "mlp.residual",
    "MLPClassifier": "mlp.estimators.classifier",
    "MLPRegressor": "mlp.estimators.regressor",
    "from_sklearn": "mlp.estimators.adoption",
    "RealMLPClassifier": "realmlp.estimators",
    "RealMLPRegressor": "realmlp.estimators",
    "RealMLPEnsembleClassifier": "realmlp.ensemble.estimators",
    "RealMLPEnsembleRegressor": "realmlp.ensemble.estimators",
    "load": "common.saving",
    "on_dask": "common.cluster",
    "freeze": "harness.intake.freeze",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
