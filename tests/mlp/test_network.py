"""The bare network in a user's own loop: what hooks see of it, and its threads."""

import pytest
import torch
from torch import nn
from torch.nn.modules import module as every_module
from torch.nn.utils import parametrize, prune

from mlp_parity import ACTIVATIONS, ResidualMLP

X = torch.linspace(-2, 2, 12, dtype=torch.float64).reshape(4, 3)


@pytest.fixture
def network():
    return ResidualMLP(3, 2, (8, 8), random_state=0)


def through_each_call(network):
    return nn.Sequential(*network.net)(X)


@pytest.mark.parametrize(
    "kind", ["forward_hook", "forward_pre_hook", "full_backward_hook", "full_backward_pre_hook"]
)
def test_every_kind_of_hook_is_called(network, kind):
    for target in (network.net, network.net[0], network.net[1], None):
        seen = []
        register = getattr(target, f"register_{kind}", None) or getattr(
            every_module, f"register_module_{kind}"
        )
        with register(lambda module, *_, seen=seen: seen.append(module)):
            network(X.clone().requires_grad_()).sum().backward()
        assert (network.net[2] if target is None else target) in seen
    every_module._global_is_full_backward_hook = None


def test_what_a_hook_keeps_is_not_overwritten(network):
    kept = []
    network.net[0].register_forward_hook(lambda _, inputs, output: kept.append(output))
    network.net[3].register_forward_pre_hook(lambda _, inputs: kept.append(inputs[0]))
    network(X)
    assert [bool((each < 0).any()) for each in kept] == [True, True]


@pytest.mark.parametrize(
    "change",
    [
        lambda net: None,
        lambda net: prune.l1_unstructured(net[2], "weight", 0.5),
        lambda net: parametrize.register_parametrization(net[2], "weight", nn.Tanh()),
        lambda net: net.insert(1, nn.Tanh()),
        lambda net: setattr(net[1], "forward", torch.sin),
        lambda net: setattr(net[2], "bias", None),
    ],
)
def test_changed_layers_count(network, change):
    change(network.net)
    parameters = list(network.parameters())
    ours, plain = network(X), through_each_call(network)
    assert torch.equal(ours, plain)
    gradients = (torch.autograd.grad(each.square().sum(), parameters) for each in (ours, plain))
    assert all(map(torch.equal, *gradients))


def test_a_user_may_add_an_activation(monkeypatch, network):
    monkeypatch.setitem(ACTIVATIONS, "gelu", nn.GELU)
    theirs = ResidualMLP(3, 2, (8, 8), "gelu", random_state=0)
    assert isinstance(theirs.net[1], nn.GELU)
    assert torch.equal(theirs.net[0].weight, network.net[0].weight)


def test_function_transforms_and_second_derivatives_work():
    network = ResidualMLP(3, 1, (4,), "tanh", random_state=0)
    slopes = torch.func.vmap(torch.func.jacrev(network))(X)[:, 0]
    x = X.clone().requires_grad_()
    assert torch.allclose(slopes, torch.autograd.grad(network(x).sum(), x)[0])
    assert torch.autograd.gradgradcheck(lambda x: network(2 * x), x)


def test_both_passes_take_one_thread_and_the_users_own_work_keeps_its_threads(network):
    seen, before = {}, torch.get_num_threads()

    def note(name):
        return lambda *_: seen.update({name: torch.get_num_threads()})

    network.net[2].register_forward_hook(note("forward"))
    network.net[2].weight.register_hook(note("backward"))
    raw = X.clone().requires_grad_()
    raw.register_hook(note("backward, in the layers before"))
    torch.set_num_threads(2)
    try:
        network(raw.sin()).sum().backward()
        network(X).sum().backward()
        note("afterwards")()
        network.net[0].weight.register_hook(lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            network(X).sum().backward()
        note("after an error")()
    finally:
        torch.set_num_threads(before)
    assert seen == dict.fromkeys(seen, 2) | {"forward": 1, "backward": 1}
    assert len(seen) == 5
