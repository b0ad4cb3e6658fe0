"""The Python side of a compiled fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from torch import Tensor

from mlp_parity.common.compiled.memory import aligned
from mlp_parity.common.compiled.team import Team
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.realmlp.compiled import inference
from mlp_parity.realmlp.compiled.layout import FLOAT, NO_PLACES, TASK, InputAddresses, Layout
from mlp_parity.realmlp.compiled.losses import Target
from mlp_parity.realmlp.compiled.passes import NO_DRAWING
from mlp_parity.realmlp.compiled.steps import STEP, Training, take_steps
from mlp_parity.realmlp.schedules import scheduled
from mlp_parity.realmlp.training import optimizer
from mlp_parity.realmlp.training.dropout import least_kept
from mlp_parity.realmlp.training.job import RealMLPJob
from mlp_parity.realmlp.training.randomness import Stream
from mlp_parity.realmlp.training.run import Batch, MemberRun

# Work is counted in rows × weights. Updating a weight costs as much as this many rows.
_UPDATE_COST = 16
# About a tenth of a second on a slow core. Python sees Ctrl-C only between calls.
_WORK_IN_A_CALL = 800_000_000


class CompiledRun(MemberRun):
    """Takes many steps a call, on several threads if they pay, in the network's own tensors."""

    def __init__(self, job: RealMLPJob, member: int = 0, stream: Stream | None = None) -> None:
        super().__init__(job, member, stream)
        recipe, rows = self.recipe, self.training
        self._layout = layout = Layout(self.network, self.batch_size)
        self._set_factors()
        source, self._inputs = layout.source(rows.scaled, rows.codes)
        self._targets = [None if part is None else part.contiguous() for part in rows[2:]]
        y, weight, fit_weight = (0 if part is None else part.data_ptr() for part in self._targets)
        has_classes = not rows.target.is_floating_point()
        even_width = recipe.hidden_width + recipe.hidden_width % 2
        self._arguments = Training(
            layout.places,
            layout.tasks(),
            source,
            Target(y, weight, fit_weight, has_classes, float(self.objective.smoothing)),
            self.batch_size,
            (*recipe.betas, optimizer.ADAM_EPSILON),
            aligned(3 * layout.n_weights, FLOAT).reshape(3, -1),
            aligned(layout.scratch_size, FLOAT),
            np.zeros(recipe.n_hidden_layers * self.batch_size * even_width, np.uint16),
        )
        self._private = np.empty((0, 0), FLOAT)
        self._team = Team(len(self._arguments.tasks))
        self._step_work = self.batch_size * self.network.n_dense_weights
        self._step_work += _UPDATE_COST * layout.n_weights
        self._infer = inference.CompiledNetwork(self.network)
        self.steps_done = 0

    def _set_factors(self) -> None:
        groups = optimizer.parameter_groups(self.network, self.recipe)
        group_of = {id(tensor): group for group in groups for tensor in group["params"]}
        for tensor, place in zip(self._layout.tensors, self._layout.places.tensors, strict=True):
            if group := group_of.get(id(tensor)):
                place["lr_factor"] = group["lr_factor"]
                place["decay_factor"] = optimizer.decay_factor(group)

    @contextmanager
    def threads(self) -> Iterator[None]:
        with self._team, torch_threads():
            yield

    def train_epoch(self) -> Iterator[None]:
        order = self.epoch_order().numpy()[: self.steps_per_epoch * self.batch_size]
        rows_in_a_call = self.batch_size * max(1, _WORK_IN_A_CALL // self._step_work)
        for start in range(0, len(order), rows_in_a_call):
            self.take_steps(order[start : start + rows_in_a_call])
            yield

    def take_steps(self, rows: np.ndarray) -> None:
        """Take a step on each batch of the rows."""
        size = self.batch_size
        sizes = [min(size, len(rows) - start) for start in range(0, len(rows), size)]
        steps = self._plan_steps(sizes)
        team_size = self._team.size_for(self._step_work)
        if len(self._private) < team_size:
            memory = aligned(team_size * self._layout.private_size, FLOAT)
            self._private = memory.reshape(team_size, -1)
        self._team.run(partial(take_steps, self._arguments, rows, steps, self._private), team_size)
        self._step_losses += zip(steps["loss"].tolist(), sizes, strict=True)

    def gradient_of(self, tensor: Tensor) -> np.ndarray:
        """Return the last step's, flat."""
        position = [id(each) for each in self._layout.tensors].index(id(tensor))
        start = self._layout.places.tensors[position]["start"]
        return self._arguments.state[0, start : start + tensor.numel()]

    def _plan_steps(self, sizes: list[int]) -> np.ndarray:
        steps, done = np.zeros(len(sizes), STEP), self.steps_done + np.arange(len(sizes))
        self.steps_done += len(sizes)
        steps["rate"], steps["decay"], p_drop = scheduled(self.recipe, done / self.n_steps)
        steps["number"], steps["key"] = done + 1, NO_DRAWING
        steps["least_kept"], steps["boost"] = least_kept(p_drop), 1 / (1 - p_drop)
        if (drops := p_drop > 0).any():
            steps["key"][drops] = self._mask_keys(sizes[0], p_drop[drops])
        return steps

    def _mask_keys(self, n_rows: int, p_drop: np.ndarray) -> np.ndarray | int:
        return self.stream.mask_keys(len(p_drop))

    def _outputs(self, rows: Batch) -> Tensor:
        return self._infer(rows.scaled, rows.codes, self._team)


def trial() -> None:
    matrix, vector = np.empty((0, 0), FLOAT), np.empty(0, FLOAT)
    tasks, order, steps, draws = (np.empty(0, kind) for kind in (TASK, np.int64, STEP, np.uint16))
    data = (InputAddresses(0, 0), Target(0, 0, 0, False, 0.0))
    training = Training(NO_PLACES, tasks, *data, 1, (0.0, 0.0, 0.0), matrix, vector, draws)
    Team(0).run(partial(take_steps, training, order, steps, matrix), 1)
    inference.trial()
