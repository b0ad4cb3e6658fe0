"""The fit of one recipe: from an estimator's parameters and its data to a job, and its members."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from mlp_parity.common.devices import resolve_device
from mlp_parity.common.weights import checked_sample_weight
from mlp_parity.realmlp.base import BaseRealMLP
from mlp_parity.realmlp.model.ensemble import Ensemble
from mlp_parity.realmlp.recipe import (
    AT_LEAST_ONE,
    DEFAULT_BETAS,
    FRACTION,
    RECIPE_CONSTRAINTS,
    Recipe,
)
from mlp_parity.realmlp.tables.encoder import TableEncoder
from mlp_parity.realmlp.tables.reading import RawTable, read_table
from mlp_parity.realmlp.tables.targets import read_groups
from mlp_parity.realmlp.training.job import RealMLPJob, Rows
from mlp_parity.realmlp.training.losses import SmoothedLoss
from mlp_parity.realmlp.training.members import Crew, start_run, train_member, train_members
from mlp_parity.realmlp.training.scoring import HeldOutScorer


class SingleRealMLP(BaseRealMLP):
    """A subclass supplies the target's encoding and the loss."""

    _parameter_constraints: ClassVar = BaseRealMLP._parameter_constraints | {
        **RECIPE_CONSTRAINTS,
        "validation_fraction": [FRACTION],
        "n_members": [AT_LEAST_ONE],
        "optimizer": [callable, None],
        "loss": [callable, None],
        "callbacks": [list, tuple, None],
    }
    # Pickles of earlier releases lack these parameters.
    validation_metric, passes_per_epoch, rank_numbers = None, 1, False
    n_components, init_scale, n_trees, tree_depth, max_inputs = 0, 1.0, 0, 3, None
    # The gate puts a run that shows its steps here.
    _start_run: Any = staticmethod(start_run)

    def _fit(self, X: Any, y: Any, weight: Any, X_val: Any, y_val: Any, groups: Any) -> None:
        job, encoder, target = self._plan(X, y, weight, X_val, y_val, groups)
        crew = Crew(self._start_run, self.progress_bar)
        if job.n_members == 1:
            trained = [train_member(job, 0, crew)]
        else:
            trained = list(filter(None, train_members([job], crew, self.n_jobs)))
        model = Ensemble(each.model for each in trained)
        self._adopt(encoder, target, model, [each.history for each in trained])

    def _plan(
        self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, groups: Any = None
    ) -> tuple[RealMLPJob, TableEncoder, Any]:
        self._check_settings()
        recipe = Recipe.of(self.get_params(deep=False))
        objective, device = self._objective(), resolve_device(self.device)
        if y is None:
            raise ValueError("RealMLP requires y to be passed, but the target y is None.")
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass X_val and y_val together, or neither.")
        if groups is not None and X_val is not None:
            raise ValueError("groups decides how X is split, and with X_val it is not. Pass one.")

        table = read_table(X, with_dtypes=True)
        held = None if X_val is None else read_table(X_val, with_dtypes=True)
        encoder = TableEncoder.learn(table, held, self.categorical_features)
        target, encoded_y, encoded_y_val = self._read_targets(y, y_val)
        weight = checked_sample_weight(sample_weight, table.n_rows)
        if weight is not None and weight.min() < 0:
            raise ValueError("Negative values in data passed to sample_weight.")
        rows = self._rows(encoder, table, encoded_y, weight, "")
        if groups is not None:
            rows = rows._replace(group=read_groups(groups, table.n_rows))
        class_weights = self._class_weights(target, encoded_y, weight)
        validation = None
        if held is not None:
            validation = self._rows(encoder, held, encoded_y_val, None, "_val").weighted(
                class_weights
            )
        rows, head, score = rows.weighted(class_weights), self._head(target), None
        if self.validation_metric is not None:
            score = HeldOutScorer.checked(self.validation_metric, target, rows, head.n_outputs)
        job = RealMLPJob(
            recipe=recipe,
            columns=encoder.columns,
            head=head,
            objective=objective,
            has_custom_loss=self.loss is not None,
            rows=rows,
            validation=validation,
            validation_fraction=float(self.validation_fraction),
            seed=self._seed(),
            n_members=int(self.n_members),
            device=device,
            optimizer=self.optimizer,
            callbacks=list(self.callbacks or ()),
            score=score,
        )
        return job, encoder, target

    def _check_settings(self) -> None:
        if self.optimizer is not None and tuple(self.betas) != DEFAULT_BETAS:
            raise ValueError("betas is for the built-in Adam. Give your optimizer its own betas.")
        if isinstance(self.loss, type):
            raise ValueError(f"loss must be an instance, such as {self.loss.__name__}().")

    def _rows(
        self, encoder: TableEncoder, table: RawTable, y: np.ndarray, weight: Any, suffix: str
    ) -> Rows:
        if table.n_rows != len(y):
            raise ValueError(
                f"X{suffix} and y{suffix} have inconsistent numbers of samples: "
                f"{table.n_rows} and {len(y)}."
            )
        encoded = encoder.encode(table, type(self).__name__)
        return Rows(encoded, y, np.arange(len(y)), None, weight, weight)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(0, 2**31 - 1))

    def _read_targets(self, y: Any, y_val: Any) -> tuple[Any, np.ndarray, Any]:
        """Return a description of the target that can be saved, and `y` and `y_val` encoded."""
        raise NotImplementedError

    def _objective(self) -> SmoothedLoss:
        raise NotImplementedError

    def _class_weights(self, target: Any, y: np.ndarray, weight: Any) -> np.ndarray | None:
        return None
