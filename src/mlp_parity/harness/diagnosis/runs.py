"""Run a port on one probe, and arrange what was seen into steps and epochs."""

from __future__ import annotations

import contextlib
import functools
import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mlp_parity.harness.diagnosis.probes import Probe
from mlp_parity.harness.diagnosis.watch import Overrun, Pass, Watcher
from mlp_parity.harness.ports import Port, PortError, port_predictions

AUTO_BATCH = 200


@dataclass
class Step:
    """One update: the passes whose gradients fed it, and the passes at the weights it led to."""

    passes: list[Pass]
    afterwards: list[Pass]

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([each.rows for each in self.passes])

    @cached_property
    def parameters(self) -> np.ndarray:
        return self.passes[0].parameters


@dataclass(eq=False)
class Run:
    """`predictions` is None if the port was cut short; `returned` is its module's pass over X."""

    probe: Probe
    predictions: np.ndarray | None
    passes: list[Pass] = field(default_factory=list)
    returned: Pass | None = None
    permutations: list[np.ndarray] = field(default_factory=list)

    @cached_property
    def difference(self) -> float:
        """The largest gap to scikit-learn's predictions, over their scale."""
        expected = self.probe.reference.predict(self.probe.X).reshape(self.probe.y.shape)
        if self.predictions is None or self.predictions.shape != expected.shape:
            return np.inf
        gap = np.abs(self.predictions - expected).max() / np.abs(expected).max()
        return float(gap) if np.isfinite(gap) else np.inf

    @cached_property
    def steps(self) -> list[Step]:
        passes = [*self.passes, *filter(None, [self.returned])]
        by_weights = itertools.groupby(passes, key=lambda each: each.parameters.tobytes())
        groups = [list(group) for _, group in by_weights]
        steps = []
        for group, following in itertools.pairwise([*groups, []]):
            # A closure may be evaluated twice on one batch.
            trained = {each.rows.tobytes(): each for each in group if each.trained}
            if trained:
                steps.append(Step(list(trained.values()), following))
        return steps

    @cached_property
    def epochs(self) -> list[list[Step]]:
        """The steps, cut wherever a row comes round again."""
        epochs: list[list[Step]] = []
        seen: set[int] = set()
        for step in self.steps:
            if not epochs or not seen.isdisjoint(step.rows):
                epochs.append([])
                seen = set()
            epochs[-1].append(step)
            seen.update(step.rows)
        return epochs

    @cached_property
    def orders(self) -> list[np.ndarray]:
        return [np.concatenate([step.rows for step in epoch]) for epoch in self.epochs]

    @cached_property
    def batch_size(self) -> int:
        return len(self.steps[0].rows)

    @cached_property
    def held_out(self) -> np.ndarray:
        """The rows kept from training, as opposed to those that only fell in a dropped batch."""
        n_rows, per_epoch = len(self.probe.X), len(self.orders[0])
        unused = np.setdiff1d(np.arange(n_rows), np.concatenate(self.orders))
        if per_epoch % self.batch_size:
            return unused
        scored = [each.rows for each in self.passes if np.isin(each.rows, unused).all()]
        if scored:
            return np.unique(np.concatenate(scored))
        if n_rows - len(unused) > per_epoch:
            # Rows are dropped at random, so a few may be unlucky in every epoch.
            by_chance = n_rows * (1 - per_epoch / n_rows) ** len(self.orders)
            return unused if len(unused) > 3 * by_chance + 3 else unused[:0]
        reshuffled = not np.array_equal(self.orders[0], self.orders[-1])
        clipped = per_epoch == self.batch_size < self.asked_batch_size
        return unused if reshuffled or clipped or len(unused) >= self.batch_size else unused[:0]

    @property
    def n_training_rows(self) -> int:
        return len(self.probe.X) - len(self.held_out)

    @property
    def asked_batch_size(self) -> int:
        return AUTO_BATCH if self.probe["batch_size"] == "auto" else self.probe["batch_size"]

    @property
    def single_precision(self) -> bool:
        return any(each.dtype.itemsize < 8 for each in self.passes)

    @cached_property
    def observed(self) -> bool:
        """Whether there are steps to read, all of one network and in finite numbers."""
        return (
            len(self.steps) > 1
            and len({(each.widths, len(each.parameters)) for each in self.passes}) == 1
            and all(np.isfinite(each.parameters).all() for each in self.passes)
        )


def run_probe(port: Port, probe: Probe) -> Run:
    """Train under watch; if that fails, once more unwatched, in case the watching was to blame."""
    watchers = []

    @functools.wraps(port.function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        watchers.append(Watcher(probe))
        with watchers[-1]:
            return port.function(*args, **kwargs)

    module = None
    try:
        module = Port(watched, port.name).train(probe.X, probe.y, probe.params)
    except Overrun:
        return Run(probe, None, watchers[-1].passes, None, watchers[-1].permutations)
    except PortError:
        watchers.append(Watcher(probe))
    if module is None:
        module = port.train(probe.X, probe.y, probe.params)

    predictions = port_predictions(module, probe.X)
    with contextlib.suppress(PortError), Watcher(probe) as final:
        port_predictions(module, probe.X)
    returned = final.passes[0] if len(final.passes) == 1 else None
    return Run(probe, predictions, watchers[-1].passes, returned, watchers[-1].permutations)
