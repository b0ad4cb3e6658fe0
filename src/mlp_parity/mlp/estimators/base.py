"""What the regressor and the classifier share. `state.py` reads and sets what a fit leaves."""

import copy
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from mlp_parity.common.curves import CurvesMixin
from mlp_parity.common.frames import like_columns_of, names_as_text
from mlp_parity.common.progress import epoch_bar
from mlp_parity.common.saving import SavingMixin
from mlp_parity.common.weights import checked_sample_weight
from mlp_parity.mlp import lbfgs
from mlp_parity.mlp.checkpoint import Checkpoint
from mlp_parity.mlp.engines import build_engine, choose_engine
from mlp_parity.mlp.estimators import state
from mlp_parity.mlp.estimators.hooks import HOOKS, PREDICTING_HOOKS, refuse_overrides
from mlp_parity.mlp.estimators.inputs import is_small_and_finite, overwrite_weights, validated
from mlp_parity.mlp.estimators.reporting import advance_bar, print_epoch, warn_unless_converged
from mlp_parity.mlp.job import Extras, Table, TwinJob
from mlp_parity.mlp.prediction import outputs_for
from mlp_parity.mlp.rules.architecture import Architecture, hidden_sizes, pack
from mlp_parity.mlp.rules.batches import BatchPlan, resolve_batch_size, split_rows
from mlp_parity.mlp.rules.optimizer import Moments, Solver
from mlp_parity.mlp.rules.stopping import History, StoppingRule
from mlp_parity.mlp.run import TwinRun
from mlp_parity.mlp.training import train

if TYPE_CHECKING:
    from torch import nn


class BaseMLP(CurvesMixin, SavingMixin, ABC):
    """A subclass stores the parameters, and encodes the targets."""

    _numeric_targets: ClassVar[bool]
    activation: str
    out_activation_: str

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        coef_init: Sequence[ArrayLike] | None = None,
        intercept_init: Sequence[ArrayLike] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train the model. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, features)
            float32 stays float32, and sparse stays sparse.
        y : array-like of shape (rows,) or (rows, outputs)
            Values, class labels, or for several labels a row of zeros and ones.
        sample_weight : array-like of shape (rows,), optional
            Each row's weight in the loss and in the validation score.
        X_val, y_val, sample_weight_val : like `X`, `y` and `sample_weight`, optional
            Your own validation rows; all of `X` is then trained on. They decide when to stop
            under `early_stopping`, and otherwise only give `validation_loss_curve_`. A `Pipeline`
            does not transform them.
        coef_init, intercept_init : list of arrays, optional
            Weights to start from, shaped like `coefs_` and `intercepts_`. They are copied. The
            hold-out and the shuffles stay those that the seed gives without them.
        checkpoint : path, optional
            A file to which the fit saves its state as it goes. The fit resumes from it if it is
            there, and removes it at the end.

        Returns
        -------
        self

        Examples
        --------
        >>> from mlp_parity import MLPRegressor
        >>> line = MLPRegressor(hidden_layer_sizes=(), tol=1)
        >>> line.fit([[0], [1]], [1, 3], coef_init=[[[2]]], intercept_init=[[1]]).coefs_[0].round()
        array([[2.]])
        """
        self._check_settings()
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("Validation rows need both X_val and y_val.")
        if self.solver == "lbfgs" and (X_val is not None or checkpoint is not None):
            raise ValueError("X_val and checkpoint need epochs: use solver='adam' or 'sgd'.")
        with state.unchanged_on_error(self):
            if not self.warm_start:
                state.forget(self, *state.SKLEARN_STATE, *state.OWN_STATE, "_label_binarizer")
            job, stream = self._prepare(X, y, sample_weight, incremental=False)
            matrices, biases = job.architecture.unpack(job.weights)
            if coef_init is not None:
                overwrite_weights("coef_init", coef_init, matrices)
            if intercept_init is not None:
                overwrite_weights("intercept_init", intercept_init, biases)
            if self.solver == "lbfgs":
                self._minimize(job)
                return self
            validation = None
            if X_val is not None:
                y_val = like_columns_of(y, y_val)
                validation = self._validation_table(job, X_val, y_val, sample_weight_val)
            history = copy.deepcopy(state.history_so_far(self))
            run = self._plan_run(job, stream, history, self.max_iter, validation)
            if checkpoint is None:
                self._train(run)
            else:
                self._fit_resumably(run, checkpoint, (coef_init, intercept_init))
        warn_unless_converged(run)
        return self

    def to_torch(self, raw: bool = False) -> "nn.Sequential":
        """Copy the fitted network into a plain torch module, in eval mode.

        Parameters
        ----------
        raw : bool, default=False
            End at the last linear layer, and so give logits, or a Poisson model's logarithm.

        Returns
        -------
        torch.nn.Sequential
            Gives `predict` as (rows, outputs), or for a classifier `predict_proba`.

        Examples
        --------
        >>> from mlp_parity import MLPRegressor
        >>> MLPRegressor(hidden_layer_sizes=8, tol=1).fit([[0], [1]], [0, 1]).to_torch()[0]
        Linear(in_features=1, out_features=8, bias=True)
        """
        from mlp_parity.mlp.nn.export import to_sequential

        self._check_usable()
        module: Any = to_sequential(state.architecture_of(self), pack(*state.layers_of(self)), raw)
        if hasattr(self, "feature_names_in_"):  # `mlp_parity.predict` checks them.
            module.feature_names_in_ = list(self.feature_names_in_)
        return module

    def to_sklearn(self) -> Any:
        """Copy the fitted model into scikit-learn's own class, for tools that know no other.

        The copy predicts the same, and its `partial_fit` goes on from the optimiser's state.
        scikit-learn has no `dropout`, `class_weight` or custom `loss`, so it trains without them.

        Returns
        -------
        sklearn.neural_network.MLPRegressor or sklearn.neural_network.MLPClassifier
            Shares no array with this estimator, and loads without mlp-parity.

        Examples
        --------
        >>> from mlp_parity import MLPRegressor
        >>> type(MLPRegressor(tol=1).fit([[0], [1]], [0, 1]).to_sklearn())
        <class 'sklearn.neural_network._multilayer_perceptron.MLPRegressor'>
        """
        from mlp_parity.mlp.estimators.adoption import to_sklearn

        self._check_usable()
        return to_sklearn(self)

    def _fit_one_epoch(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._check_settings()
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        job, stream = self._prepare(X, y, sample_weight, incremental=True)
        self._train(self._plan_run(job, stream, state.history_so_far(self), 1))

    def _check_settings(self) -> None:
        refuse_overrides(self, HOOKS)
        self._validate_params()

    def _has_epochs(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs a stochastic solver, and lbfgs is not one.")
        return True

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, incremental: bool
    ) -> tuple[TwinJob, np.random.RandomState]:
        hidden = hidden_sizes(self.hidden_layer_sizes)
        custom_loss = self.loss if callable(self.loss) else None
        extras = Extras(self.device, self.dropout, custom_loss, self.trainer_params)

        warm = hasattr(self, "coefs_")
        X, y = self._validate(X, y, state.layers_of(self)[0][0] if warm else None)
        self.engine_ = choose_engine(self.engine, self.solver, extras, X.dtype)
        output = self._learn_targets(y, incremental)
        table = self._table(X, y, sample_weight)
        architecture = Architecture(
            (X.shape[1], *hidden, table.y.shape[1]), self.activation, output
        )
        if warm and architecture != state.architecture_of(self):
            raise ValueError(
                f"Cannot go on from the fitted {state.architecture_of(self)}: the parameters and "
                f"y now ask for {architecture}. Fit anew, without warm_start."
            )

        # Every call makes the stream anew, so n calls of partial_fit are not one fit of n epochs.
        stream = check_random_state(self.random_state)
        if warm:
            weights = pack(*state.layers_of(self)).astype(X.dtype, copy=False)
        else:
            weights = self._initial_weights(architecture, stream, X.dtype)
        if incremental and hasattr(self, "_solver"):
            solver, moments = state.optimizer_so_far(self, weights)
        else:
            solver, moments = Solver.from_params(vars(self)), Moments.at_rest(weights)
        job = TwinJob(architecture, table, float(self.alpha), weights, solver, moments, extras)
        if self.dropout:
            # From a copy, so that the split and the shuffles stay those of a fit without dropout.
            job.dropout_seed = int(copy.deepcopy(stream).randint(2**31 - 1))
        return job, stream

    def _validate(self, X: Any, y: Any, first_matrix: np.ndarray | None) -> tuple[Any, np.ndarray]:
        """Check data against the network that starts with `first_matrix`, or note its columns."""
        options = {"multi_output": True, "y_numeric": self._numeric_targets}
        if first_matrix is None:
            self._column_names = names_as_text(X)
            X, y = validated(self, X, y, reset=True, dtype=(np.float64, np.float32), **options)
        elif not (
            is_small_and_finite(y)
            and self._is_small_and_valid(X, first_matrix)
            and y.ndim in (1, 2)
            and len(X) == len(y)
        ):
            X, y = validated(self, X, y, reset=False, dtype=first_matrix.dtype, **options)
        if hasattr(y, "toarray"):
            y = y.toarray()
        return X, column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    @abstractmethod
    def _learn_targets(self, y: np.ndarray, incremental: bool) -> str:
        """Note or check what kind of target this is, and return its output activation."""

    @abstractmethod
    def _encode(
        self, y: np.ndarray, weight: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the targets as (rows, outputs), and the rows' final weights."""

    def _table(self, X: Any, y: np.ndarray, sample_weight: Any) -> Table:
        targets, weight = self._encode(y, checked_sample_weight(sample_weight, len(y)))
        if weight is not None:
            weight = np.ascontiguousarray(weight, X.dtype)
        return Table(X, np.ascontiguousarray(targets, X.dtype), weight)

    def _validation_table(self, job: TwinJob, X: Any, y: Any, sample_weight: Any) -> Table:
        first_matrix = job.architecture.unpack(job.weights)[0][0]
        try:
            table = self._table(*self._validate(X, y, first_matrix), sample_weight)
            if table.y.shape[1] != job.table.y.shape[1] or len(table) < 2:
                raise ValueError(
                    f"they need 2 rows or more, and y's {job.table.y.shape[1]} output(s); "
                    f"got shape {table.y.shape}."
                )
        except ValueError as error:
            raise ValueError(f"In X_val and y_val: {error}") from error
        return table

    def _initial_weights(
        self, architecture: Architecture, stream: np.random.RandomState, dtype: np.dtype
    ) -> np.ndarray:
        """Call `_init_coef` for each layer, with all that scikit-learn has set by then."""
        state.keep_shape(self, architecture)
        self._random_state, self.coefs_, self.intercepts_ = stream, [], []
        weights = np.empty(architecture.n_weights, dtype)
        try:
            for matrix, bias in zip(*architecture.unpack(weights), strict=True):
                drawn = self._init_coef(len(matrix), len(bias), dtype)
                overwrite_weights("_init_coef", drawn, (matrix, bias))
                self.coefs_.append(matrix)
                self.intercepts_.append(bias)
        finally:
            state.forget(self, "_random_state", "coefs_", "intercepts_")
        return weights

    def _init_coef(self, fan_in: int, fan_out: int, dtype: np.dtype) -> tuple[Any, Any]:
        """Draw a layer's matrix and bias. A subclass may override this, as in scikit-learn."""
        layer = Architecture((fan_in, fan_out), self.activation)
        [matrix], [bias] = layer.unpack(layer.initial_weights(self._random_state, dtype))
        return matrix, bias

    def _plan_run(
        self,
        job: TwinJob,
        stream: np.random.RandomState,
        history: History,
        max_epochs: int,
        validation: Table | None = None,
    ) -> TwinRun:
        if self.early_stopping and validation is None:
            two_classes = job.architecture.output == "logistic" and job.table.y.shape[1] == 1
            labels = job.table.y[:, 0] if two_classes else None
            rows, held_out = split_rows(len(job.table), self.validation_fraction, stream, labels)
        else:
            rows, held_out = np.arange(len(job.table)), None
        plan = BatchPlan(rows, resolve_batch_size(self.batch_size, len(rows)), stream, self.shuffle)
        rule = StoppingRule(self.n_iter_no_change, self.tol, self.early_stopping)
        run = TwinRun(job, plan, rule, history, max_epochs, held_out, validation)
        if self.verbose:
            run.listeners.append(print_epoch)
        return run

    def _fit_resumably(self, run: TwinRun, path: str | os.PathLike[str], inits: Any) -> None:
        given_weights = run.job.weights if hasattr(self, "coefs_") else inits
        checkpoint = Checkpoint(path, run, self.get_params(False), given_weights)
        checkpoint.resume(run)
        run.listeners.append(checkpoint)
        self._train(run)
        checkpoint.path.unlink(missing_ok=True)

    def _train(self, run: TwinRun) -> None:
        try:
            with epoch_bar(run.max_epochs - run.epoch, self.progress_bar) as advance:
                if self.progress_bar:
                    run.listeners.append(partial(advance_bar, advance))
                if self.engine_ == "lightning":
                    from mlp_parity.mlp.engines.trainer import train_with_lightning

                    names = getattr(self, "_column_names", None)
                    train_with_lightning(run, self.get_params(False), names)
                else:
                    train(run, build_engine(self.engine_, run.job))
        except KeyboardInterrupt:
            # The weights so far stay usable, but a search or a script must not carry on with them.
            if run.epoch:
                state.keep_run(self, run)
            warnings.warn("Training interrupted by user.", stacklevel=2)
            raise
        state.keep_run(self, run)

    def _minimize(self, job: TwinJob) -> None:
        with epoch_bar(self.max_iter, self.progress_bar) as advance:
            engine = build_engine(self.engine_, job)
            minimum = lbfgs.minimize(engine, self.max_iter, self.max_fun, self.tol, advance)
        state.keep_minimum(self, job, minimum)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_usable(self) -> None:
        refuse_overrides(self, PREDICTING_HOOKS)
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _is_small_and_valid(self, X: Any, first_matrix: np.ndarray) -> bool:
        """scikit-learn's checks would pass X as it is, and take longer than the work on it."""
        return (
            is_small_and_finite(X)
            and not hasattr(self, "feature_names_in_")
            and X.shape[1:] == first_matrix.shape[:1]
            and X.dtype == first_matrix.dtype
        )

    def _outputs(self, X: Any) -> np.ndarray:
        self._check_usable()
        matrices, biases = state.layers_of(self)
        if not self._is_small_and_valid(X, matrices[0]):
            checked = validated(self, X, reset=False)
            # scikit-learn lets text and None through in some libraries' frames.
            is_boxed = checked.dtype == object
            X = validated(self, X, reset=False, dtype=np.float64) if is_boxed else checked
        return outputs_for(
            X, matrices, biases, state.hidden_activation_of(self), self.out_activation_
        )

    def _export_state(self) -> dict[str, Any]:
        self._check_usable()
        return state.exported(self)

    def _import_state(self, saved: dict[str, Any]) -> None:
        state.restore(self, saved)

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        super().__setstate__(state.upgraded(pickled))
