"""The ensemble's fit: each recipe on its folds, the weights, and those recipes on all rows."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice
from math import ceil, inf
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils._param_validation import Interval

from mlp_parity.common.params import refuse_unknown
from mlp_parity.common.progress import member_bar
from mlp_parity.common.threads import one_blas_thread
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.realmlp.base import BaseRealMLP
from mlp_parity.realmlp.ensemble import mix
from mlp_parity.realmlp.ensemble.calibration import calibrate
from mlp_parity.realmlp.ensemble.candidates import Candidate, candidates_of, weigh
from mlp_parity.realmlp.ensemble.refits import refitted
from mlp_parity.realmlp.model.ensemble import Ensemble
from mlp_parity.realmlp.model.features import TableScaler
from mlp_parity.realmlp.recipe import AT_LEAST_ONE, Recipe
from mlp_parity.realmlp.single import SingleRealMLP
from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.members import Crew, TrainedMember, train_members
from mlp_parity.realmlp.training.scoring import HeldOutScorer, negative_squared_error
from mlp_parity.realmlp.training.splits import deal_folds

# Each takes memory, and slows every prediction.
_MOST_MEMBERS = 1000
# Shares of the time limit.
_TRAINING_ENDS, _WEIGHTING_TAKES = 0.93, 0.07
# Beside a fold's member, one on all rows takes this much longer.
_REFIT_COST = 1.3
_RESULTS = ("held_out_predictions_", "held_out_score_", "n_members_")


class _Ends(NamedTuple):
    """When no further set of folds starts, and when folds and refits are cut short."""

    new_sets: float
    folds: float
    refits: float

    @classmethod
    def of(cls, started: float, limit: float, refit_share: float) -> Self:
        folds = _TRAINING_ENDS - _WEIGHTING_TAKES
        shares = folds / (1 + _REFIT_COST * refit_share), folds, _TRAINING_ENDS
        return cls(*(started + limit * share for share in shares))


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
        # Given validation rows, members train on all rows already. Stopping needs held-out ones.
        needs_folds = job.validation or job.callbacks or job.recipe.patience
        refit_share = 0 if needs_folds else mix.REFIT_SHARE
        n_planned = int(n_sets * job.n_members * (1 + refit_share))
        seeds, ends = np.random.default_rng(job.seed), _Ends.of(started, limit, refit_share)

        with member_bar(None if self.time_limit else n_planned, self.progress_bar) as on_member:

            def train(jobs: Iterable[RealMLPJob], end: float) -> list[TrainedMember | None]:
                return train_members(jobs, Crew(deadline=end), self.n_jobs, on_member)

            trained = train(islice(_jobs(job, recipes, seeds, ends.new_sets), n_sets), ends.folds)
            candidates = candidates_of(job, trained)
            n_members = sum(len(each.members) for each in candidates if each.stage == 0)
            rows, chosen, weights, blended = weigh(job, candidates, limit * _WEIGHTING_TAKES)
            if (n_refits := int(refit_share * n_members)) and time.time() < ends.refits:
                on_time = partial(train, end=ends.refits)
                chosen, n_refits = refitted(job, chosen, weights, n_refits, seeds, on_time)
                n_members += n_refits

        with torch_threads():
            model, histories = _assemble(chosen, weights)
            predictions = calibrate(model, blended, rows)
        metric = self.validation_metric or ("accuracy" if is_classifier(self) else "r2")
        score = HeldOutScorer(get_scorer(metric), target)(predictions, rows)
        n_rows = len(np.asarray(y if y_val is None else y_val))
        held_out = np.full((n_rows, predictions.shape[1]), np.nan)
        held_out[rows.position] = predictions

        self._adopt(encoder, target, model, histories)
        self.held_out_predictions_ = self._shaped(held_out)
        self.held_out_score_ = score if score > -inf else np.nan
        self.n_members_ = n_members

    def _recipes(self, single: SingleRealMLP, job: RealMLPJob) -> tuple[list[Recipe], int]:
        """Return the recipes to go round, and how many sets of folds to train at most."""
        params, fixed = single.get_params(deep=False), dict(self.member_params or {})
        settings = mix.settings_for(len(job.rows.y), len(job.columns), is_classifier(self))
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
    job: RealMLPJob, recipes: Sequence[Recipe], seeds: np.random.Generator, end: float
) -> Iterator[RealMLPJob]:
    """Go round the mix until `end`, with new folds and seeds for each recipe."""
    score = job.score or (None if job.has_custom_loss else negative_squared_error)
    scalers = {}
    for recipe in cycle(recipes):
        # A scaler sees no target, so one that is fitted to all rows serves every fold.
        if (settings := TableScaler.settings(recipe)) not in scalers:
            with torch_threads(), one_blas_thread():
                table = torch.tensor(job.rows.table)
                scalers[settings] = TableScaler(job.columns, recipe).fit(table)
        seed, folds = int(seeds.integers(2**31)), None
        if job.validation is None:
            folds = deal_folds(job.rows.y, job.rows.group, job.n_members, seed)
        yield replace(
            job,
            recipe=recipe,
            seed=seed,
            folds=folds,
            score=score,
            snapshot_epochs=mix.snapshot_epochs(recipe),
            scaler=scalers[settings],
        )
        if time.time() > end:
            return


def _assemble(
    candidates: Sequence[Candidate], weights: Sequence[float]
) -> tuple[Ensemble, list[MemberHistory]]:
    kept = chain.from_iterable(map(Candidate.shared_out, candidates, weights))
    networks, shares, histories = map(list, zip(*kept, strict=True))
    return Ensemble(networks, shares), histories
