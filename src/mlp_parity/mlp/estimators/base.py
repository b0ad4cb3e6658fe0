"""Fitting, for the regressor and the classifier alike."""

import copy
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import joblib
import numpy as np
from sklearn.utils import check_random_state

from mlp_parity.common.archive import storable
from mlp_parity.common.progress import epoch_bar
from mlp_parity.mlp import lbfgs
from mlp_parity.mlp.checkpoint import Checkpoint
from mlp_parity.mlp.engines import build_engine, choose_engine
from mlp_parity.mlp.estimators.inputs import InputChecks
from mlp_parity.mlp.estimators.parameters import Parameters
from mlp_parity.mlp.estimators.reporting import print_epoch, warn_unless_converged
from mlp_parity.mlp.job import Extras, Job, Table
from mlp_parity.mlp.rules.architecture import Architecture, hidden_sizes, pack
from mlp_parity.mlp.rules.batches import BatchPlan, resolve_batch_size, split_rows
from mlp_parity.mlp.rules.optimizer import Moments, Solver
from mlp_parity.mlp.rules.stopping import History, StoppingRule
from mlp_parity.mlp.run import Run
from mlp_parity.mlp.training import train

# A checkpoint serves any fit that differs only in these.
_HOW_IT_RUNS = ("engine", "device", "trainer_params", "verbose", "progress_bar")


class BaseMLP(Parameters, InputChecks):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train the model. A fit that fails leaves the estimator as it was.

        `X_val` and `y_val` take the place of the random hold-out under `early_stopping`; without
        it they only give `validation_loss_curve_`. With `checkpoint`, the fit saves its state to
        that file as it goes, resumes from it if it is there, and removes it at the end.
        """
        self._validate_params()
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("Validation rows need both X_val and y_val.")
        if self.solver == "lbfgs" and (X_val is not None or checkpoint is not None):
            raise ValueError("X_val and checkpoint need epochs: use solver='adam' or 'sgd'.")
        with self._unchanged_on_error():
            if not self.warm_start:
                self._forget_fit()
            job, stream = self._prepare(X, y, sample_weight, incremental=False)
            if self.solver == "lbfgs":
                self._fit_lbfgs(job)
                return self
            validation = None
            if X_val is not None:
                validation = self._validation_table(job, X_val, y_val, sample_weight_val)
            history = copy.deepcopy(getattr(self, "_history", History()))
            run = self._plan_run(job, stream, history, self.max_iter, validation)
            if checkpoint is None:
                self._fit_stochastic(run)
            else:
                self._fit_resumably(run, checkpoint)
        warn_unless_converged(run)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._validate_params()
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        job, stream = self._prepare(X, y, sample_weight, incremental=True)
        self._fit_stochastic(self._plan_run(job, stream, getattr(self, "_history", History()), 1))

    def _has_epochs(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs a stochastic solver, and lbfgs is not one.")
        return True

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        before = vars(self).copy()
        try:
            yield
        except BaseException as error:
            kept_progress = isinstance(error, KeyboardInterrupt) and (
                vars(self).get("coefs_", before.get("coefs_")) is not before.get("coefs_")
            )
            if not kept_progress:
                self.__dict__ = before
            raise

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, incremental: bool
    ) -> tuple[Job, np.random.RandomState]:
        hidden = hidden_sizes(self.hidden_layer_sizes)
        custom_loss = self.loss if callable(self.loss) else None
        extras = Extras(self.device, self.dropout, custom_loss, self.trainer_params)

        warm = hasattr(self, "coefs_")
        X, y = self._validate(X, y, self.coefs_[0].dtype if warm else None)
        self.engine_ = choose_engine(self.engine, self.solver, extras, X.dtype)
        output = self._learn_targets(y, incremental)
        table = self._table(X, y, sample_weight)
        architecture = Architecture(
            (X.shape[1], *hidden, table.y.shape[1]), self.activation, output
        )
        if warm and architecture != self._architecture():
            raise ValueError(
                f"Cannot go on from the fitted {self._architecture()}: the parameters and y now "
                f"ask for {architecture}. Fit anew, without warm_start."
            )

        # Every call makes the stream anew, so n calls of partial_fit are not one fit of n epochs.
        stream = check_random_state(self.random_state)
        if warm:
            weights = pack(self.coefs_, self.intercepts_)
        else:
            weights = architecture.initial_weights(stream, X.dtype)
        if incremental and hasattr(self, "_solver"):
            solver, moments = replace(self._solver), self._moments.copy()
        else:
            solver, moments = Solver.from_params(vars(self)), Moments.at_rest(weights)
        job = Job(architecture, table, float(self.alpha), weights, solver, moments, extras)
        if self.dropout:
            # From a copy, so that the split and the shuffles stay those of a fit without dropout.
            job.dropout_seed = int(copy.deepcopy(stream).randint(2**31 - 1))
        return job, stream

    def _plan_run(
        self,
        job: Job,
        stream: np.random.RandomState,
        history: History,
        max_epochs: int,
        validation: Table | None = None,
    ) -> Run:
        if self.early_stopping and validation is None:
            two_classes = job.architecture.output == "logistic" and job.table.y.shape[1] == 1
            labels = job.table.y[:, 0] if two_classes else None
            rows, held_out = split_rows(len(job.table), self.validation_fraction, stream, labels)
        else:
            rows, held_out = np.arange(len(job.table)), None
        plan = BatchPlan(rows, resolve_batch_size(self.batch_size, len(rows)), stream, self.shuffle)
        rule = StoppingRule(self.n_iter_no_change, self.tol, self.early_stopping)
        run = Run(job, plan, rule, history, max_epochs, held_out, validation)
        if self.verbose:
            run.listeners.append(print_epoch)
        return run

    def _fit_resumably(self, run: Run, path: str | os.PathLike[str]) -> None:
        params = {
            k: storable(v) for k, v in self.get_params(False).items() if k not in _HOW_IT_RUNS
        }
        checkpoint = Checkpoint(path, joblib.hash((params, run.job.table, run.own_validation)))
        checkpoint.resume(run)
        run.listeners.append(checkpoint)
        self._fit_stochastic(run)
        checkpoint.path.unlink(missing_ok=True)

    def _fit_stochastic(self, run: Run) -> None:
        try:
            with epoch_bar(run.max_epochs - run.epoch, self.progress_bar) as advance:
                if self.progress_bar:
                    run.listeners.append(lambda run, _: advance(run.history.losses[-1]))
                if self.engine_ == "lightning":
                    from mlp_parity.mlp.engines.trainer import train_with_lightning

                    train_with_lightning(run)
                else:
                    train(run, build_engine(self.engine_, run.job))
        except KeyboardInterrupt:
            # The weights so far stay usable, but a search or a script must not carry on with them.
            if run.epoch:
                self._keep_run(run)
            warnings.warn("Training interrupted by user.", stacklevel=2)
            raise
        self._keep_run(run)

    def _fit_lbfgs(self, job: Job) -> None:
        with epoch_bar(self.max_iter, self.progress_bar) as advance:
            engine = build_engine(self.engine_, job)
            minimum = lbfgs.minimize(engine, self.max_iter, self.max_fun, self.tol, advance)
        self._keep_weights(job.architecture, minimum.weights, minimum.n_iter, minimum.loss)
        self.t_ = getattr(self, "t_", 0)
        self.batch_size_ = len(job.table)
        for stale in ("_solver", "_moments"):
            self.__dict__.pop(stale, None)
