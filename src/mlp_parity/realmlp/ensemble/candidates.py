"""The candidates for a weight: the members of one recipe, as they were after one epoch."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from mlp_parity.common.threads import one_blas_thread
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.realmlp.ensemble.cross_fitting import cross_fitted
from mlp_parity.realmlp.model.ensemble import ScaledNetwork
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.job import RealMLPJob, Rows
from mlp_parity.realmlp.training.members import TrainedMember
from mlp_parity.realmlp.training.scoring import score_by_loss

# A member that saw every row counts as this many that saw a part.
_REFIT_WEIGHT = 2


class Candidate(NamedTuple):
    """`stage` counts the snapshots. `members` held out a fold, and `refits` trained on all rows."""

    members: list[TrainedMember]
    stage: int
    refits: Sequence[TrainedMember] = ()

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

    def shared_out(self, weight: float) -> Iterator[tuple[ScaledNetwork, float, MemberHistory]]:
        parts = [1] * len(self.members) + [_REFIT_WEIGHT] * len(self.refits)
        for member, part in zip([*self.members, *self.refits], parts, strict=True):
            trained, snapshot = member.model, member.snapshots[self.stage]
            model = ScaledNetwork(trained.recipe, trained.features, trained.head, trained.chosen)
            model.trees = trained.trees
            with torch.no_grad():
                snapshot.restore(model.network)
            history = replace(member.history, best_epoch=snapshot.epoch)
            yield model, weight * part / sum(parts), history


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


def weigh(
    job: RealMLPJob, candidates: Sequence[Candidate], seconds: float
) -> tuple[Rows, list[Candidate], list[float], np.ndarray]:
    """Return the held-out rows, the candidates with a weight, those weights, and a blend."""
    deadline, rows = time.time() + seconds, job.validation or job.rows
    with torch_threads(), one_blas_thread():
        is_held = ~np.isnan(candidates[0].predictions(len(rows.y))[:, 0])
        predictions = [each.predictions(len(rows.y))[is_held] for each in candidates]
        rows = rows.take(is_held)
        score = job.score or (score_by_loss(job) if job.has_custom_loss else None)
        weights, blended = cross_fitted(job.head, predictions, rows, job.seed, score, deadline)
    heaviest = [i for i in np.argsort(-weights, kind="stable") if weights[i]]
    return rows, [candidates[i] for i in heaviest], weights[heaviest].tolist(), blended
