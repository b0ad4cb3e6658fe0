"""The gate can fail: it catches each usual mistake, in a port and in our own engines."""

from dataclasses import replace

import pytest

from mlp_parity.harness.judging.gate import check
from mlp_parity.harness.judging.subjects import EngineSubject, PortSubject
from mlp_parity.harness.judging.verdicts import Status, Terms
from mlp_parity.harness.ports import Port
from mlp_parity.mlp.engines.autograd import TorchEngine
from mlp_parity.mlp.rules.batches import BatchPlan
from mlp_parity.mlp.rules.stopping import StoppingRule
from mlp_parity.mlp.run import TwinRun
from tests.ports.reference_port import MISTAKES, make_port
from tests.support import ROOT

GOLDEN = ROOT / "golden"
NOTEBOOKS = ["per-axis", "per-dataset", "joint"]


def judge(port, suites, **terms):
    return check(GOLDEN, suites, [PortSubject(Port(port, "port"))], terms=Terms(**terms))


def test_the_port_is_right_until_a_mistake_is_planted():
    assert judge(make_port(), ["rules"]).exit_status == 0


@pytest.mark.parametrize(("mistake", "rule"), MISTAKES.items())
def test_the_case_for_its_rule_catches_each_mistake(mistake, rule):
    prefix = {"batch-size": "batch-auto"}.get(rule, rule)
    names = [path.stem for path in GOLDEN.glob(f"rules/results/{prefix}*.json")]
    outcome = judge(make_port(mistake), [f"rules/{name}" for name in names])
    failed = [each for each in outcome.verdicts if each.status is Status.FAIL]
    assert outcome.exit_status == 1
    assert any(each.comparison and each.comparison.first_departure for each in failed)


def test_the_metric_tier_passes_a_right_port_with_another_stream():
    port = make_port(own_stream=True)
    assert judge(port, ["rules/shuffle"]).exit_status == 1
    assert judge(port, NOTEBOOKS, metric_only=True).exit_status == 0


def test_the_metric_tier_fails_raw_weight_decay():
    (verdict,) = judge(make_port("weight-decay-alpha"), ["joint"], metric_only=True).verdicts
    assert verdict.status is Status.FAIL
    assert all(output.change > 1 for output in verdict.comparison.outputs)


def scaled_penalty(engine, job, right=TorchEngine.__init__):
    job.alpha *= 1 + 1e-6
    right(engine, job)


def shuffle_from_scratch(plan):
    plan.order.sort()
    plan.stream.shuffle(plan.order)


def one_epoch_early(rule, *arguments, right=StoppingRule.end_epoch):
    return right(replace(rule, patience=rule.patience - 1), *arguments)


@pytest.mark.parametrize(
    ("planted", "case", "array", "epoch"),
    [
        ((TorchEngine, "__init__", scaled_penalty), "penalty-scale", "gradient_1/coefs_0", None),
        ((BatchPlan, "start_epoch", shuffle_from_scratch), "shuffle", "curve/loss", 2),
        ((StoppingRule, "end_epoch", one_epoch_early), "stopping-rule-loss", "curve/loss", 13),
        (
            (TwinRun, "final_weights", lambda run: run.job.weights),
            "best-weights",
            "end/coefs_0",
            None,
        ),
    ],
)
def test_a_mistake_in_our_own_code_is_placed(monkeypatch, planted, case, array, epoch):
    monkeypatch.setattr(*planted)
    (verdict,) = check(GOLDEN, [f"rules/{case}"], [EngineSubject("torch")]).verdicts
    departure = verdict.comparison.first_departure
    assert (verdict.status, departure.array, departure.epoch) == (Status.FAIL, array, epoch)


def test_the_notebook_suites_are_exact_to_their_last_epoch():
    verdicts = check(GOLDEN, NOTEBOOKS, [EngineSubject("compiled")]).verdicts
    assert [each.comparison.horizon for each in verdicts] == [None] * 6
