"""The ensemble's recipes, their size for a table, and how many of them a default fit affords."""

from ast import literal_eval
from collections.abc import Sequence
from math import ceil, prod
from typing import Any

from mlp_parity.realmlp.model.boosting import seen_by_a_split
from mlp_parity.realmlp.model.choice import N_RANKING_TREES, RANKING_DEPTH
from mlp_parity.realmlp.model.ensemble import ScaledNetwork
from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.training.job import RealMLPJob

_COLUMNS = (
    *("n_hidden_layers", "hidden_width", "act", "passes", "batch_size", "lr", "p_drop", "wd"),
    *("scale_lr_factor", "init_scale", "num_emb_type", "plr_sigma", "plr_lr_factor"),
    *("plr_hidden_2", "max_one_hot_cat_size", "rank_numbers", "n_components"),
    *("n_trees", "tree_depth", "reach"),
)
# Both mixes have these two.
_DEEP_TREES = "1  64 silu  16 64 0.05 0.00 0.014 2 0.15 none 0.10 0.10 2  0 0  8  8 5 1.00"
_LONG_RUN = "2  64 mish  96 64 0.20 0.00 0.040 1 0.30 pbld 0.50 0.14 4 32 0  0  0 3 1.00"
# For a regression on `_USUAL_ROWS`. They run from linear to sharply bent, and from heavily
# regularised to not at all: how much they differ matters more than how good each is. A fit may
# afford only the first few, so those already differ most. A `reach` below 1 limits the inputs to
# the number of columns raised to that power.
_MIX = (
    "1  64 selu  64 64 0.05 0.10 0.050 6 0.30 none 0.10 0.10 2 32 0  0  0 3 1.00",
    _DEEP_TREES,
    "2  64 mish  64 64 0.10 0.20 0.010 5 1.00 pbld 4.00 0.30 3  0 0  0  0 3 0.80",
    "1  96 silu  32 48 0.03 0.05 0.012 4 0.30 none 0.10 0.10 2  0 0 16  0 3 1.00",
    "1  96 selu  32 32 0.15 0.00 0.015 2 0.15 pbld 0.08 0.33 4  0 0  0  0 3 0.50",
    "1  64 gelu  64 48 0.05 0.25 0.075 4 0.30 pbld 0.05 0.07 6 32 0  0  0 3 0.65",
    "2 128 mish  48 96 0.15 0.30 0.010 4 0.30 none 0.10 0.10 2  0 0  0  0 3 0.80",
    "3  64 selu  64 96 0.06 0.05 0.008 1 0.30 pbld 0.08 0.44 4  0 0 16  0 3 1.00",
    "0  64 mish  48 96 0.25 0.00 0.060 2 0.10 none 0.10 0.10 2  9 0  0  0 3 1.00",
    "0  64 mish  48 64 0.08 0.00 0.018 4 0.30 pbld 0.30 0.11 4  9 0  0  0 3 1.00",
    "1  64 mish  16 64 0.05 0.10 0.018 6 0.10 none 0.10 0.10 2  9 1  0 16 2 1.00",
    "1 128 selu  64 64 0.05 0.00 0.006 6 1.00 pbld 4.40 0.45 4  0 0  0  0 3 1.00",
    "3  64 mish  64 64 0.20 0.20 0.020 6 1.00 pbld 0.60 0.25 4 32 1  0  0 3 0.50",
    "3  64 selu  64 96 0.06 0.05 0.008 1 0.30 pbld 0.08 0.44 4  0 0 16  0 3 0.65",
    "1  32 silu  32 64 0.21 0.05 0.016 6 0.15 pbld 5.50 0.04 2  9 1  0  0 3 1.00",
    "1  96 silu  96 64 0.17 0.00 0.006 6 0.15 pbld 0.17 0.40 4  0 1  0  0 3 1.00",
    "1  32 selu  64 64 0.05 0.35 0.050 6 1.00 pbld 0.10 0.05 2 32 1  0  0 3 1.00",
    "1  32 silu  32 64 0.21 0.05 0.016 6 0.15 pbld 5.50 0.04 2  9 1  0  0 3 0.50",
    "0  64 mish  16 64 0.08 0.00 0.018 4 0.30 pbld 25.0 0.05 4  9 0  0  0 3 1.00",
    "1  96 selu  32 32 0.15 0.00 0.015 2 0.15 pbld 0.08 0.33 4  0 0  0  0 3 1.00",
    "3  64 mish  64 64 0.20 0.20 0.020 6 1.00 pbld 0.60 0.25 4 32 1  0  0 3 1.00",
    "2 128 relu  32 96 0.06 0.45 0.090 1 0.15 pbld 0.08 0.38 4  0 0  0  0 3 1.00",
    "2 128 gelu  48 64 0.11 0.45 0.025 1 0.30 pbld 4.00 0.06 6  0 1  0  0 3 1.00",
    "2 128 mish  16 64 0.04 0.10 0.050 4 0.15 pbld 0.27 0.38 3  9 0  8  0 3 1.00",
    _LONG_RUN,
    "3  64 relu  32 64 0.24 0.10 0.040 2 0.30 pl   2.50 0.07 6  0 0  0  0 3 1.00",
    "2 128 mish  64 96 0.23 0.35 0.110 4 0.15 pbld 0.18 0.06 4  0 1  8  0 3 1.00",
    "2  64 mish  64 64 0.10 0.20 0.010 5 1.00 pbld 4.00 0.30 3  0 0  0  0 3 1.00",
    "1  32 mish  16 48 0.19 0.30 0.056 2 0.30 none 0.10 0.10 2 32 0  0  8 4 1.00",
    "2 128 gelu  64 96 0.10 0.00 0.100 2 0.15 none 0.10 0.10 2 32 0  0  0 3 1.00",
    "3  96 gelu  32 48 0.10 0.00 0.006 2 1.00 pbld 0.80 0.35 4  0 1  0  0 3 1.00",
)
# These come first on a long table, where more passes gain more than wider layers do.
_LONG_MIX = (
    "3  64 mish  48 64 0.15 0.10 0.020 2 0.30 pbld 0.50 0.15 4  9 0  0  0 3 1.00",
    "1  32 selu  16 64 0.05 0.35 0.050 6 0.30 pbld 0.10 0.05 2  0 1  0  0 3 1.00",
    _DEEP_TREES,
    "3  40 mish 128 64 0.13 0.03 0.010 2 0.30 pbld 1.90 0.18 8  0 0  8  0 3 1.00",
    "3  48 silu  64 64 0.24 0.00 0.015 4 0.30 pbld 4.00 0.28 6  9 0  0  0 3 1.00",
    "4  40 gelu  80 64 0.20 0.05 0.025 2 0.30 pbld 2.30 0.10 4  0 1  0  0 3 1.00",
    _LONG_RUN,
)
_SHARED: dict[str, Any] = {"epochs": 16, "betas": (0.9, 0.98)}
_USUAL_ROWS, _USUAL_FOLDS, _LONG_TABLE = 1500, 5, 10_000
_CLASSIFIERS_LR_FACTOR = 0.4
# Where the learning rate's four cycles end, in sixteenths of the fit.
_CYCLE_ENDS = (1, 3, 7, 16)
# For each member of a fold, this many more train on all rows. More of them gain less than further
# recipes do in the same time.
REFIT_SHARE = 0.2
# The folds get the work of a default fit with this much more in each step. The whole ensemble
# then takes about three quarters of the time of pytabkit's fit, on two cores.
_PEERS_STEP = 1.7e8


def settings_for(n_rows: int, n_columns: int, is_classification: bool) -> list[dict[str, Any]]:
    """More rows get larger batches, wider layers and embeddings, more passes and less decay.

    Very few rows get more passes too.
    """
    size = n_rows / _USUAL_ROWS
    batch_factor, growth = min(max(size**0.5, 0.5), 8), min(max(size / 2, 1) ** 0.3, 4)
    passes_factor = min(max(0.25 / size, 1), 4) * min(growth, 1.5)
    lines = dict.fromkeys((*_LONG_MIX, *_MIX) if n_rows >= _LONG_TABLE else _MIX)
    mix = list(map(_read, lines))
    for each in mix:
        reach = each.pop("reach")
        each["max_inputs"] = max(round(n_columns**reach), 2) if reach < 1 else None
        each["rank_numbers"] = bool(each["rank_numbers"])
        # Waves this short tell a column's values apart, which takes more of them.
        each["plr_hidden_1"] = 48 if each["plr_sigma"] > 10 else 16
        each["embedding_size"] = round(4 * growth)
        each["passes_per_epoch"] = round(each.pop("passes") * passes_factor / _SHARED["epochs"])
        each["batch_size"] = 16 * round(each["batch_size"] * batch_factor / 16)
        each["hidden_width"] = 32 * round(each["hidden_width"] * growth / 32)
        each["wd"] /= max(batch_factor, 1) ** 0.5
        each["lr"] *= _CLASSIFIERS_LR_FACTOR if is_classification else 1
    return [each | _SHARED for each in mix]


def _read(line: str) -> dict[str, Any]:
    values = (each if each.isalpha() else literal_eval(each) for each in line.split())
    return dict(zip(_COLUMNS, values, strict=True))


def snapshot_epochs(recipe: Recipe) -> tuple[int, ...]:
    return tuple(sorted({ceil(recipe.epochs * end / 16) for end in _CYCLE_ENDS}))


def affordable(recipes: Sequence[Recipe], default: Recipe, job: RealMLPJob) -> list[Recipe]:
    """The first recipe, and each further one that the budget still holds.

    Work is counted and not timed, so that every machine makes the same choice.
    """
    n_rows = len(job.rows.y) * (1 - 1 / _USUAL_FOLDS)
    budget = _work(default, job, n_rows, _PEERS_STEP)
    chosen: list[Recipe] = []
    for recipe in recipes:
        work = _USUAL_FOLDS * _work(recipe, job, n_rows)
        if work <= budget or not chosen:
            chosen.append(recipe)
            budget -= work
    return chosen


def _work(recipe: Recipe, job: RealMLPJob, n_rows: float, for_a_step: float = 2e4) -> float:
    """One member's, in rows × dense weights. The factors are from a fit to measured times."""
    scaler = TableScaler(job.columns, recipe)
    # Numbers come first, so these are the costliest inputs that could be chosen.
    chosen = range(min(recipe.max_inputs or 0, scaler.n_inputs))
    network = ScaledNetwork(recipe, scaler, job.head, chosen).network
    n_values = network.n_features + recipe.n_hidden_layers * recipe.hidden_width
    if network.periodic is not None:
        n_values += len(network.periodic.weight) * recipe.plr_hidden_1
    batch_size = min(recipe.batch_size, n_rows)
    update = 24 * sum(tensor.numel() for tensor in network.parameters())
    step = batch_size * (network.n_dense_weights + 40 * n_values) + update + for_a_step
    trees = recipe.n_trees * _tree_work(n_rows, len(chosen) or scaler.n_inputs, recipe.tree_depth)
    if chosen:
        trees += N_RANKING_TREES * _tree_work(n_rows, scaler.n_inputs, RANKING_DEPTH)
    return recipe.epochs * (recipe.passes_per_epoch * n_rows // batch_size) * step + trees + 2e8


def _tree_work(n_rows: float, n_inputs: int, depth: int) -> float:
    return 500 * prod(seen_by_a_split(n_rows, n_inputs)) * depth + 1.6e7
