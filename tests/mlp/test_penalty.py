"""The penalty beside autograd's graph gives what it gives inside it."""

import lightning
import pytest
import torch
from torch.nn.utils import parametrizations

from mlp_parity import LitResidualRegressor, make_loaders
from tests.mlp.test_lightning import X, Y, trainer
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")


class Hybrid(LitResidualRegressor):
    def __init__(self):
        super().__init__(4, 2, (6, 5), "tanh", 0.5, 0.05, random_state=0, solver="sgd")
        self.theta = torch.nn.Parameter(torch.tensor(0.5, dtype=torch.float64))

    def forward(self, x):
        return self.model(x) + self.theta * x[:, :1]


class WholeGraph(Hybrid):
    def training_step(self, batch, batch_idx):
        loss = super().training_step(batch, batch_idx)
        assert loss.requires_grad
        return loss


class Losses(lightning.Callback):
    def __init__(self):
        self.values = []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.values.append(outputs["loss"].item())


def add_unused_layer(model):
    model.unused = torch.nn.Linear(2, 2, dtype=torch.float64)
    for parameter in model.unused.parameters():
        torch.nn.init.ones_(parameter)


def double_the_loss(model):
    own = model.training_step
    model.training_step = lambda batch, batch_idx: 2 * own(batch, batch_idx)


def halve_gradient(weight):
    weight.grad /= 2


CHANGES = {
    "nothing": lambda model: None,
    "an unused layer": add_unused_layer,
    "a frozen layer": lambda model: model.model.net[0].requires_grad_(False),
    "a masked gradient": lambda model: model.model.net[0].weight.register_hook(torch.triu),
    "a later hook": lambda model: model.model.net[0].weight.register_post_accumulate_grad_hook(
        halve_gradient
    ),
    "a computed weight": lambda model: parametrizations.weight_norm(model.model.net[0]),
    "a replaced step": double_the_loss,
}


def fitted(kind, change, *callbacks, **options):
    model, losses = kind(), Losses()
    change(model)
    loaders = make_loaders(X, Y, batch_size=32, model=model, sample_weight=1 + X[:, 0] ** 2)
    trainer(max_epochs=3, callbacks=[losses, *callbacks], **options).fit(model, *loaders)
    weights = torch.nn.utils.parameters_to_vector(model.parameters())
    return weights.detach().numpy(), losses.values, model.loss_curve_


@pytest.mark.parametrize("options", [{}, {"accumulate_grad_batches": 2, "gradient_clip_val": 0.3}])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_fit_is_the_same_as_with_the_whole_graph(change, options):
    ours, expected = (fitted(kind, change, **options) for kind in (Hybrid, WholeGraph))
    for part, expected_part in zip(ours, expected, strict=True):
        assert_close(part, expected_part)


def test_a_callback_that_sees_the_loss_can_differentiate_it():
    gradients = []

    class Compare(lightning.Callback):
        def on_before_backward(self, trainer, module, loss):
            weight = module.model.net[0].weight
            gradients.extend(torch.autograd.grad(loss, weight, retain_graph=True))

        def on_after_backward(self, trainer, module):
            torch.testing.assert_close(module.model.net[0].weight.grad, gradients[-1])

    fitted(Hybrid, CHANGES["nothing"], Compare())
    assert len(gradients) == 9


def test_a_step_of_ones_own_during_or_after_a_fit_has_its_graph():
    batch = torch.tensor(X), torch.tensor(Y)

    class Probe(lightning.Callback):
        def on_train_start(self, trainer, module):
            self.module = module

        def on_train_batch_start(self, trainer, module, _, batch_idx):
            assert module.training_step(batch, 0).requires_grad

    fitted(Hybrid, CHANGES["nothing"], probe := Probe())
    assert probe.module.training_step(batch, 0).requires_grad


def test_a_subclass_may_penalise_nothing():
    class Free(Hybrid):
        def penalised_weights(self):
            return []

    without_alpha = fitted(Hybrid, lambda model: setattr(model, "alpha", 0))
    assert_close(fitted(Free, CHANGES["nothing"])[0], without_alpha[0])
