"""The recipe's step: scheduled rates, decoupled decay, then Adam or the user's optimiser."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from mlp_parity.realmlp.model.network import RealMLPNetwork
from mlp_parity.realmlp.recipe import Recipe
from mlp_parity.realmlp.schedules import scheduled

Group = dict[str, Any]
MakeOptimizer = Callable[[list[Group]], Optimizer]

ADAM_EPSILON = 1e-8
SCHEDULER_REFUSAL = (
    "RealMLP sets the learning rate of each parameter group at every step, so a scheduler in "
    "callbacks cannot take effect. Choose the schedule with lr and lr_sched."
)


def parameter_groups(network: RealMLPNetwork, recipe: Recipe) -> list[Group]:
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

    The step is `make_rule`'s, or else Adam's.
    """

    def __init__(
        self,
        network: RealMLPNetwork,
        recipe: Recipe,
        n_steps: int,
        make_rule: MakeOptimizer | None = None,
    ) -> None:
        self.recipe, self.n_steps, self.steps_done = recipe, n_steps, 0
        if make_rule is None:
            fused = network.output.weight.device.type in ("cpu", "cuda")
            make_rule = partial(torch.optim.Adam, betas=recipe.betas, eps=ADAM_EPSILON, fused=fused)
        self.rule = _checked_rule(make_rule, parameter_groups(network, recipe))
        super().__init__(self.rule.param_groups, {})
        self._schedule()

    @property
    def progress(self) -> float:
        return self.steps_done / self.n_steps

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        loss = None if closure is None else closure()
        if [group["lr"] for group in self.param_groups] != self._rates:
            raise ValueError(SCHEDULER_REFUSAL)
        for group in self.param_groups:
            if group.get("weight_decay"):
                raise ValueError(_decay_refusal(group["weight_decay"]))
        self.steps_done += 1
        self._decay()
        self.rule.step()
        self._schedule()
        return loss

    def _schedule(self) -> None:
        rate, decay, _ = map(float, scheduled(self.recipe, self.progress))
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
