"""The ensemble's recipes, their size for a table, and how many of them a default fit affords."""

from collections.abc import Sequence
from math import ceil
from typing import Any

from mlp_parity.realmlp.model.ensemble import ScaledNetwork
from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.training.job import RealMLPJob

_CYCLE, _FADE, _DECAY, _HOLD = "coslog4", "flat_cos", "cos", "constant"
_COLUMNS = (
    *("n_hidden_layers", "hidden_width", "act", "passes", "batch_size", "lr", "lr_sched"),
    *("p_drop", "p_drop_sched", "wd", "scale_lr_factor"),
    *("plr_sigma", "plr_lr_factor", "plr_hidden_2", "max_one_hot_cat_size", "rank_numbers"),
)
# For a regression on `_USUAL_ROWS`. They run from nearly linear to sharply bent, and from heavily
# regularised to not at all. A fit may afford only the first few, so those already differ most.
# fmt: off
_MIX = (
    (2,  64, "mish",  64,  64, 0.10, _CYCLE, 0.15, _FADE,  0.020, 6, 1.00, 0.10, 4,  9, False),
    (2,  64, "selu",  64,  64, 0.15, _CYCLE, 0.05, _FADE,  0.030, 6, 0.50, 0.20, 6, 32, True),
    (3,  64, "mish", 128,  96, 0.15, _CYCLE, 0.10, _FADE,  0.020, 6, 0.30, 0.15, 4,  9, False),
    (1,  64, "selu",  64,  48, 0.05, _CYCLE, 0.00, _FADE,  0.006, 6, 4.00, 0.20, 4,  0, False),
    (3,  96, "gelu",  32,  48, 0.07, _FADE,  0.00, _FADE,  0.006, 2, 0.80, 0.35, 4,  0, True),
    (1,  96, "selu", 128,  96, 0.12, _CYCLE, 0.00, _FADE,  0.030, 4, 0.15, 0.10, 4,  9, False),
    (3,  64, "mish",  64,  64, 0.20, _FADE,  0.15, _HOLD,  0.020, 6, 0.60, 0.25, 4, 32, True),
    (2,  96, "mish",  64,  64, 0.10, _CYCLE, 0.40, _HOLD,  0.020, 2, 0.15, 0.30, 4, 32, False),
    (1,  32, "selu",  64,  64, 0.05, _CYCLE, 0.30, _HOLD,  0.050, 6, 0.10, 0.05, 2, 32, True),
    (1,  64, "gelu", 128, 128, 0.14, _CYCLE, 0.00, _FADE,  0.040, 2, 4.00, 0.50, 3, 32, False),
    (3,  64, "selu",  96, 128, 0.08, _DECAY, 0.30, _HOLD,  0.020, 2, 0.70, 0.15, 3,  9, True),
    (2,  64, "mish",  64,  64, 0.10, _CYCLE, 0.20, _FADE,  0.010, 5, 4.00, 0.30, 3,  0, False),
    (2,  64, "selu", 192, 128, 0.20, _CYCLE, 0.00, _FADE,  0.020, 3, 0.05, 0.05, 4,  9, False),
    (1, 128, "gelu",  64,  48, 0.08, _CYCLE, 0.45, _FADE,  0.016, 4, 0.60, 0.15, 6,  0, False),
    (2,  64, "mish",  96,  64, 0.15, _CYCLE, 0.15, _FADE,  0.040, 6, 2.00, 0.20, 6,  0, True),
    (0,  64, "mish",  64,  64, 0.10, _CYCLE, 0.00, _FADE,  0.020, 6, 0.50, 0.20, 4, 32, False),
)
# fmt: on
_USUAL_ROWS, _USUAL_FOLDS = 1500, 5
_CLASSIFIERS_LR_FACTOR = 0.4
# Where the learning rate's four cycles end, in sixteenths of the fit.
_CYCLE_ENDS = (1, 3, 7, 16)
# For the folds, in default fits of one RealMLP. pytabkit's fit takes about five of those.
_BUDGET = 3.0


def settings_for(n_rows: int, is_classification: bool) -> list[dict[str, Any]]:
    """More rows get larger batches, wider layers and less decay. Very few get more passes."""
    size = n_rows / _USUAL_ROWS
    epochs = 16
    batch_factor, width_factor = min(max(size**0.5, 0.5), 8), min(max(size / 2, 1) ** 0.3, 4)
    passes_factor = min(max(0.25 / size, 1), 4)
    mix: list[dict[str, Any]] = [dict(zip(_COLUMNS, each, strict=True)) for each in _MIX]
    for each in mix:
        each["passes_per_epoch"] = round(each.pop("passes") * passes_factor / epochs)
        each["batch_size"] = 16 * round(each["batch_size"] * batch_factor / 16)
        each["hidden_width"] = 32 * round(each["hidden_width"] * width_factor / 32)
        each["wd"] /= max(batch_factor, 1) ** 0.5
        each["lr"] *= _CLASSIFIERS_LR_FACTOR if is_classification else 1
    return [each | {"epochs": epochs, "betas": (0.9, 0.98)} for each in mix]


def snapshot_epochs(recipe: Recipe) -> tuple[int, ...]:
    return tuple(sorted({ceil(recipe.epochs * end / 16) for end in _CYCLE_ENDS}))


def affordable(recipes: Sequence[Recipe], default: Recipe, job: RealMLPJob) -> list[Recipe]:
    """The first recipe, and each further one that the budget still holds.

    Work is counted and not timed, so that every machine makes the same choice.
    """
    n_rows = len(job.rows.y) * (1 - 1 / _USUAL_FOLDS)
    budget = _BUDGET * _work(default, job, max(n_rows, default.batch_size))
    chosen: list[Recipe] = []
    for recipe in recipes:
        work = _USUAL_FOLDS * _work(recipe, job, n_rows)
        if work <= budget or not chosen:
            chosen.append(recipe)
            budget -= work
    return chosen


def _work(recipe: Recipe, job: RealMLPJob, n_rows: float) -> float:
    """One member's, in rows × dense weights. The factors are from a fit to measured times."""
    member = ScaledNetwork(recipe, TableScaler(job.columns, recipe), job.head)
    network, batch_size = member.network, min(recipe.batch_size, n_rows)
    n_values = network.n_features + recipe.n_hidden_layers * recipe.hidden_width
    n_values += member.features.n_numeric * recipe.plr_hidden_1
    update = 4 * sum(tensor.numel() for tensor in network.parameters()) + 3e5
    step = batch_size * (network.n_dense_weights + 30 * n_values) + update
    epoch = recipe.passes_per_epoch * n_rows // batch_size * step + 7e6
    return recipe.epochs * epoch + 2000 * n_rows * member.features.n_scaled + 6e7
