"""The Lightning module."""

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from lightning.pytorch import strategies
from lightning.pytorch.callbacks import BaseFinetuning
from torch import Tensor, nn

from mlp_parity.common.docstrings import with_shared_text
from mlp_parity.common.trainer import lighten_idle_profiler
from mlp_parity.mlp.lit.hyperparameters import Hyperparameters
from mlp_parity.mlp.lit.penalty import Penalising
from mlp_parity.mlp.lit.processes import sum_over_processes, world_size
from mlp_parity.mlp.lit.stopping import SklearnStopping
from mlp_parity.mlp.nn.network import ResidualMLP
from mlp_parity.mlp.nn.objective import Objective
from mlp_parity.mlp.nn.optimizers import SklearnOptimizer, set_rate
from mlp_parity.mlp.nn.tensors import Batch, cast, numpy_dtype
from mlp_parity.mlp.rules.activations import ACTIVATION_TEXT
from mlp_parity.mlp.rules.optimizer import Solver

FORMAT_VERSION = 2
_CHECKPOINT_KEY = "mlp_parity"
_OUTPUT_OF_LOSS = {"squared_error": "identity", "poisson": "exp"}
_SHARDING = (
    strategies.FSDPStrategy | strategies.DeepSpeedStrategy | strategies.ModelParallelStrategy
)


@with_shared_text(activation=ACTIVATION_TEXT)
class LitResidualRegressor(Hyperparameters, Penalising):
    """A `ResidualMLP` with scikit-learn's loss, penalty and optimiser, for your own `Trainer`.

    To add physics, subclass it, register parameters and override `forward`. Every parameter then
    trains, and only `penalised_weights` are penalised. Checkpoints keep the subclass's own
    arguments, and its hooks need not call `super()`.

    Each epoch logs `train_loss` (with the penalty), `val_loss` (without) and `val_score` (R²).
    `Trainer.test` logs `test_loss` and `test_score`.

    Parameters
    ----------
    n_inputs, n_outputs : int
        The number of columns of X and of y.
    hidden_layer_sizes : int or sequence of int
        The width of each hidden layer.
    {activation}
    alpha : float, default=1e-4
        The strength of the penalty: ½ · alpha · ‖W‖², over each batch's real size.
    lr : float, default=1e-3
        The rate at which each fit starts: scikit-learn's `learning_rate_init`. Setting it, as a
        `Tuner` does, also moves a fit that is under way.
    batch_size : int, default=200
        Only feeds `weight_decay`. The loader decides the size of the batches.
    random_state : int, RandomState or None, default=None
        Draws the initial weights, and with `make_loaders(model=)` the split and the shuffles.
    dtype : torch or NumPy dtype, default=torch.float64
        float32 or float64. A `Trainer` with a `precision` other than its default casts the module.
    loss : {"squared_error", "poisson"}, default="squared_error"
        With "poisson" the network gives the logarithm of the prediction.
    solver : {"adam", "sgd"}, default="adam"
        The update rule, in scikit-learn's form.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        SGD's schedule. The last two are run by `SklearnStopping`, and need it.
    power_t : float, default=0.5
        The exponent of the "invscaling" schedule.
    momentum : float, default=0.9
        SGD's momentum.
    nesterovs_momentum : bool, default=True
        Whether SGD's momentum has Nesterov's correction.
    beta_1, beta_2 : float, default=0.9 and 0.999
        The decay of Adam's first and second moments.
    epsilon : float, default=1e-8
        Added to the root of Adam's second moment.

    Attributes
    ----------
    model : ResidualMLP
        The network.
    n_iter_ : int
        The number of epochs trained so far.
    loss_curve_ : list of float
        The training loss of each of them.
    feature_names_in_ : list of str or None
        The names of X's columns, if it had any. `predict` refuses a frame with others.
    validation_scores_ : list of float or None
        Each epoch's validation R². Set by `train_residual_mlp`, with `early_stopping`.
    best_validation_score_ : float or None
        The best of them.
    validation_loss_curve_ : list of float or None
        Each epoch's validation loss. Set by `train_residual_mlp`.

    Examples
    --------
    >>> import lightning, numpy as np
    >>> from mlp_parity import LitResidualRegressor, make_loaders, predict
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> model = LitResidualRegressor(3, 1, (8,), lr=0.01, random_state=0)
    >>> trainer = lightning.Trainer(max_epochs=5, accelerator="cpu", barebones=True)
    >>> trainer.fit(model, *make_loaders(X, X.sum(axis=1), model=model))
    >>> model.n_iter_, predict(model, X).shape
    (5, (100, 1))
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        hidden_layer_sizes: int | Iterable[int],
        activation: str = "relu",
        alpha: float = 1e-4,
        lr: float = 1e-3,
        batch_size: int = 200,
        *,
        random_state: int | np.random.RandomState | None = None,
        dtype: Any = torch.float64,
        loss: str = "squared_error",
        solver: str = "adam",
        learning_rate: str = "constant",
        power_t: float = 0.5,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__()
        self.model = ResidualMLP(
            n_inputs,
            n_outputs,
            hidden_layer_sizes,
            activation,
            random_state=random_state,
            dtype=dtype,
        )
        if loss not in _OUTPUT_OF_LOSS:
            raise ValueError(f"loss must be one of {list(_OUTPUT_OF_LOSS)}, got {loss!r}.")
        self.objective = Objective(_OUTPUT_OF_LOSS[loss])
        self._log_link = loss == "poisson"
        self._weight_in_step: float | None = None

        hidden_layer_sizes, dtype = self.model.architecture.units[1:-1], numpy_dtype(dtype).name
        given = locals()
        self._keep_settings({name: given[name] for name in _SETTINGS})
        self._change_setting("alpha", alpha)
        self._change_setting("lr", lr)
        self._update_rule()  # refuses an unknown solver or schedule now

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets the first around every hook, and torch's checks take a tenth of a step.
        if name in ("_current_fx_name", "step_work", "_weight_in_step", "_terms"):
            self.__dict__[name] = value
        elif name in ("alpha", "lr", "batch_size"):
            self._change_setting(name, value)
        else:
            super().__setattr__(name, value)

    @property
    def alpha(self) -> float:
        """The strength of the penalty."""
        return self._setting("alpha")

    @property
    def lr(self) -> float:
        """The learning rate at which each fit starts."""
        return self._setting("lr")

    @property
    def batch_size(self) -> int:
        """The batch size for which `weight_decay` is stated."""
        return self._setting("batch_size")

    @property
    def weight_decay(self) -> float:
        """The penalty on a full batch, as `torch.optim` would state it."""
        return self.alpha / self.batch_size

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x).exp() if self._log_link else self.model(x)

    def penalised_weights(self) -> list[Tensor]:
        """Choose the tensors that `alpha` penalises. Override it to choose others.

        Returns
        -------
        list of Tensor
            The weight matrix of every linear layer; never a bias or a physical parameter.
        """
        return list(map(_weight_of, dict.fromkeys(_linear_layers(self))))

    def configure_optimizers(self) -> Any:
        parameters = list(self.parameters())
        if any(isinstance(each, BaseFinetuning) for each in self._callbacks()):
            # It adds the frozen ones when it thaws them, at a rate of their own.
            parameters = [each for each in parameters if each.requires_grad]
        return SklearnOptimizer(parameters, self._update_rule())

    def clip_gradients(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        # Lightning takes longer to find that there is nothing to clip than to load a batch.
        if gradient_clip_val is not None or self.trainer.gradient_clip_val:
            super().clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        raw, y, *weight = self._raw_outputs_and_targets(batch)
        sums = self.objective.sums(raw, y, *weight)
        own_weight = weight[0].sum().item() if weight else y.shape[0]
        own_loss = sums.reported.item() * sums.reported_factor
        rows, total_weight, loss_sum = sum_over_processes(self, y.shape[0], own_weight, own_loss)
        self._weight_in_step = (self._weight_in_step or 0) + total_weight
        if total_weight == 0:
            self._count_batch(0.0, int(rows), batch_idx)
            return sums.minimised
        # DDP averages the processes' gradients, where their shares have to add up.
        factor = sums.minimised_factor * world_size(self) / total_weight
        weights, decay = self.penalised_weights(), self.alpha / total_weight
        loss, penalty = self._penalised(sums.minimised, factor, weights, decay)
        self._count_batch(loss_sum / total_weight + penalty, int(rows), batch_idx)
        return loss

    def predict_step(
        self, batch: Batch | Tensor, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> Tensor:
        return self((batch if isinstance(batch, Tensor) else batch[0]).to(self._network_dtype()))

    def _change_setting(self, name: str, value: Any) -> None:
        if name not in ("alpha", "lr", "batch_size", *SOLVER_SETTINGS):
            raise ValueError(f"hparams.{name} cannot change once the module is built.")
        if name in ("alpha", "lr"):
            if isinstance(value, nn.Parameter) or not (value > 0 or (value == 0 and name != "lr")):
                raise ValueError(
                    "alpha, the penalty, must be a number ≥ 0, and lr a number > 0: got "
                    f"{name}={value!r}. A physical parameter needs another name."
                )
            value = float(value)
        super()._change_setting(name, value)
        if name == "lr" and self._trainer and self.trainer.training:
            for optimizer in self.trainer.optimizers:
                set_rate(optimizer, value)

    def _update_rule(self) -> Solver:
        """The update rule as a fit starts it."""
        settings = {name: self._setting(name) for name in _SETTINGS}
        return Solver.from_params(settings | {"learning_rate_init": self.lr})

    def _network_dtype(self) -> torch.dtype:
        layers = _linear_layers(self.model)  # a subclass may have replaced the network
        return (_weight_of(layers[0]) if layers else next(self.parameters())).dtype

    def _raw_outputs_and_targets(self, batch: Batch) -> list[Tensor]:
        """Return the two in one shape, so that nothing broadcasts, and any sample weights."""
        x, y, *weight = batch
        raw = self(cast(x, self._network_dtype()))
        if raw.dtype.itemsize < 4:  # too coarse for a target, and too small for a sum of losses
            raw = raw.float()
        if self._log_link:
            raw = raw.log()
        raw, y = [part[:, None] if part.ndim == 1 else part for part in (raw, y)]
        if raw.shape != y.shape:
            raise ValueError(
                f"The model gives shape {tuple(raw.shape)} but y has shape {tuple(y.shape)}: "
                "n_outputs must equal the number of columns of y."
            )
        return [raw, *[cast(part, raw.dtype) for part in (y, *weight)]]

    def _before_setup(self, stage: str) -> None:
        super()._before_setup(stage)
        lighten_idle_profiler(self.trainer)
        if isinstance(self.trainer.strategy, _SHARDING):
            raise ValueError(
                f"{type(self.trainer.strategy).__name__} splits the weights between processes, and "
                "the penalty needs them whole. Use strategy='ddp'."
            )
        if stage == "fit" and self.trainer.precision.endswith("-mixed"):
            self.float()  # autocast leaves float64 alone

    def _before_on_train_start(self) -> None:
        super()._before_on_train_start()
        self._see_where_the_loss_goes(LitResidualRegressor)
        solver = self._update_rule()
        if (solver.name == "sgd" and solver.schedule != "constant") and not (
            any(isinstance(each, SklearnStopping) for each in self._callbacks())
            or self._is_being_tuned()
        ):
            raise ValueError(
                f"learning_rate={solver.schedule!r} is run by SklearnStopping: add that callback, "
                "with patience=math.inf if the fit should not stop early."
            )

    def _before_on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # scikit-learn takes no step on rows whose weights are all zero.
        if self._weight_in_step == 0:
            optimizer.zero_grad(set_to_none=True)
        self._weight_in_step = None

    def _before_on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[_CHECKPOINT_KEY] = self._progress() | {
            "format_version": FORMAT_VERSION,
            "place": self._place(),
            "rebuilding": self._save_hyperparameters_to(checkpoint),
            "update_rule": {name: self._setting(name) for name in ("lr", *SOLVER_SETTINGS)},
            "dtypes": (self._setting("dtype"), self._network_dtype()),
        }

    def _before_on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # dispcraft's checkpoints hold weights and hyperparameters alone.
        if not (saved := checkpoint.get(_CHECKPOINT_KEY)):
            return
        if saved["format_version"] > FORMAT_VERSION:
            raise ValueError("A newer mlp-parity wrote this checkpoint. Upgrade mlp-parity.")
        self._load_progress(saved)
        is_fitting = self._trainer and self.trainer.state.fn == "fit"
        if is_fitting and self.trainer.train_dataloader is None:
            self._place_to_resume = saved["place"]
            # The optimiser comes back as it was saved, whatever this module was given.
            for name, value in saved.get("update_rule", {}).items():
                if value != self._setting(name):
                    self._change_setting(name, value)
        elif is_fitting:
            # The fit is under way, so this is a Tuner undoing its trial. Lightning 2.4 has set the
            # rate by now, and would undo that too.
            self._undo_trial()
            if (earlier := saved["update_rule"]["lr"]) != self.lr:
                for group in checkpoint["optimizer_states"][0]["param_groups"]:
                    group["lr"] = self.lr * (group["lr"] / earlier)
        elif not self._trainer and saved["format_version"] > 1:
            self._finish_rebuilding(checkpoint, saved["rebuilding"])
            built, trained = saved["dtypes"]
            if self._setting("dtype") == built and self._network_dtype() != trained:
                self.to(trained)


def _weight_of(layer: nn.Linear) -> Tensor:
    """`layer.weight` gets to a parameter only by way of a failed look-up."""
    weight = layer._parameters.get("weight")
    return layer.weight if weight is None else weight


def _linear_layers(module: nn.Module) -> list[nn.Linear]:
    """As `modules()` would find them, in a tenth of the time: this runs at every step."""
    layers = [module] if isinstance(module, nn.Linear) else []
    for child in module._modules.values():
        if child is not None and child._modules:
            layers += _linear_layers(child)
        elif isinstance(child, nn.Linear):
            layers.append(child)
    return layers


_SETTINGS = tuple(inspect.signature(LitResidualRegressor).parameters)
SOLVER_SETTINGS = _SETTINGS[_SETTINGS.index("solver") :]
