"""A compiled run that shows its first steps. Importing it needs a working Numba."""

import numpy as np

from mlp_parity.harness.families.realmlp.tracer import RealMLPTracer, Tensors, weights_of
from mlp_parity.realmlp.compiled.passes import NO_DRAWING
from mlp_parity.realmlp.compiled.run import CompiledRun
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.randomness import Stream


class WatchedCompiledRun(CompiledRun):
    """With a `stream`, the kernel is given that stream's masks, a step at a time."""

    def __init__(
        self, tracer: RealMLPTracer, job: RealMLPJob, member: int, stream: Stream | None
    ) -> None:
        super().__init__(job, member, stream)
        self.tracer, self._is_given_masks = tracer, stream is not None

    def take_steps(self, rows: np.ndarray) -> None:
        while len(rows) and (self._is_given_masks or not self.tracer.has_seen_the_start):
            self.tracer.before_step(lambda: weights_of(self.network))
            super().take_steps(rows[: self.batch_size])
            self.tracer.on_gradient(self._gradients)
            rows = rows[self.batch_size :]
        super().take_steps(rows)

    def _gradients(self) -> Tensors:
        return {name: self.gradient_of(each) for name, each in self.network.named_parameters()}

    def _mask_keys(self, n_rows: int, p_drop: np.ndarray) -> np.ndarray | int:
        if not self._is_given_masks:
            return super()._mask_keys(n_rows, p_drop)
        width = self.recipe.hidden_width
        shape = (self.recipe.n_hidden_layers, n_rows, width)
        keep = self.stream.keep_mask(shape, p_drop.item(), self.device)
        draws = np.pad(keep.numpy(), ((0, 0), (0, 0), (0, width % 2))) * np.iinfo(np.uint16).max
        self._arguments.draws[: draws.size] = draws.ravel()
        return NO_DRAWING
