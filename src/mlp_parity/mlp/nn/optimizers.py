"""scikit-learn's Adam and SGD for torch. `Solver` gives the formulas."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from mlp_parity.mlp.rules.optimizer import Solver

_ENDLESS = torch.tensor(math.inf, dtype=torch.float32, device="cpu")


def adam_step(
    weights: list[Tensor],
    gradients: list[Tensor],
    first: list[Tensor],
    second: list[Tensor],
    step: int,
    rate: float,
    betas: tuple[float, float],
    epsilon: float,
) -> None:
    """Epsilon joins the uncorrected root; `torch.optim.Adam` adds it to the corrected one."""
    beta_1, beta_2 = betas
    corrected_rate = rate * math.sqrt(1 - beta_2**step) / (1 - beta_1**step)
    if _can_fuse(weights, gradients + first + second):
        # One call in place of six for each tensor. After endless steps torch's own corrections
        # are 1, which leaves scikit-learn's formula.
        torch._fused_adam_(
            *(weights, gradients, first, second, [], [_ENDLESS] * len(weights)),
            lr=corrected_rate,
            beta1=beta_1,
            beta2=beta_2,
            weight_decay=0.0,
            eps=epsilon,
            amsgrad=False,
            maximize=False,
        )
        return
    torch._foreach_lerp_(first, gradients, 1 - beta_1)
    torch._foreach_lerp_(second, torch._foreach_mul(gradients, gradients), 1 - beta_2)
    roots = torch._foreach_sqrt(second)
    torch._foreach_add_(roots, epsilon)
    torch._foreach_addcdiv_(weights, first, roots, -corrected_rate)


def _can_fuse(weights: list[Tensor], others: list[Tensor]) -> bool:
    """The CPU's kernel reads each tensor as one plain stretch of memory."""
    on_cpu = all(each.is_cpu and each.dtype in (torch.float32, torch.float64) for each in weights)
    return on_cpu and all(map(Tensor.is_contiguous, weights + others))


def sgd_step(
    weights: list[Tensor],
    gradients: list[Tensor],
    velocities: list[Tensor],
    rate: float,
    momentum: float,
    nesterov: bool,
) -> None:
    """The rate goes into the velocity; `torch.optim.SGD` applies it afterwards."""
    torch._foreach_mul_(velocities, momentum)
    torch._foreach_add_(velocities, gradients, alpha=-rate)
    torch._foreach_add_(weights, velocities, alpha=momentum if nesterov else 1)
    if nesterov:
        torch._foreach_add_(weights, gradients, alpha=-rate)


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    """Give the first parameter group this rate, and keep the others in proportion."""
    before = optimizer.param_groups[0]["lr"]
    for group in optimizer.param_groups:
        group["lr"] = rate * (group["lr"] / before) if before else rate


class SklearnOptimizer(torch.optim.Optimizer):
    """Either rule as a torch optimiser. Its state has `torch.optim.Adam`'s names."""

    def __init__(self, parameters: Iterable[Any], solver: Solver) -> None:
        if solver.name == "lbfgs":
            raise ValueError("A Trainer cannot run solver='lbfgs': use train_residual_mlp.")
        defaults = {
            "solver": solver.name,
            "lr": solver.rate,
            "betas": (solver.beta_1, solver.beta_2),
            "eps": solver.epsilon,
            "momentum": solver.momentum,
            "nesterov": solver.nesterov,
        }
        super().__init__(parameters, defaults)
        dtypes = {weight.dtype for group in self.param_groups for weight in group["params"]}
        if solver.name == "adam" and torch.float16 in dtypes:
            raise ValueError(
                "precision='16-true' rounds Adam's second moment and epsilon to zero. Use "
                "'16-mixed', 'bf16-mixed' or 'bf16-true'."
            )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        # torch's wrapper, which is a twentieth of a small step, is needed only for hooks.
        is_watched = (
            self._optimizer_step_pre_hooks
            or self._optimizer_step_post_hooks
            or _global_optimizer_pre_hooks
            or _global_optimizer_post_hooks
        )
        step = type(self)._step
        return (self.profile_hook_step(step) if is_watched else step)(self, closure)

    step.hooked = True  # type: ignore[attr-defined]

    def _step(self, closure: Callable[[], Any] | None) -> Any:
        loss = None
        if closure is not None:
            with nullcontext() if torch.is_grad_enabled() else torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            for group in self.param_groups:
                for step, tensors in self._count_step(group["params"]).items():
                    self._update(
                        self.defaults | group, step, *map(list, zip(*tensors, strict=True))
                    )
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        if not set_to_none:
            return super().zero_grad(set_to_none)
        # torch's own goes through the compiler's and the profiler's wrappers, at every step.
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    def _count_step(self, parameters: list[Tensor]) -> dict[int, list[Any]]:
        """Group each parameter, its gradient and its moments by the step that it now takes."""
        by_step = defaultdict(list)
        for parameter in parameters:
            if (gradient := parameter.grad) is not None:
                state = self.state[parameter]
                if not state:
                    zeros = torch.zeros_like(parameter)
                    state.update(step=0, exp_avg=zeros, exp_avg_sq=zeros.clone())
                state["step"] = step = int(state["step"]) + 1
                by_step[step].append((parameter, gradient, state["exp_avg"], state["exp_avg_sq"]))
        return by_step

    def _update(self, group: dict[str, Any], step: int, *tensors: list[Tensor]) -> None:
        weights, gradients, first, second = tensors
        if group["solver"] == "sgd":
            sgd_step(weights, gradients, first, group["lr"], group["momentum"], group["nesterov"])
        else:
            settings = group["lr"], group["betas"], group["eps"]
            adam_step(weights, gradients, first, second, step, *settings)
