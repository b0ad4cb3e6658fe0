"""Ports of different builds, with known mistakes, get just those causes."""

import random
from functools import partial

import pytest

from mlp_parity.harness.diagnosis import RULES, TOLERANCE, diagnose, run_probes
from mlp_parity.harness.diagnosis.examination import examine
from mlp_parity.harness.diagnosis.offers import Offer
from mlp_parity.harness.ports import Port
from tests.ports import bare_port, everyday_port, lightning_port, reference_port

BUILDS = {
    "sequential": (reference_port.make_port, reference_port.MISTAKES),
    "lightning": (lightning_port.make_port, lightning_port.MISTAKES),
    **{
        style: (partial(bare_port.make_port, style=style), bare_port.MISTAKES)
        for style in bare_port.STYLES
    },
}
SINGLES = [
    *(("sequential", mistake) for mistake in reference_port.MISTAKES),
    *(("lightning", mistake) for mistake in list(lightning_port.MISTAKES)[::2]),
    *((bare_port.STYLES[i % 3], mistake) for i, mistake in enumerate(bare_port.MISTAKES)),
]
# What a mistake leaves with no effect to see, or makes into the same mistake.
HIDES = {
    "no-penalty": {"penalty-last-batch", "penalty-on-bias", "decoupled-decay"},
    "weight-decay-alpha": {"penalty-last-batch"},
    "penalty-over-training-set": {"penalty-last-batch"},
    "drop-last": {"penalty-last-batch"},
    "whole-batches": {"penalty-last-batch"},
}
# Other mistakes can hide these, or leave them without effect on the probes.
ONLY_ALONE = {"loss-without-penalty", "restores-best-loss", "logistic-init-6"}


def causes_of(function):
    diagnosis = diagnose(Port(function, "port"))
    assert diagnosis.exit_status == 1
    return {cause.id for cause in diagnosis.causes}


def test_every_rule_has_a_planted_mistake():
    planted = (reference_port.MISTAKES, lightning_port.MISTAKES, everyday_port.MISTAKES)
    assert {rule for mistakes in planted for rule in mistakes.values()} >= {*RULES} - {"scaling"}


@pytest.mark.parametrize("build", BUILDS)
def test_a_right_port_matches_and_is_seen_to_keep_every_rule(build):
    offer = Offer(Port(BUILDS[build][0](), build))
    runs = run_probes(offer)

    assert not offer.lacking
    assert max(run.match[0] for run in runs) < TOLERANCE
    assert examine(runs) == ([], [])


@pytest.mark.parametrize(("build", "mistake"), SINGLES)
def test_one_mistake_gets_its_cause_alone(build, mistake):
    make_port, causes = BUILDS[build]
    assert causes_of(make_port(mistake)) == {causes[mistake]}


@pytest.mark.parametrize("seed", range(10))
def test_several_mistakes_get_all_their_causes(seed):
    rng = random.Random(seed)
    make_port, causes = list(BUILDS.values())[seed % len(BUILDS)]
    rules = rng.sample(sorted(set(causes.values())), rng.randint(2, 9))
    mistakes = [
        rng.choice([name for name in causes if causes[name] == rule and name not in ONLY_ALONE])
        for rule in rules
    ]
    hidden = set().union(*(HIDES.get(mistake, ()) for mistake in mistakes))

    assert causes_of(make_port(*mistakes)) == set(rules) - hidden, mistakes


def test_the_pytorch_lightning_package_is_seen_too():
    pytest.importorskip("pytorch_lightning")
    port = lightning_port.make_port("stock-eps", "no-deep-copy", package="pytorch_lightning")
    assert causes_of(port) == {"adam-epsilon", "best-weights"}


def test_mistakes_are_told_on_another_random_stream():
    port = reference_port.make_port("fresh-permutation", "no-half", own_stream=True)
    assert causes_of(port) == {"shuffle", "loss-factor"}
