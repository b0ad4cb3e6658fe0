"""Runs our RealMLP through `fit`, with a run that shows its steps."""

from functools import partial

import torch
from torch import Tensor

from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.families.realmlp.tracer import (
    RealMLPTracer,
    Tensors,
    table_of,
    uses_reference_masks,
    weights_of,
)
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import Trace
from mlp_parity.realmlp import estimators
from mlp_parity.realmlp.training.autograd import AutogradRun
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.members import is_compiled
from mlp_parity.realmlp.training.randomness import Stream
from mlp_parity.realmlp.training.run import Batch, MemberRun


def run(case: Case, engine: str, horizon: int) -> Trace:
    params = case.values
    if engine == "lightning":
        from lightning import Callback

        params["callbacks"] = [Callback()]
    tracer = RealMLPTracer(case)
    estimator = getattr(estimators, case.estimator)(**params)
    estimator._start_run = partial(_start_watched_run, engine, tracer)
    estimator.fit(table_of(case.data["X_train"]), case.data["y_train"])
    return tracer.trace(
        estimator,
        estimator.loss_curve_,
        estimator.validation_errors_ or [],
        estimator.best_epoch_,
        weights_of(estimator.to_torch().members[0].network),
    )


def _start_watched_run(
    engine: str, tracer: RealMLPTracer, job: RealMLPJob, member: int
) -> MemberRun:
    stream = _ReferenceMasks(job.seed, tracer) if uses_reference_masks(tracer.case) else None
    if engine != "compiled":
        return _WatchedAutogradRun(tracer, job, member, stream)
    if not is_compiled(job):
        raise CannotRunError("the compiled path cannot run here")
    from mlp_parity.harness.families.realmlp.compiled import WatchedCompiledRun

    return WatchedCompiledRun(tracer, job, member, stream)


class _WatchedAutogradRun(AutogradRun):
    def __init__(
        self, tracer: RealMLPTracer, job: RealMLPJob, member: int, stream: Stream | None
    ) -> None:
        super().__init__(job, member, stream)
        self.tracer = tracer

    def loss(self, batch: Batch) -> Tensor:
        self.tracer.before_step(lambda: weights_of(self.network))
        loss = super().loss(batch)
        self.tracer.on_gradient(lambda: self._gradients(loss))
        return loss

    def _gradients(self, loss: Tensor) -> Tensors:
        names, tensors = zip(*self.network.named_parameters(), strict=True)
        gradients = torch.autograd.grad(loss, tensors, retain_graph=True)
        return {name: each.numpy() for name, each in zip(names, gradients, strict=True)}


class _ReferenceMasks(Stream):
    """Draws the masks as the reference does; the gate holds them against the recorded ones."""

    def __init__(self, seed: int, tracer: RealMLPTracer) -> None:
        super().__init__(seed)
        self.tracer = tracer

    def keep_mask(self, shape: tuple[int, int, int], p_drop: float, device: torch.device) -> Tensor:
        keep = torch.rand(shape, generator=self.generator, dtype=torch.float64) < 1 - p_drop
        self.tracer.on_mask(keep.numpy())
        return keep
