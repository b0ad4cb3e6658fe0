"""The recipe's step: scheduled rates, decoupled decay, then Adam or the user's optimiser."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from mlp_parity.realmlp.kernels.adam import ENTRY, adam_step
from mlp_parity.realmlp.model import fused
from mlp_parity.realmlp.model.network import Network
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.schedules import SCHEDULES

Group = dict[str, Any]
MakeOptimizer = Callable[[list[Group]], Optimizer]

SCHEDULER_REFUSAL = (
    "RealMLP sets the learning rate of each parameter group at every step, so a scheduler in "
    "callbacks cannot take effect. Choose the schedule with lr and lr_sched."
)


def parameter_groups(network: Network, recipe: Recipe) -> list[Group]:
    """Sort the parameters by their learning-rate factor φ and weight-decay factor ψ."""
    factors = {
        "weight": (1.0, 1.0),
        "bias": (recipe.bias_lr_factor, 0.0),
        "front_scale": (recipe.scale_lr_factor, 1.0),
        "blend": (recipe.act_lr_factor, 1.0),
        "periodic": (recipe.plr_lr_factor, 1.0),
    }
    members: dict[str, list[nn.Parameter]] = {}
    for name, tensor in network.named_parameters():
        role = "periodic" if name.startswith("periodic.") else name.rpartition(".")[2]
        members.setdefault(role, []).append(tensor)
    return [
        {"name": role, "params": members[role], "lr_factor": lr_factor, "wd_factor": wd_factor}
        for role, (lr_factor, wd_factor) in factors.items()
        if role in members
    ]


def decay_factor(group: Group) -> float:
    """φ²·ψ². The published defaults were tuned with both factors entering twice."""
    return (group["lr_factor"] * group["wd_factor"]) ** 2


class RecipeOptimizer(Optimizer):
    """With λ and ω the scheduled rate and decay: θ ← θ·(1 − λ·ω·φ²·ψ²), then a step at rate λ·φ.

    The step is `make_rule`'s, or else Adam's, which on a CPU shares one pass with the decay.
    """

    def __init__(
        self, network: Network, recipe: Recipe, n_steps: int, make_rule: MakeOptimizer | None = None
    ) -> None:
        self.recipe, self.n_steps, self.steps_done = recipe, n_steps, 0
        if make_rule is None and not (network.fused and fused.applies(network.output.weight)):
            make_rule = partial(torch.optim.Adam, betas=recipe.betas, eps=1e-8)
        groups = parameter_groups(network, recipe)
        self.rule = None if make_rule is None else _checked_rule(make_rule, groups)
        super().__init__(groups if self.rule is None else self.rule.param_groups, {})
        self._moments = np.zeros((2, sum(map(torch.numel, network.parameters()))), np.float32)
        self._schedule()

    @property
    def progress(self) -> float:
        return self.steps_done / self.n_steps

    # The inherited forms of the next two import torch's compiler, which takes a second.
    def add_param_group(self, param_group: Group) -> None:
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for tensor in group["params"]:
                tensor.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        loss = None if closure is None else closure()
        self.update()
        return loss

    def update(self) -> None:
        """`step` without a closure, and without the hooks that torch wraps around it."""
        if [group["lr"] for group in self.param_groups] != self._rates:
            raise ValueError(SCHEDULER_REFUSAL)
        for group in self.param_groups:
            if group.get("weight_decay"):
                raise ValueError(_decay_refusal(group["weight_decay"]))
        self.steps_done += 1
        if self.rule is None:
            self._fused_update()
        else:
            self._decay()
            self.rule.step()
        self._schedule()

    def _schedule(self) -> None:
        recipe = self.recipe
        rate = recipe.lr * SCHEDULES[recipe.lr_sched](self.progress)
        decay = recipe.wd * SCHEDULES[recipe.wd_sched](self.progress)
        for group in self.param_groups:
            group["lr"] = rate * group["lr_factor"]
            group["shrink"] = 1 - rate * decay * decay_factor(group)
        self._rates = [group["lr"] for group in self.param_groups]

    @torch.no_grad()
    def _decay(self) -> None:
        for group in self.param_groups:
            for tensor in group["params"]:
                if tensor.grad is not None:
                    tensor.mul_(group["shrink"])

    def _fused_update(self) -> None:
        entries, start = [], 0
        for group in self.param_groups:
            settings = (group["shrink"], group["lr"])
            for tensor in group["params"]:
                gradient, size = tensor.grad, tensor.numel()
                # The kernel follows bare addresses, and a callback may have replaced a tensor.
                if not (
                    fused.applies(tensor) and (tensor.is_contiguous() or tensor.T.is_contiguous())
                ):
                    raise ValueError("RealMLP's parameters must stay dense float32 tensors.")
                if gradient is not None:
                    if gradient.stride() != tensor.stride():
                        tensor.grad = gradient = torch.empty_like(tensor).copy_(gradient)
                    entries.append((tensor.data_ptr(), gradient.data_ptr(), size, start, *settings))
                start += size
        if start != self._moments.shape[1]:
            raise ValueError("RealMLP's parameters cannot change in number during a fit.")
        adam_step(np.array(entries, ENTRY), self._moments, *self.recipe.betas, self.steps_done)


def _checked_rule(make_rule: MakeOptimizer, groups: list[Group]) -> Optimizer:
    rule = make_rule(groups)
    if not isinstance(rule, Optimizer):
        raise ValueError(f"optimizer must return a torch.optim.Optimizer, got {rule!r}.")
    return rule


def _decay_refusal(weight_decay: float) -> str:
    return (
        f"The optimizer has its own weight_decay={weight_decay}. RealMLP decays each parameter "
        "group itself, so the weights would be decayed twice. Set the decay with wd, and pass "
        "for example functools.partial(torch.optim.AdamW, weight_decay=0)."
    )
