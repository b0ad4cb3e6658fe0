"""The candidates for a weight: the members of one recipe, as they were after one epoch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from mlp_parity.realmlp.model.ensemble import ScaledNetwork
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.members import TrainedMember


class Candidate(NamedTuple):
    """`stage` counts the members' snapshots."""

    members: list[TrainedMember]
    stage: int

    @property
    def recipe(self) -> Recipe:
        return self.members[0].model.recipe

    def predictions(self, n_rows: int) -> np.ndarray:
        """For each row, the mean of the members that held it out, or NaN if none did."""
        counts = np.zeros((n_rows, 1))
        sums = np.zeros((n_rows, self.members[0].model.head.n_outputs))
        for member in self.members:
            outputs = member.snapshots[self.stage].held_outputs
            assert outputs is not None
            sums[member.held_rows] += member.model.head(outputs).numpy()
            counts[member.held_rows] += 1
        return sums / np.where(counts, counts, np.nan)

    def networks(self) -> list[tuple[ScaledNetwork, MemberHistory]]:
        networks = []
        for member in self.members:
            trained, snapshot = member.model, member.snapshots[self.stage]
            model = ScaledNetwork(trained.recipe, trained.features, trained.head)
            with torch.no_grad():
                snapshot.restore(model.network)
            networks.append((model, replace(member.history, best_epoch=snapshot.epoch)))
        return networks


def candidates_of(job: RealMLPJob, trained: Sequence[TrainedMember | None]) -> list[Candidate]:
    """Pool the whole sets of folds. If time ran out within the first, make do with what it has."""
    size = job.n_members
    sets = [trained[start : start + size] for start in range(0, len(trained), size)]
    whole = [[each for each in members if each and each.is_whole] for members in sets]
    usable = [each for each in whole if len(each) == size]
    pools: dict[Recipe, list[TrainedMember]] = {}
    for members in usable or [whole[0] or list(filter(None, sets[0]))]:
        pools.setdefault(members[0].model.recipe, []).extend(members)
    return [
        Candidate(members, stage)
        for members in pools.values()
        for stage in range(len(members[0].snapshots))
    ]
