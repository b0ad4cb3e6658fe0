"""The ensemble's fit: each recipe on its folds, the weights, and the best recipes on all rows."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from math import ceil, inf
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils._param_validation import Interval

from mlp_parity.common.params import refuse_unknown
from mlp_parity.common.progress import member_bar
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.realmlp.base import BaseRealMLP
from mlp_parity.realmlp.ensemble import mix
from mlp_parity.realmlp.ensemble.calibration import calibrate
from mlp_parity.realmlp.ensemble.pools import RecipePool, pools_of
from mlp_parity.realmlp.ensemble.weighting import greedy_weights
from mlp_parity.realmlp.model.ensemble import Ensemble
from mlp_parity.realmlp.recipe import AT_LEAST_ONE, Recipe
from mlp_parity.realmlp.single import SingleRealMLP
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.members import Crew, TrainedMember, train_members
from mlp_parity.realmlp.training.scoring import HeldOutScorer, negative_squared_error
from mlp_parity.realmlp.training.splits import deal_folds

# Each takes memory, and slows every prediction.
_MOST_MEMBERS = 1000
# The shares of the time limit at which each stage ends.
_FOLDS_END, _WEIGHTS_END, _REFITS_END = 0.75, 0.82, 0.94
_RESULTS = ("held_out_predictions_", "held_out_score_", "n_members_")


class BaseRealMLPEnsemble(BaseRealMLP):
    """A subclass names the single estimator, which reads the data and plans the members."""

    _single: ClassVar[type[SingleRealMLP]]
    _parameter_constraints: ClassVar = BaseRealMLP._parameter_constraints | {
        "time_limit": [Interval(Real, 0, None, closed="neither"), None],
        "n_members": [AT_LEAST_ONE, None],
        "n_folds": [Interval(Integral, 2, None, closed="left")],
        "member_params": [Mapping, None],
    }
    batch_size_predict = 4096

    def _fit(self, X: Any, y: Any, weight: Any, X_val: Any, y_val: Any, groups: Any) -> None:
        started, limit = time.time(), self.time_limit or inf
        single = self._single_estimator()
        job, encoder, target = single._plan(X, y, weight, X_val, y_val, groups)
        job = replace(job, n_members=self._usable_folds(job))
        recipes, n_sets = self._recipes(single, job)
        # Given validation rows, members train on all rows already. Callbacks may need held ones.
        refit_share = 0 if job.validation or job.callbacks else mix.REFIT_SHARE
        n_planned = n_sets * job.n_members
        n_planned += int(refit_share * n_planned)
        seeds = np.random.default_rng(job.seed)

        with member_bar(None if self.time_limit else n_planned, self.progress_bar) as on_member:

            def train(jobs: Iterable[RealMLPJob], end: float) -> list[TrainedMember | None]:
                crew = Crew(deadline=started + end * limit)
                return train_members(jobs, crew, self.n_jobs, on_member)

            pools = pools_of(job, train(islice(_jobs(job, recipes, seeds), n_sets), _FOLDS_END))
            rows = (job.validation or job.rows).take(pools[0].counts > 0)
            candidates = [pool.predictions() for pool in pools]
            weights = greedy_weights(candidates, rows, job.score, started + _WEIGHTS_END * limit)
            n_refits = int(refit_share * sum(len(pool.members) for pool in pools))
            if n_refits and time.time() < started + _REFITS_END * limit:
                _refit(job, pools, weights * n_refits, seeds, partial(train, end=_REFITS_END))

        heaviest = [i for i in np.argsort(-weights, kind="stable") if weights[i]]
        kept = [each for i in heaviest for each in pools[i].shared_out(weights[i])]
        model = Ensemble((each.model for _, each in kept), [share for share, _ in kept])
        mean = np.average(candidates, axis=0, weights=weights)
        with torch_threads():
            predictions = calibrate(model, mean, rows, job)
        metric = self.validation_metric or ("accuracy" if is_classifier(self) else "r2")
        score = HeldOutScorer(get_scorer(metric), target)(predictions, rows)
        held_out = np.full((len(np.asarray(y if y_val is None else y_val)), mean.shape[1]), np.nan)
        held_out[rows.position] = predictions

        self._adopt(encoder, target, model, [each.history for _, each in kept])
        self.held_out_predictions_ = self._shaped(held_out)
        self.held_out_score_ = score if score > -inf else np.nan
        self.n_members_ = sum(len(pool.members) + len(pool.refits) for pool in pools)

    def _recipes(self, single: SingleRealMLP, job: RealMLPJob) -> tuple[list[Recipe], int]:
        """Return the recipes to go round, and how many sets of folds to train at most."""
        params, fixed = single.get_params(deep=False), dict(self.member_params or {})
        settings = mix.settings_for(len(job.rows.y), is_classifier(self))
        recipes = [Recipe.of(params | each | fixed) for each in settings]
        if self.n_members or self.time_limit:
            return recipes, ceil((self.n_members or _MOST_MEMBERS) / job.n_members)
        recipes = mix.affordable(recipes, Recipe.of(self._single().get_params()), job)
        return recipes, len(recipes)

    def _single_estimator(self) -> SingleRealMLP:
        own, fixed = self.get_params(deep=False), dict(self.member_params or {})
        known = self._single().get_params().keys()
        refuse_unknown(fixed, known, "name in member_params")
        if taken := sorted(fixed.keys() & {*own, "validation_fraction"}):
            raise ValueError(f"member_params cannot set {taken}, which the ensemble decides.")
        shared = {name: own[name] for name in own.keys() & known - {"n_members"}}
        unsmoothed = {"ls_eps": 0.0} if is_classifier(self) else {}
        single = self._single(**unsmoothed | shared | fixed)
        single._validate_params()
        return single

    def _usable_folds(self, job: RealMLPJob) -> int:
        rows = job.rows
        if job.validation is not None:
            return int(self.n_folds)
        n_units = len(rows.y) if rows.group is None else len(np.unique(rows.group))
        if n_units < 2:
            unit = "sample" if rows.group is None else "group"
            raise ValueError(f"The ensemble holds out a part of X, but X has only 1 {unit}.")
        return min(int(self.n_folds), n_units)

    def _adopt(self, *fitted: Any) -> None:
        super()._adopt(*fitted)
        self.weights_ = np.array(self._model.weights)

    def _export_state(self) -> dict[str, Any]:
        return super()._export_state() | {name: getattr(self, name) for name in _RESULTS}

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        for name in _RESULTS:
            setattr(self, name, state[name])


def _jobs(
    job: RealMLPJob, recipes: Sequence[Recipe], seeds: np.random.Generator
) -> Iterator[RealMLPJob]:
    """Go round the mix without end, with new folds and seeds for each recipe."""
    score = job.score or (None if job.has_custom_loss else negative_squared_error)
    for recipe in cycle(recipes):
        seed, folds = int(seeds.integers(2**31)), None
        if job.validation is None:
            folds = deal_folds(job.rows.y, job.rows.group, job.n_members, seed)
        yield replace(job, recipe=recipe, seed=seed, folds=folds, score=score)


def _refit(
    job: RealMLPJob,
    pools: Sequence[RecipePool],
    quotas: np.ndarray,
    seeds: np.random.Generator,
    train: Callable[[Iterable[RealMLPJob]], list[TrainedMember | None]],
) -> None:
    """Give each pool its quota of members that train on all rows, rounded so as to keep the sum."""
    counts = np.diff(quotas.cumsum().round(), prepend=0).astype(int).tolist()
    chosen = [(pool, n) for pool, n in zip(pools, counts, strict=True) if n]
    trained = train([pool.refit_job(job, n, int(seeds.integers(2**31))) for pool, n in chosen])
    owners = (pool for pool, n in chosen for _ in range(n))
    for pool, member in zip(owners, trained, strict=False):
        if member and member.is_whole:
            pool.refits.append(member)
