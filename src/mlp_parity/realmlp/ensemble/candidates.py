"""The members of one recipe: those trained on its folds, and those trained on all rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.members import TrainedMember

# A member that saw every row counts as this many that saw a part.
_REFIT_WEIGHT = 3


class RecipePool:
    """`counts` says how many members held out each row."""

    def __init__(self, n_rows: int, n_outputs: int) -> None:
        self.members: list[TrainedMember] = []
        self.refits: list[TrainedMember] = []
        self.counts, self._sums = np.zeros(n_rows), np.zeros((n_rows, n_outputs))

    def add(self, member: TrainedMember) -> None:
        assert member.held_out is not None
        self._sums[member.held_out.rows] += member.held_out.predictions
        self.counts[member.held_out.rows] += 1
        self.members.append(member)

    def predictions(self) -> np.ndarray:
        """For each row that was held out, the mean of the members that did so."""
        return self._sums[self.counts > 0] / self.counts[self.counts > 0, None]

    def refit_job(self, job: RealMLPJob, n_members: int, seed: int) -> RealMLPJob:
        """Train on all rows, up to the epoch that was best over all the folds together."""
        histories = [member.history for member in self.members]
        merits = [
            (
                sum(each.validation_scores[epoch] for each in histories if each.validation_scores),
                -sum(each.validation_losses[epoch] for each in histories),
            )
            for epoch in range(min(len(each.losses) for each in histories))
        ]
        return replace(
            job,
            recipe=replace(self.members[0].model.recipe, patience=None),
            validation_fraction=0,
            score=None,
            last_epoch=merits.index(max(merits)) + 1,
            n_members=n_members,
            seed=seed,
        )

    def shared_out(self, weight: float) -> list[tuple[float, TrainedMember]]:
        share = float(weight) / (len(self.members) + _REFIT_WEIGHT * len(self.refits))
        refits = [(_REFIT_WEIGHT * share, each) for each in self.refits]
        return [(share, each) for each in self.members] + refits


def pools_of(job: RealMLPJob, trained: Sequence[TrainedMember | None]) -> list[RecipePool]:
    """Pool the whole sets of folds. If time ran out within the first, make do with what it has."""
    size = job.n_members
    sets = [trained[start : start + size] for start in range(0, len(trained), size)]
    whole = [[each for each in members if each and each.is_whole] for members in sets]
    usable = [each for each in whole if len(each) == size]
    n_rows, pools = len((job.validation or job.rows).y), {}
    for members in usable or [whole[0] or list(filter(None, sets[0]))]:
        recipe = members[0].model.recipe
        if recipe not in pools:
            pools[recipe] = RecipePool(n_rows, job.head.n_outputs)
        for member in members:
            pools[recipe].add(member)
    return list(pools.values())
