"""The parameters that both estimators take: the values that each may have, and what it means."""

import math
from numbers import Integral, Real
from typing import Any

from sklearn.utils._param_validation import HasMethods, Interval, Options, StrOptions

from mlp_parity.mlp.engines import ENGINES
from mlp_parity.mlp.rules.activations import ACTIVATION_TEXT, HIDDEN_ACTIVATIONS
from mlp_parity.mlp.rules.optimizer import SCHEDULES

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_BELOW_ONE = Interval(Real, 0, 1, closed="left")

SHARED_CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", _COUNT],
    "activation": [StrOptions(set(HIDDEN_ACTIVATIONS))],
    "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
    "learning_rate": [StrOptions(set(SCHEDULES))],
    "batch_size": [StrOptions({"auto"}), _COUNT],
    "n_iter_no_change": [_COUNT, Options(Real, {math.inf})],
    "momentum": [Interval(Real, 0, 1, closed="both")],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
    "engine": [StrOptions({"auto", *ENGINES})],
    "device": [str, HasMethods("__enter__")],  # a torch.device, without importing torch
    "trainer_params": [dict, None],
    "max_iter": [_COUNT],
    "max_fun": [_COUNT],
    "learning_rate_init": [_POSITIVE],
    "epsilon": [_POSITIVE],
    "alpha": [_NOT_NEGATIVE],
    "power_t": [_NOT_NEGATIVE],
    "tol": [_NOT_NEGATIVE],
    "validation_fraction": [_BELOW_ONE],
    "beta_1": [_BELOW_ONE],
    "beta_2": [_BELOW_ONE],
    "dropout": [_BELOW_ONE],
    "shuffle": ["boolean"],
    "warm_start": ["boolean"],
    "nesterovs_momentum": ["boolean"],
    "early_stopping": ["boolean"],
    "progress_bar": ["boolean"],
}

PARAMETERS_TEXT = f"""
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The width of each hidden layer.
    {ACTIVATION_TEXT.strip()}
    solver : {{"adam", "sgd", "lbfgs"}}, default="adam"
        Adam and SGD take epochs of batches. L-BFGS takes all the rows at once, and of the settings
        for training uses only `alpha`, `max_iter`, `max_fun`, `tol` and `warm_start`.
    alpha : float, default=1e-4
        The loss gains alpha / 2 times the sum of the squared `coefs_`, over the batch's rows.
    batch_size : int or "auto", default="auto"
        Rows in a step; "auto" is 200, or all of them if there are fewer.
    learning_rate : {{"constant", "invscaling", "adaptive"}}, default="constant"
        SGD's schedule. "invscaling" divides the first rate by (rows seen + 1) ** `power_t` after
        each epoch. "adaptive" divides the rate by 5 where the fit would stop, down to 1e-6.
    learning_rate_init : float, default=1e-3
        Adam's rate, and SGD's first.
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs, or the most iterations of L-BFGS.
    shuffle : bool, default=True
        Draw a new order of the rows for each epoch.
    random_state : int, numpy.random.RandomState or None, default=None
        Decides the initial weights, the hold-out, the shuffles and dropout. None uses NumPy's
        global generator.
    tol : float, default=1e-4
        An epoch that improves on the best by less counts as stalled. L-BFGS stops when no entry
        of the gradient is larger.
    verbose : bool, default=False
        Print each epoch's loss.
    warm_start : bool, default=False
        Make `fit` go on from the fitted weights and curves, with a new optimiser.
    momentum : float, default=0.9
        SGD's momentum.
    nesterovs_momentum : bool, default=True
        Give SGD Nesterov's correction.
    early_stopping : bool, default=False
        Judge epochs by R² or accuracy on validation rows, not by the training loss, and keep the
        best epoch's weights.
    validation_fraction : float, default=0.1
        The share of rows that `early_stopping` holds out, unless `fit` is given `X_val`.
    beta_1, beta_2 : float, default=0.9 and 0.999
        The decay of Adam's first and second moments.
    epsilon : float, default=1e-8
        Added to the root of Adam's second moment, before its bias is corrected.
    n_iter_no_change : int or inf, default=10
        Stop after more stalled epochs in a row than this.
    max_fun : int, default=15000
        The most evaluations of the loss by L-BFGS.
    dropout : float, default=0.0
        The probability of dropping a hidden unit in training. This parameter and those below are
        not scikit-learn's, and change nothing at their defaults.
    engine : {{"auto", "compiled", "torch", "lightning"}}, default="auto"
        What does the arithmetic; each gives the same model. "auto" takes the first of the three
        that honours every setting.
    device : str or torch.device, default="cpu"
        Where to train. The fitted model always predicts on the CPU.
    progress_bar : bool, default=False
        Show a bar over the epochs.
    trainer_params : dict, optional
        Arguments for Lightning's `Trainer`, such as `callbacks`, `logger` or `strategy`.
"""

ATTRIBUTES_TEXT = """
    coefs_, intercepts_ : list of ndarray
        Each layer's matrix, of shape (inputs, outputs), and its bias.
    n_features_in_, n_outputs_ : int
        The network's inputs and outputs.
    n_layers_ : int
        The hidden layers plus 2.
    feature_names_in_ : ndarray of str
        The columns' names, if `X` had them. Later tables must have the same, in the same order.
    hidden_activation_, out_activation_ : str
        The activations that were trained with.
    n_iter_ : int
        The epochs or iterations of the last call.
    t_ : int
        The rows that Adam or SGD has seen.
    loss_ : float
        The last training loss, with the penalty.
    loss_curve_ : list of float
        The training loss of each epoch. L-BFGS sets none of the curves and best values.
    best_loss_ : float or None
        The lowest of those; None under `early_stopping`.
    validation_scores_, best_validation_score_ : list of float and float, or None
        Under `early_stopping`, each epoch's score and the highest.
    validation_loss_curve_ : list of float or None
        The validation rows' loss after each epoch, without the penalty; None without such rows.
    batch_size_ : int
        The batch size that was used.
    engine_ : str
        The engine that was used.
"""

ROWS_TEXT = """
    X : array-like or sparse matrix of shape (rows, features)
        The fitted features, in the fitted order.
"""
