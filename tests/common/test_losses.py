import pytest
import torch
from torch import nn
from torch.nn import functional

from mlp_parity import MLPClassifier
from mlp_parity.common.losses import call_loss
from tests.support import assert_same_weights, classification


@pytest.mark.parametrize("engine", ["torch", "lightning"])
@pytest.mark.parametrize(
    ("n_classes", "build"),
    [
        (3, nn.CrossEntropyLoss),
        (3, lambda weight: lambda raw, y: functional.cross_entropy(raw, y, weight)),
        (2, lambda weight: nn.BCEWithLogitsLoss(pos_weight=weight[1:2])),
    ],
)
def test_a_loss_may_hold_float32_beside_float64_data(engine, n_classes, build):
    X, y = classification(60, n_classes)
    weight = torch.tensor([1.0, 2.0, 4.0])
    single, double = (
        MLPClassifier(3, loss=build(each), max_iter=2, early_stopping=True, engine=engine)
        .set_params(random_state=0)
        .fit(X, y)
        for each in (weight, weight.double())
    )
    assert_same_weights(single, double)
    assert single.validation_loss_curve_ == pytest.approx(double.validation_loss_curve_)


def test_its_tensors_follow_the_outputs_to_their_device_and_stay_where_they_were():
    weight, raw = torch.ones(2), torch.zeros(5, 2, device="meta")
    assert call_loss(lambda raw, y: weight * (raw - y), raw, raw).is_meta
    assert not weight.is_meta


def test_an_error_of_its_own_comes_through():
    with pytest.raises(RuntimeError, match="size of tensor"):
        call_loss(torch.sub, torch.zeros(2), torch.zeros(3))
