"""Each fused pass against its plain form."""

import copy
import doctest

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

from mlp_parity.realmlp.model import fused, layers, products
from mlp_parity.realmlp.model.activations import ACTIVATIONS
from mlp_parity.realmlp.model.layers import HiddenBlock, PeriodicEmbedding
from mlp_parity.realmlp.training.randomness import Stream
from tests.realmlp.common import regressor

CPU = torch.device("cpu")


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def randomised(layer):
    for position, tensor in enumerate(layer.parameters()):
        tensor.data = normal(position + 1, *tensor.shape)[0]
    return layer


def assert_same_values_and_gradients(layer, x, **arguments):
    results = []
    for module, fuse, dtype in ((layer, True, x.dtype), (copy.deepcopy(layer), False, float)):
        inputs = x.to(dtype)
        out = module.to(inputs.dtype)(inputs, fuse=fuse, **arguments)
        wanted = [*module.parameters()] + ([inputs] if x.requires_grad else [])
        results.append([out, *torch.autograd.grad((out * normal(*out.shape)).sum(), wanted)])
    for quick, plain in zip(*results, strict=True):
        assert_close(quick.double(), plain, rtol=0, atol=1e-5 * plain.abs().max().item())


@pytest.mark.parametrize("act", ACTIVATIONS)
@pytest.mark.parametrize(("parametric", "p_drop"), [(True, 0.3), (False, 0.0)])
@pytest.mark.parametrize("column_major", [False, True])
def test_hidden_block(act, parametric, p_drop, column_major):
    h = 3 * (normal(9, 37).T if column_major else normal(37, 9))
    keep = Stream(0).keep_mask((37, 45), p_drop, CPU) if p_drop else None
    block = randomised(HiddenBlock(9, 45, act, parametric))
    assert_same_values_and_gradients(block, h.requires_grad_(), keep=keep, p_drop=p_drop)


@pytest.mark.parametrize("act", ACTIVATIONS)
def test_activations_hold_at_extremes_and_keep_nan(act):
    values = torch.tensor([-1e6, -200, -30, -1e-8, 0, 1e-8, 30, 200, 1e6, torch.nan])[:, None]
    block = HiddenBlock(1, 1, act, parametric=True)
    block.weight.data.fill_(1)
    assert_close(block(values, fuse=True), block(values), equal_nan=True)


@pytest.mark.parametrize("kind", ["pbld", "pblrd", "pl", "plr"])
def test_periodic_embedding(kind):
    assert_same_values_and_gradients(randomised(PeriodicEmbedding(kind, 3, 6, 4)), normal(37, 5))


@pytest.mark.parametrize(
    "switch", [(fused, "applies", lambda _: False), (products, "_HAS_ONEDNN", 0)]
)
def test_whole_fit_equals_plain_layers_and_stock_adam(X, y, monkeypatch, switch):
    model = regressor(betas=(0.8, 0.9), wd=0.1)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr(*switch)
    assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-3)


@pytest.mark.parametrize("p_drop", [0.01, 0.15, 0.9])
def test_masks_have_the_right_rate_and_no_pattern(p_drop):
    stream = Stream(0)
    masks = np.array([stream.keep_mask((2, 256, 256), p_drop, CPU).numpy() for _ in range(4)])
    noise = 1 / np.sqrt(masks.size)
    assert masks.mean() == pytest.approx(1 - p_drop, abs=3 * noise)
    for neighbour in range(masks.ndim):
        shifted = np.roll(masks, 1, neighbour)
        assert abs(np.corrcoef(masks.ravel(), shifted.ravel())[0, 1]) < 6 * noise


def test_examples_in_the_layers():
    failed, attempted = doctest.testmod(layers)
    assert (failed, attempted) == (0, 4)
