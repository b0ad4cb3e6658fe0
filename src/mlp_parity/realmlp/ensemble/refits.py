"""Members that train on all rows, and take the place of those that held some out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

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
    """Return the candidates with new members, and how many of those were trained.

    Each recipe gets one, and the rest go by weight. One that time ran out on keeps its folds.
    """
    shares: dict[Recipe, float] = defaultdict(float)
    for candidate, weight in zip(candidates, weights, strict=True):
        shares[candidate.recipe] += abs(weight)
    recipes = sorted(shares, key=shares.__getitem__, reverse=True)
    ends = np.cumsum([shares[each] for each in recipes]) / sum(shares.values())
    ends *= max(n_refits - len(recipes), 0)
    counts = 1 + np.diff(ends.round(), prepend=0).astype(int)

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
    trained, refits = iter(train(jobs)), {}
    for each in jobs:
        whole = [one for one in islice(trained, each.n_members) if one and one.is_whole]
        if len(whole) == each.n_members:
            refits[each.recipe] = whole
    renewed = [each._replace(members=refits.get(each.recipe, each.members)) for each in candidates]
    return renewed, sum(map(len, refits.values()))
