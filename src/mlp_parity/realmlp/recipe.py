"""The settings that shape and train one network, and the values that each may take."""

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from mlp_parity.realmlp.model.activations import ACTIVATIONS
from mlp_parity.realmlp.schedules import SCHEDULES

DEFAULT_BETAS = (0.9, 0.95)
AT_LEAST_ONE = Interval(Integral, 1, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="left")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_SCHEDULE = StrOptions(set(SCHEDULES))

RECIPE_CONSTRAINTS: dict[str, list[Any]] = {
    "epochs": [AT_LEAST_ONE],
    "passes_per_epoch": [AT_LEAST_ONE],
    "batch_size": [AT_LEAST_ONE],
    "batch_size_predict": [AT_LEAST_ONE],
    "drop_last": ["boolean"],
    "betas": [tuple, list, np.ndarray],
    "lr": [Interval(Real, 0, None, closed="neither")],
    "n_hidden_layers": [Interval(Integral, 0, None, closed="left")],
    "hidden_width": [AT_LEAST_ONE],
    "act": [StrOptions(set(ACTIVATIONS))],
    "use_parametric_act": ["boolean"],
    "p_drop": [FRACTION],
    "p_drop_sched": [_SCHEDULE],
    "wd": [_NOT_NEGATIVE],
    "wd_sched": [_SCHEDULE],
    "lr_sched": [_SCHEDULE],
    "bias_lr_factor": [_NOT_NEGATIVE],
    "act_lr_factor": [_NOT_NEGATIVE],
    "scale_lr_factor": [_NOT_NEGATIVE],
    "plr_lr_factor": [_NOT_NEGATIVE],
    "add_front_scale": ["boolean"],
    "init_scale": [Interval(Real, 0, None, closed="neither")],
    "num_emb_type": [StrOptions({"pbld", "pblrd", "pl", "plr", "none"})],
    "plr_sigma": [_NOT_NEGATIVE],
    "plr_hidden_1": [AT_LEAST_ONE],
    "plr_hidden_2": [AT_LEAST_ONE],
    "rank_numbers": ["boolean"],
    "n_components": [Interval(Integral, 0, None, closed="left")],
    "max_inputs": [AT_LEAST_ONE, None],
    "n_trees": [Interval(Integral, 0, None, closed="left")],
    "tree_depth": [Interval(Integral, 1, 10, closed="both")],
    "max_one_hot_cat_size": [Integral],
    "embedding_size": [AT_LEAST_ONE],
    "patience": [AT_LEAST_ONE, None],
    "min_delta": [_NOT_NEGATIVE],
}


@dataclass(frozen=True)
class Recipe:
    """A snapshot of an estimator's parameters of the same names, taken when it is fitted."""

    epochs: int
    batch_size: int
    batch_size_predict: int
    drop_last: bool
    betas: tuple[float, float]
    lr: float
    n_hidden_layers: int
    hidden_width: int
    act: str
    use_parametric_act: bool
    p_drop: float
    p_drop_sched: str
    wd: float
    wd_sched: str
    lr_sched: str
    bias_lr_factor: float
    act_lr_factor: float
    scale_lr_factor: float
    plr_lr_factor: float
    add_front_scale: bool
    num_emb_type: str
    plr_sigma: float
    plr_hidden_1: int
    plr_hidden_2: int
    max_one_hot_cat_size: int
    embedding_size: int
    patience: int | None
    min_delta: float
    # Files of earlier formats lack these.
    passes_per_epoch: int = 1
    rank_numbers: bool = False
    n_components: int = 0
    init_scale: float = 1.0
    n_trees: int = 0
    tree_depth: int = 3
    max_inputs: int | None = None

    @classmethod
    def of(cls, params: dict[str, Any]) -> Self:
        """Pick the recipe out of `params`, with Python's scalars in place of NumPy's."""
        betas = params["betas"]
        if len(betas) != 2 or not all(FRACTION.is_satisfied_by(beta) for beta in betas):
            raise ValueError(f"betas must be two numbers in [0, 1), got {betas!r}.")
        values = {field.name: np.asarray(params[field.name]).tolist() for field in fields(cls)}
        values["betas"] = tuple(map(float, betas))
        return cls(**values)

    def __post_init__(self) -> None:
        if self.num_emb_type in ("pl", "plr") and self.plr_hidden_1 % 2:
            raise ValueError(
                f"plr_hidden_1 must be even with num_emb_type={self.num_emb_type!r}, which pairs "
                f"each cosine with a sine; got {self.plr_hidden_1}."
            )
        if self.num_emb_type in ("pbld", "pblrd") and self.plr_hidden_2 < 2:
            raise ValueError(
                f"plr_hidden_2 must be at least 2 with num_emb_type={self.num_emb_type!r}, where "
                "it counts the raw value. For the raw value alone, use num_emb_type='none'."
            )
