"""Runs our RealMLP through `fit`, with a run that shows its steps."""

from functools import partial

import torch
from torch import Tensor

from mlp_parity.harness.families.realmlp.tracer import (
    Tensors,
    Tracer,
    table_of,
    uses_reference_masks,
)
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import Trace
from mlp_parity.realmlp import estimators
from mlp_parity.realmlp.training.job import Job
from mlp_parity.realmlp.training.randomness import Stream
from mlp_parity.realmlp.training.run import Batch, Run


def run(case: Case, engine: str, horizon: int) -> Trace:
    params = case.values
    if engine == "lightning":
        from lightning import Callback

        params["callbacks"] = [Callback()]
    tracer = Tracer(case)
    estimator = getattr(estimators, case.estimator)(**params)
    estimator._start_run = partial(_WatchedRun, tracer)
    estimator.fit(table_of(case.data["X_train"]), case.data["y_train"])
    return tracer.trace(
        estimator,
        estimator.loss_curve_,
        estimator.validation_errors_ or [],
        estimator.best_epoch_,
        _weights(estimator.to_torch().members[0].network),
    )


class _WatchedRun(Run):
    def __init__(self, tracer: Tracer, job: Job, member: int) -> None:
        swapped = uses_reference_masks(tracer.case)
        super().__init__(job, member, _ReferenceMasks(job.seed, tracer) if swapped else None)
        self.tracer = tracer

    def loss(self, batch: Batch) -> Tensor:
        self.tracer.before_step(lambda: _weights(self.network))
        loss = super().loss(batch)
        self.tracer.on_gradient(lambda: self._gradients(loss))
        return loss

    def _gradients(self, loss: Tensor) -> Tensors:
        names, tensors = zip(*self.network.named_parameters(), strict=True)
        gradients = torch.autograd.grad(loss, tensors, retain_graph=True)
        return {name: each.numpy() for name, each in zip(names, gradients, strict=True)}


class _ReferenceMasks(Stream):
    """Draws the masks as the reference does; the gate holds them against the recorded ones."""

    def __init__(self, seed: int, tracer: Tracer) -> None:
        super().__init__(seed)
        self.tracer = tracer

    def keep_mask(self, shape: tuple[int, ...], p_drop: float, device: torch.device) -> Tensor:
        keep = torch.rand(shape, generator=self.generator, dtype=torch.float64) < 1 - p_drop
        self.tracer.on_mask(keep.numpy())
        return keep


def _weights(network: torch.nn.Module) -> Tensors:
    return {name: tensor.detach().numpy() for name, tensor in network.named_parameters()}
