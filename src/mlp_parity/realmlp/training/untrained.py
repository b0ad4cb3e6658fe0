"""The parts of a member that are fitted before its network: scaling, choice of inputs, trees."""

import copy

import torch
from torch import Tensor

from mlp_parity.realmlp.model.boosting import Lesson
from mlp_parity.realmlp.model.choice import most_useful
from mlp_parity.realmlp.model.ensemble import ScaledNetwork
from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.training.job import RealMLPJob, Rows
from mlp_parity.realmlp.training.randomness import Stream
from mlp_parity.realmlp.training.scoring import as_predictions


def untrained_member(
    job: RealMLPJob, rows: Rows, stream: Stream
) -> tuple[ScaledNetwork, tuple[Tensor, Tensor]]:
    """Return the member, and its scaler's outputs for the training `rows`."""
    recipe, table, y = job.recipe, torch.tensor(rows.table), torch.tensor(rows.y)
    scaler = job.scaler or TableScaler(job.columns, recipe).fit(table)
    inputs: tuple[Tensor, Tensor] = scaler(table)
    head = copy.deepcopy(job.head)
    head.fit(y)

    def lesson() -> Lesson:
        target = as_predictions(head.training_target(y).numpy(), head.n_outputs)
        return Lesson(target, rows.fit_weight, stream.seed())

    chosen = most_useful(*inputs, lesson(), recipe.max_inputs) if recipe.max_inputs else ()
    member = ScaledNetwork(recipe, scaler, head, chosen)
    if recipe.n_trees:
        member.trees.fit(*(member.choice(*inputs) if chosen else inputs), lesson())
    return member, inputs
