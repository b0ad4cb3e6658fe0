"""The rules of the update: the penalty, the loss's factor, and the optimiser."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from mlp_parity.harness.judging.steps.findings import Rule
from mlp_parity.harness.judging.steps.update import Steps, Update, loss_factors

if TYPE_CHECKING:
    from mlp_parity.harness.judging.steps.following import Departure

Variants = Iterator[dict[str, Any]]


def _either(*names: str) -> Any:
    def variants(update: Update, right: Update, steps: Steps) -> Variants:
        for values in product((False, True), repeat=len(names)):
            yield dict(zip(names, values, strict=True))

    return variants


def _strengths(update: Update, right: Update, steps: Steps) -> Variants:
    full, rows, outputs = steps.frame.first.rows, steps.frame.n_rows, steps.frame.n_outputs
    usual = [1, 0, 2, 0.5, 1 / outputs, 2 / outputs, full, 2 * full, full / 2, full / rows]
    for alpha in (right.alpha * times for times in usual):
        yield {"alpha": alpha}
    # One weight_decay for the whole fit owes nothing to any batch's size.
    for alpha in (right.alpha * times for times in usual[-4:]):
        yield {"alpha": alpha, "divisor": "full"}
    for alpha in [*np.logspace(-8, 4, 25), *(update.alpha * np.logspace(-0.25, 0.25, 6))]:
        yield {"alpha": alpha}


def _describe_strength(seen: Departure) -> str:
    if seen.update.alpha == 0:
        return "your port applies no L2 penalty"
    if seen.right.alpha == 0:
        return f"alpha=0 is run as {seen.update.alpha:.3g}"
    return f"your L2 term is {seen.update.alpha / seen.right.alpha:.3g} times scikit-learn's"


def _describe_divisor(seen: Departure) -> str:
    times = seen.update.alpha / (seen.right.alpha or math.nan)
    usual = (0.5, 1, 2, 1 / seen.steps.frame.n_outputs, 2 / seen.steps.frame.n_outputs)
    if not np.isclose(times, usual, rtol=1e-3).any():
        # A constant that owes nothing to the batch size is one mistake, in the scale.
        return ""
    step = seen.step
    used = step.rows if seen.update.divisor == "rows" else seen.steps.frame.first.rows
    if step.total_weight != step.rows:
        return f"the penalty of a batch that weighs {step.total_weight:.4g} is divided by {used}"
    return f"the penalty of a last batch of {step.rows} rows is scaled as for {used} rows"


def _describe_factor(seen: Departure) -> str:
    outputs, factor = seen.steps.frame.n_outputs, loss_factors(seen.update, seen.step)
    return (
        f"on {seen.step.rows} rows of {outputs} output{'s' * (outputs > 1)}, your data gradient "
        f"is {factor:.3g} times scikit-learn's"
    )


def _epsilons(update: Update, right: Update, steps: Steps) -> Variants:
    if update.solver != "adam":
        return
    for epsilon in dict.fromkeys([right.epsilon, 1e-8, update.epsilon]):
        for place in _either("epsilon_under_root", "epsilon_corrected")(update, right, steps):
            yield place | {"epsilon": epsilon}
    for epsilon, corrected in product(np.logspace(-12, -2, 11), (False, True)):
        yield {"epsilon": epsilon, "epsilon_corrected": corrected, "epsilon_under_root": False}


def _describe_epsilon(seen: Departure) -> str:
    if seen.update.epsilon_under_root:
        return "epsilon is added under the root"
    if seen.update.epsilon_corrected:
        return "epsilon is added after bias correction, as in torch"
    return f"epsilon={seen.right.epsilon:g} is run as {seen.update.epsilon:.3g}"


def _settings(update: Update, right: Update, steps: Steps) -> Variants:
    yield {"own_rate": True}
    if update.solver == "adam":
        firsts, seconds = {right.beta_1, 0.5, 0.8, 0.9, 0.95}, {right.beta_2, 0.9, 0.99, 0.999}
        for beta_1, beta_2 in product(firsts, seconds):
            yield {"beta_1": beta_1, "beta_2": beta_2}
        return
    for momentum in {right.momentum, 0.0, 0.5, 0.9, 0.99}:
        for form in _either("nesterov", "rate_outside_velocity")(update, right, steps):
            yield form | {"momentum": momentum}


def _describe_settings(seen: Departure) -> str:
    words = [
        f"{name}={asked:g} is run as {used:.4g}"
        for name in ("beta_1", "beta_2", "momentum")
        if (asked := getattr(seen.right, name)) != (used := getattr(seen.update, name))
    ]
    if seen.update.nesterov != seen.right.nesterov:
        words.append(f"nesterovs_momentum={seen.right.nesterov} is run as {seen.update.nesterov}")
    if seen.update.rate_outside_velocity:
        words.append("a new rate also rescales the old velocity, as in torch.optim.SGD")
    if seen.update.own_rate:
        words.insert(0, f"the rate is {seen.rate:.4g} where it should be {seen.step.rate:.4g}")
    return ", ".join(words)


def _limits(update: Update, right: Update, steps: Steps) -> Variants:
    yield {"clip": math.inf}
    factor = np.max(loss_factors(update, steps))
    norm, value = factor * np.sqrt(steps.products[0].max()), factor * np.abs(steps.gradient).max()
    for what, largest in (("the norm", norm), ("each value", value)):
        usual = [m * 10.0**p for p in range(-3, 4) for m in (1, 2, 5) if m * 10.0**p < 2 * largest]
        for clip, with_penalty in product([*usual[-12:], 0.95 * largest], (False, True)):
            yield {"clip": clip, "clips": what + ", with the penalty" * with_penalty}


def _restarts(update: Update, right: Update, steps: Steps) -> Variants:
    earlier = frozenset(each for each in update.resets if each < steps.number[0])
    yield {"resets": earlier, "resets_each_epoch": False}
    yield {"resets": earlier, "resets_each_epoch": True}
    for number in steps.number[1:]:
        yield {"resets": earlier | {int(number)}, "resets_each_epoch": False}


RULES = (
    Rule(
        "penalty-scale",
        "adds alpha * W / (rows in the batch) to each weight matrix's gradient",
        "use alpha / batch size as weight_decay, or add 0.5 * alpha * sum(W**2) / len(batch) "
        "to the loss",
        fields=("alpha",),
        variants=_strengths,
        describe=_describe_strength,
    ),
    Rule(
        "penalty-last-batch",
        "divides the penalty by each batch's own size, or by the sum of its sample weights",
        "work out alpha / len(batch), or alpha / weights.sum(), anew at every step",
        fields=("divisor",),
        variants=lambda *_: [{"divisor": each} for each in ("weight", "full", "rows")],
        describe=_describe_divisor,
    ),
    Rule(
        "penalty-on-bias",
        "penalises the weight matrices only",
        "leave the biases out of the penalty, or give them a parameter group with weight_decay=0",
        fields=("on_bias",),
        variants=_either("on_bias"),
        describe=lambda seen: "the biases are penalised too",
    ),
    Rule(
        "decoupled-decay",
        "adds the penalty to the gradient, so that it passes through Adam's moments",
        "use Adam, not AdamW",
        fields=("decoupled",),
        variants=_either("decoupled"),
        describe=lambda seen: "the weights shrink apart from the optimiser's step, as in AdamW",
    ),
    # Its variants are the search's starting points, since Adam's steps alone hardly show a factor.
    Rule(
        "loss-factor",
        "sums the loss over the outputs, averages it over the rows, and halves a squared error",
        "use 0.5 * ((prediction - y) ** 2).sum() / len(batch), or for classes the summed log loss "
        "over len(batch); with sample weights, divide by their sum",
        fields=("loss",),
        describe=_describe_factor,
        unless=("loss-function",),
    ),
    Rule(
        "adam-epsilon",
        "adds the user's epsilon to the root of the second moment, before bias correction",
        "before step t, set torch.optim.Adam's eps to epsilon / sqrt(1 - beta_2**t)",
        fields=("epsilon", "epsilon_corrected", "epsilon_under_root"),
        variants=_epsilons,
        describe=_describe_epsilon,
    ),
    Rule(
        "learning-rate",
        "runs Adam at a constant learning_rate_init with the user's betas, and SGD with the user's "
        "momentum and schedule, taking the rate into the velocity",
        "pass on learning_rate_init, the betas and the momentum, and use no scheduler of torch's; "
        "for SGD, velocity = momentum * velocity - rate * gradient",
        fields=("own_rate", "beta_1", "beta_2", "momentum", "nesterov", "rate_outside_velocity"),
        variants=_settings,
        describe=_describe_settings,
    ),
    Rule(
        "gradient-clipping",
        "never clips a gradient",
        "remove clip_grad_norm_, clip_grad_value_ or the Trainer's gradient_clip_val",
        fields=("clip", "clips"),
        variants=_limits,
        describe=lambda seen: (
            f"{seen.update.clips.partition(',')[0]} of the gradient is clipped to "
            f"{seen.update.clip:.3g}"
        ),
    ),
    Rule(
        "optimizer-reset",
        "keeps the optimiser's moments and its count of steps for the whole fit",
        "make the optimiser once, before the first epoch, and leave its state alone",
        fields=("resets", "resets_each_epoch"),
        variants=_restarts,
        describe=lambda seen: "the optimiser's moments start again from zero",
    ),
)
