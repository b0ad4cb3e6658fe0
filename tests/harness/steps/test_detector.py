"""The quick part of `benchmarks/detector.py`: no right port fails, and no wrong one passes."""

from dataclasses import replace

import numpy as np
import pytest

from mlp_parity.harness.judging.verdicts import Claim, Status
from mlp_parity.harness.reports.text import explain
from tests.harness.steps.benches import bench
from tests.ports import everyday_port, reference_port
from tests.ports.planted import STYLES, Bench, causes, make_case

EVERYDAY, LIGHTNING, PLAIN, BY_HAND = STYLES
CASES = [
    *("scaled", "raw", "raw tanh", "early", "two outputs", "sgd", "float32", "weights", "whole"),
    *("binary", "multiclass", "multilabel", "equal rows", "equal rows, classes"),
]
NEED_EARLY_STOPPING = {"double-hold-out", "last-weights", "never-restores", "patience-5"}


def reseeded(name, seed):
    case = bench(name).case
    return Bench(replace(case, params=case.params | {"random_state": seed}))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(CASES)))
def test_right_ports_prove_the_same_algorithm(seed, name):
    if name == "weights":
        pytest.importorskip("sklearn", "1.7")
    trial = reseeded(name, seed)
    for style in (each for each in STYLES.values() if each.can_run(trial.case)):
        verdict = trial.verdict(style.port(trial.case), steps_only=True)
        assert verdict.proved is Claim.ALGORITHM, explain(verdict)
        assert verdict.steps.errors.n_steps >= verdict.steps.n_steps - 1


@pytest.mark.parametrize(
    ("style", "mistake"),
    [(name, mistake) for name in (EVERYDAY, LIGHTNING) for mistake in STYLES[name].mistakes],
)
def test_each_mistake_fails_under_its_rule(style, mistake):
    trial, style = bench("early" if mistake in NEED_EARLY_STOPPING else "scaled"), STYLES[style]
    verdict = trial.verdict(style.port(trial.case, mistake), steps_only=True)
    assert verdict.status is Status.FAIL
    assert style.mistakes[mistake] in causes(verdict), explain(verdict)


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        *(
            ("raw", m)
            for m in ("no-penalty", "decayed-biases", "adamw", "doubled-loss", "stock-eps")
        ),
        ("raw tanh", "weight-decay-alpha"),
        ("sgd", "doubled-loss"),
        ("sgd", "late-scheduler"),
        ("sgd", "late-reset"),
        ("binary", "robust-loss"),
        ("binary", "nominal-batch"),
        ("multiclass", "doubled-penalty"),
        ("multiclass", "last-weights"),
        ("multilabel", "clipped-norm"),
        ("equal rows", "doubled-loss"),
        ("equal rows, classes", "half-batches"),
        ("whole", "weight-decay-alpha"),
    ],
)
def test_a_mistake_is_named_alone_on_other_data(name, mistake):
    trial = bench(name)
    verdict = trial.verdict(STYLES[EVERYDAY].port(trial.case, mistake), steps_only=True)
    assert causes(verdict) == [everyday_port.MISTAKES[mistake]], explain(verdict)


@pytest.mark.parametrize(
    "mistake", ["late-scheduler", "late-reset", "late-rows-left-out", "late-weight-noise"]
)
def test_a_late_mistake_is_placed(mistake):
    verdict = bench("scaled").verdict(everyday_port.make_port(mistake), steps_only=True)
    first = verdict.steps.causes[0]
    # Noise that is added between two epochs is part of the change that the step before made.
    epoch, step = (24, 72) if mistake == "late-weight-noise" else (25, 73)
    assert (first.epoch, first.step) == (epoch, step)
    assert f"{first.id} at epoch {epoch}, step {step}: " in explain(verdict)
    assert "fix: " in explain(verdict)
    assert not verdict.next_command


@pytest.mark.parametrize("mistakes", [(), ("float32",)])
def test_the_adaptive_rate_follows_the_ports_own_scores(mistakes):
    port = reference_port.make_port(*mistakes, own_stream=True)
    assert bench("adaptive").verdict(port, steps_only=True).proved is Claim.ALGORITHM
    early = reference_port.make_port(*mistakes, "stops-one-early", own_stream=True)
    assert "learning-rate" in causes(bench("adaptive").verdict(early, steps_only=True))


@pytest.mark.parametrize("seed", range(16))
def test_a_right_port_passes_where_widths_and_batches_coincide(seed):
    """Shapes then say little about which product is which layer."""
    rng = np.random.default_rng(seed)
    n_features, n_outputs, *hidden = rng.choice([1, 2, 3], 2 + seed % 4).tolist()
    X = rng.normal(size=(41, n_features)).round(seed % 3 + 1)
    params = {
        "hidden_layer_sizes": hidden,
        "activation": ("relu", "tanh", "logistic")[seed % 3],
        "batch_size": int(rng.choice([1, 2, 3, 29])),
        "early_stopping": seed % 2 == 0,
        "shuffle": seed % 5 > 0,
        "max_iter": 4,
    }
    trial = Bench(
        make_case(
            X,
            np.sin(X @ rng.normal(size=(n_features, n_outputs))) + rng.normal(size=(41, n_outputs)),
            params,
        )
    )
    for style in (EVERYDAY, PLAIN, BY_HAND):
        verdict = trial.verdict(STYLES[style].port(trial.case), steps_only=True)
        assert verdict.proved is Claim.ALGORITHM, f"{style}: {explain(verdict)}"
