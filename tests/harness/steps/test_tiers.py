"""What each option asks for, what a pass proves, and what is too weak to pass."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.dummy import DummyRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from torch import nn

from mlp_parity import train_residual_mlp
from mlp_parity.harness.goldens.tolerances import Tolerances
from mlp_parity.harness.judging.steps import arithmetic
from mlp_parity.harness.judging.verdicts import Claim, Status
from mlp_parity.harness.reports.text import explain
from tests.harness.steps.benches import bench
from tests.ports import bare_port, everyday_port, reference_port
from tests.ports.planted import Bench, causes, make_case

DISPCRAFTS = (
    "loss-factor,penalty-last-batch,penalty-on-bias,adam-epsilon,init,shuffle,validation-split,"
    "stopping-rule,best-weights,dtype"
)


def in_numpy(X, y, params):
    return MLPRegressor(**params).fit(X, y.ravel())


def changed(port, **changes):
    return lambda X, y, params: port(X, y, params | changes)


def with_params(name, **params):
    case = bench(name).case
    return Bench(replace(case, params=case.params | params))


@pytest.mark.parametrize(
    ("name", "port", "claim"),
    [
        ("lbfgs", in_numpy, Claim.START),
        ("float32", in_numpy, Claim.START),
        ("float32", reference_port.train, Claim.ALGORITHM),
        ("raw tanh", in_numpy, Claim.START),
        ("raw tanh", reference_port.train, Claim.ALGORITHM),
    ],
)
def test_past_a_horizon_the_right_port_passes_and_wrong_ones_fail(name, port, claim):
    trial = bench(name)
    assert trial.golden.horizon is not None
    assert trial.verdict(port).proved is claim
    constant = lambda X, y, params: DummyRegressor().fit(X, y)  # noqa: E731
    for wrong in (changed(port, alpha=0.02), changed(port, random_state=1), constant):
        assert trial.verdict(wrong).status is Status.FAIL


def test_an_unwatched_port_that_is_always_float32_is_judged_in_float32():
    def port(X, y, params):
        return in_numpy(X.astype(np.float32), y.astype(np.float32), params)

    def doubled(X, y, params):
        return port(X, y, params | {"alpha": 2 * params.get("alpha", 1e-4)})

    assert bench("float32").verdict(port).proved is Claim.START
    assert bench("float32").verdict(doubled).status is Status.FAIL


def test_another_stream_fails_without_the_option_and_is_told_of_it():
    verdict = bench("scaled").verdict(everyday_port.train)
    assert verdict.status is Status.FAIL
    assert "Every step was right" in explain(verdict)
    assert "--steps-only" in explain(verdict)
    assert "--steps-only" not in explain(bench("scaled").verdict(everyday_port.make_port("adamw")))


def test_steps_that_cannot_be_seen_are_not_proved():
    def in_a_thread(X, y, params):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(everyday_port.train, X, y, params, 1).result()

    verdict = bench("scaled").verdict(in_a_thread, steps_only=True)
    assert verdict.status is Status.ERROR
    assert "cannot be watched" in verdict.reason
    assert bench("scaled").verdict(in_numpy, steps_only=True).proved is Claim.MODEL


def test_half_precision_is_not_proved():
    def port(X, y, params):
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            return everyday_port.train(X, y, params, 1)

    verdict = bench("scaled").verdict(port, steps_only=True)
    assert (verdict.status, "half precision" in verdict.reason) == (Status.ERROR, True)


def test_a_model_that_is_not_the_one_trained_fails():
    def port(X, y, params):
        reference_port.make_port(own_stream=True)(X, y, params)
        return in_numpy(X, y, params | {"alpha": 5.0})

    assert causes(bench("scaled").verdict(port, steps_only=True)) == ["returned-model"]


def test_a_clamp_that_spares_the_held_out_rows_is_not_the_same_model():
    def port(X, y, params):
        return nn.Sequential(reference_port.train(X, y, params), nn.Hardtanh(-2, 2))

    verdict = bench("scaled").verdict(port)
    assert (verdict.comparison.is_same_model, causes(verdict)) == (True, ["returned-model"])


def test_the_steps_are_judged_without_numba(monkeypatch):
    monkeypatch.setattr(arithmetic, "compiler_fault", lambda trial: "it is off")
    assert bench("sgd").verdict(everyday_port.train, steps_only=True).status is Status.PASS
    assert bench("early").verdict(everyday_port.train, steps_only=True).status is Status.PASS
    wrong = everyday_port.make_port("rate-plus-one-percent")
    assert causes(bench("early").verdict(wrong, steps_only=True)) == ["learning-rate"]


def test_the_metric_tier_is_judged_beside_the_steps():
    case = bench("scaled").case
    strict = Bench(replace(case, tolerances=replace(case.tolerances, metric=1e-6)))
    verdict = strict.verdict(everyday_port.train, steps_only=True)
    assert (verdict.status, causes(verdict)) == (Status.FAIL, [])


def test_a_right_port_is_not_failed_for_the_luck_of_one_seed():
    case = bench("scaled").case
    port = reference_port.make_port(own_stream=True)
    (miss,) = bench("scaled").verdict(port, steps_only=True).comparison.outputs

    def unlucky(*mistakes):
        own = reference_port.make_port(*mistakes, own_stream=True)
        golden = changed(reference_port.train, random_state=0)
        return lambda X, y, params: (golden if params["random_state"] else own)(X, y, params)

    def verdict(port, tolerances, **terms):
        return Bench(replace(case, tolerances=tolerances)).verdict(port, steps_only=True, **terms)

    relative = Tolerances(metric=abs(miss.change) / 10)
    assert "random_state=1" in explain(passed := verdict(unlucky(), relative))
    assert passed.proved is Claim.ALGORITHM
    assert verdict(unlucky(), Tolerances(rmse={"output 0": 1e-9})).status is Status.FAIL
    assert verdict(unlucky("no-half"), relative, allow="loss-factor").status is Status.FAIL


def test_the_metric_tier_alone_never_passes_where_the_mean_would():
    case = bench("early").case
    zero = lambda X, y, params: DummyRegressor(strategy="constant", constant=0).fit(X, y)  # noqa: E731
    verdict = bench("early").verdict(zero, metric_only=True)
    assert (verdict.status, "training mean" in verdict.reason) == (Status.ERROR, True)
    tight = Bench(replace(case, tolerances=replace(case.tolerances, metric=0.1)))
    assert tight.verdict(in_numpy, metric_only=True).proved is Claim.SIMILAR
    assert tight.verdict(zero, metric_only=True).status is Status.FAIL


@pytest.mark.parametrize(
    "mistake",
    [
        *("weight-decay-alpha", "adamw", "doubled-loss", "late-scheduler", "clipped-norm"),
        *("reset-each-epoch", "robust-loss", "drop-last", "rows-left-out", "last-weights"),
    ],
)
def test_an_allowed_departure_passes_and_hides_no_other(mistake):
    trial = with_params("early", n_iter_no_change=30, alpha=0.01)
    rule = everyday_port.MISTAKES[mistake]
    verdict = trial.verdict(everyday_port.make_port(mistake), steps_only=True, allow=rule)
    assert verdict.proved is Claim.ALGORITHM, explain(verdict)
    assert f"allowed: {rule} (seen)" in explain(verdict)
    both = everyday_port.make_port(mistake, "decayed-biases")
    assert causes(trial.verdict(both, steps_only=True, allow=[rule])) == ["penalty-on-bias"]


def dispcraft_or_its_likeness(real):
    if real:
        return partial(pytest.importorskip("dispcraft.ml").train_residual_mlp, n_outputs=2)
    return reference_port.make_port(
        *("mean-over-outputs", "fixed-penalty-divisor", "penalised-biases", "torch-epsilon"),
        *("torch-init", "fresh-permutation", "holdout-rounded-down", "lightning-stopping"),
        *("last-weights", "float32"),
        own_stream=True,
    )


@pytest.mark.parametrize("real", [False, True])
def test_ten_allowed_departures_leave_the_penalty_judged(real):
    port = dispcraft_or_its_likeness(real)
    trial = with_params("two outputs", learning_rate_init=1e-3, batch_size="auto")
    verdict = trial.verdict(port, steps_only=True, allow=DISPCRAFTS)
    assert verdict.proved is Claim.ALGORITHM, explain(verdict)

    def heavier(X, y, params):
        return port(X, y, params | {"alpha": 200 * params.get("alpha", 1e-4)})

    assert causes(trial.verdict(heavier, steps_only=True, allow=DISPCRAFTS)) == ["penalty-scale"]


def test_a_port_may_fix_a_setting_at_the_cases_value():
    port = changed(reference_port.make_port("float32", own_stream=True), alpha=0.01, epsilon=1e-8)
    assert bench("scaled").verdict(port, steps_only=True).proved is Claim.ALGORITHM


def test_a_scaler_inside_is_seen_through_and_mentioned():
    verdict = bench("raw").verdict(everyday_port.make_port(scales="Xy"), steps_only=True)
    assert (verdict.proved, verdict.steps.own_scaling) == (Claim.ALGORITHM, ["X", "y"])


class Scaled:
    def __init__(self, net, X, y, forgets):
        self.net, self.X, self.y, self.forgets = net, X, y, forgets

    def predict(self, X):
        X = X if self.forgets else (X - self.X[0]) / self.X[1]
        return self.net(torch.tensor(X)).numpy() * self.y[1] + self.y[0]


def scaling_port(rows=slice(None), ddof=0, forgets=False):
    def train(X, y, params):
        (a, b), (c, d) = ((v[rows].mean(0), v[rows].std(0, ddof=ddof)) for v in (X, y))
        net = reference_port.train((X - a) / b, (y - c) / d, params)
        return Scaled(net, (a, b), (c, d), forgets)

    return train


@pytest.mark.parametrize(("digits", "n_outputs"), [(0, 1), (1, 2), (9, 1)])
def test_a_scaler_fitted_on_some_rows_is_found_though_every_row_has_equals(digits, n_outputs):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (1200, 3)).astype(float)
    y = 500 + 40 * X[:, :n_outputs] + 30 * rng.normal(size=(len(X), n_outputs)).round(digits)
    trial = Bench(make_case(X, y, {"hidden_layer_sizes": (8,), "max_iter": 3, "batch_size": 64}))

    def port(*mistakes):
        def train(X, y, params):
            mean, spread = y[100:].mean(0), y[100:].std(0)
            net = everyday_port.make_port(*mistakes)(X, (y - mean) / spread, params, n_outputs)
            return everyday_port.Model(net, (0, 1), (torch.tensor(mean), torch.tensor(spread)), 1)

        return train

    verdict = trial.verdict(port(), steps_only=True)
    assert (verdict.proved, verdict.steps.own_scaling) == (Claim.ALGORITHM, ["y"])
    for mistake in ("robust-loss", "misaligned-targets", "doubled-loss"):
        found = causes(trial.verdict(port(mistake), steps_only=True))
        assert everyday_port.MISTAKES[mistake] in found


@pytest.mark.parametrize("weighted", [False, True])
def test_equal_rows_with_targets_closer_than_rounding_are_told_apart(weighted):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (2000, 1)).astype(float), np.exp(2 * rng.normal(size=2000))
    weight = rng.integers(1, 3, len(y)) if weighted else None
    trial = Bench(make_case(X, y, {"hidden_layer_sizes": (4,), "max_iter": 3}, weight=weight))
    assert trial.verdict(everyday_port.train, steps_only=True).status is Status.PASS


def test_a_whole_model_is_held_to_its_own_scalers():
    trial = bench("whole")
    assert trial.verdict(scaling_port()).proved is Claim.MODEL
    assert causes(trial.verdict(scaling_port(forgets=True))) == ["returned-model"]
    for port in (
        scaling_port(ddof=1),
        scaling_port(slice(300)),
        everyday_port.make_port(scales="X"),
    ):
        assert causes(trial.verdict(port, steps_only=True)) == ["scaling"]


def test_a_network_for_each_output_is_watched():
    case = bench("two outputs").case
    trial = Bench(replace(case, model="MultiOutputRegressor(network)"))

    class SideBySide(nn.ModuleList):
        def forward(self, x):
            return torch.cat([net(x) for net in self], 1)

    def port(*second):
        def train(X, y, params):
            makers = reference_port.make_port(), reference_port.make_port(*second)
            return SideBySide(make(X, y[:, [i]], params) for i, make in enumerate(makers))

        return train

    verdict = trial.verdict(port())
    assert (verdict.proved, bool(verdict.steps)) == (Claim.MODEL, True)
    assert causes(trial.verdict(port("no-half"), steps_only=True)) == ["loss-factor"]


@pytest.mark.parametrize("style", bare_port.STYLES)
def test_raw_parameters_are_watched_like_layers(style):
    verdict = bench("early").verdict(bare_port.make_port(style=style))
    assert (verdict.proved, verdict.steps.holds) == (Claim.MODEL, True)


@pytest.mark.parametrize("engine", ["torch", "lightning"])
def test_our_own_blocks_are_watched(engine):
    verdict = bench("early").verdict(partial(train_residual_mlp, engine=engine))
    assert (verdict.proved, verdict.steps.holds) == (Claim.MODEL, True)


@pytest.mark.parametrize("name", ["binary", "multiclass", "multilabel"])
def test_a_classifier_may_be_a_class_or_give_logits_or_probabilities(name):
    trial = bench(name)
    assert trial.verdict(MLPClassifier).status is Status.PASS
    last = nn.Softmax(1) if name == "multiclass" else nn.Sigmoid()

    def port(X, y, params, n_outputs):
        return nn.Sequential(
            everyday_port.make_port(classifier=True)(X, y, params, n_outputs), last
        )

    assert trial.verdict(port, steps_only=True).proved is Claim.ALGORITHM


def test_sample_weights_are_never_dropped_in_silence():
    pytest.importorskip("sklearn", "1.7")
    verdict = bench("weights").verdict(reference_port.train)
    assert (verdict.status, "sample_weight" in verdict.reason) == (Status.ERROR, True)

    def ignores(X, y, params, sample_weight):
        return everyday_port.train(X, y, params, 1)

    assert "loss-function" in causes(bench("weights").verdict(ignores, steps_only=True))


def test_memory_does_not_grow_with_the_steps():
    X = np.random.default_rng(0).normal(size=(200, 4))
    params = {"hidden_layer_sizes": (40, 40), "batch_size": 10, "n_iter_no_change": 99}

    def peak(epochs):
        trial = Bench(make_case(X, X[:, 0], params | {"max_iter": epochs}))
        tracemalloc.start()
        try:
            assert trial.verdict(reference_port.train).status is Status.PASS
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(30) < 1.2 * peak(5)
