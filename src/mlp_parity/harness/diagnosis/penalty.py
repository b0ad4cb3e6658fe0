"""Judge the fitted penalty: its scale, its last batch, its reach and its coupling to Adam."""

from __future__ import annotations

from collections.abc import Iterator

from mlp_parity.harness.diagnosis.adam import Estimate, Shrinkage
from mlp_parity.harness.diagnosis.findings import Cause, Finding, Unverified
from mlp_parity.harness.diagnosis.gradients import Update
from mlp_parity.harness.diagnosis.probes import PENALTY, SETTINGS
from mlp_parity.harness.diagnosis.updates import Updates


class _Measured:
    """One run's penalty and decay, as multiples of the right penalty for a full batch."""

    def __init__(self, update: Update, rescaling: float) -> None:
        self.batch_size, self.short_batch = update.run.batch_size, update.short_batch
        unit = update.run.probe["alpha"] / self.batch_size
        self.penalty = Shrinkage(*(each.times(rescaling / unit) for each in update.fit.penalty))
        self.decay = Shrinkage(*(each.times(1 / unit) for each in update.fit.decay))
        self.decoupled = not _absent(self.decay.full)
        decay_only = self.decoupled and _absent(self.penalty.full)
        self.full, self.short, _ = self.decay if decay_only else self.penalty


def _absent(estimate: Estimate) -> bool:
    return estimate.near(0, 1)


def check_penalty(updates: Updates) -> Iterator[Finding]:
    fitted = filter(None, map(updates.fitted.get, (PENALTY, SETTINGS)))
    runs = [_Measured(update, updates.rescaling) for update in fitted]
    if runs and not any(run.short_batch for run in runs):
        yield Unverified("penalty-last-batch", "the port never trained on a short batch")
    for run in runs:
        if run.decoupled:
            yield Cause("decoupled-decay", "the weights shrink apart from Adam's step, as in AdamW")
        if not (_absent(run.penalty.bias) and _absent(run.decay.bias)):
            yield Cause("penalty-on-bias", "the biases are penalised too")
        if _absent(run.full) and run.full.near(1):
            yield Unverified("penalty-scale", "the penalty is lost in the port's rounding errors")
        elif _absent(run.full):
            yield Cause("penalty-scale", "your port applies no L2 penalty, or next to none")
        else:
            if not run.full.near(1):
                times = f"{run.full.value:.3g}"
                yield Cause("penalty-scale", f"your L2 term is {times} times scikit-learn's")
            yield from _check_last_batch(run, runs)


def _check_last_batch(run: _Measured, runs: list[_Measured]) -> Iterator[Finding]:
    if run.short_batch is None:
        return
    rise = run.short.over(run.full)
    if rise.near(run.batch_size / run.short_batch):
        return
    follows_batch_size = any(run.full.near(usual) for usual in (0.5, 1, 2)) or any(
        other.batch_size != run.batch_size and other.full.over(run.full).near(1) for other in runs
    )
    # A constant that owes nothing to the batch size is one mistake, in the scale.
    if follows_batch_size or not rise.near(1):
        yield Cause(
            "penalty-last-batch",
            f"the penalty of a last batch of {run.short_batch} rows is scaled as for "
            f"{run.batch_size / rise.value:.3g} rows"
            if not _absent(rise)
            else "a short last batch has no penalty",
        )
