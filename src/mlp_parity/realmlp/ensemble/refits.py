"""Members that train on all rows, for the recipes that got a weight."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from mlp_parity.realmlp.ensemble import mix
from mlp_parity.realmlp.ensemble.candidates import Candidate
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.members import TrainedMember

Train = Callable[[Iterable[RealMLPJob]], list[TrainedMember | None]]


def refitted(
    job: RealMLPJob,
    candidates: Sequence[Candidate],
    weights: Sequence[float],
    n_refits: int,
    seeds: np.random.Generator,
    train: Train,
) -> tuple[list[Candidate], int]:
    """Share out the refits by weight. Return the candidates with theirs, and how many ended."""
    shares: dict[Recipe, float] = defaultdict(float)
    for candidate, weight in zip(candidates, weights, strict=True):
        shares[candidate.recipe] += abs(weight)
    recipes = sorted(shares, key=shares.__getitem__, reverse=True)
    ends = np.cumsum([shares[each] for each in recipes]) / sum(shares.values())
    counts = np.diff((n_refits * ends).round(), prepend=0).astype(int)

    jobs = []
    for recipe, count in zip(recipes, counts.tolist(), strict=True):
        own = [each for each in candidates if each.recipe == recipe]
        epochs = mix.snapshot_epochs(recipe)[: max(each.stage for each in own) + 1]
        jobs.append(
            replace(
                job,
                recipe=recipe,
                scaler=own[0].members[0].model.features,
                snapshot_epochs=epochs,
                validation_fraction=0,
                score=None,
                n_members=count,
                seed=int(seeds.integers(2**31)),
            )
        )
    whole = [each for each in train(jobs) if each and each.is_whole]
    return [
        each._replace(refits=[one for one in whole if one.model.recipe == each.recipe])
        for each in candidates
    ], len(whole)
