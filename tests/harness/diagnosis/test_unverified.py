"""What cannot be seen or explained is said to be so, and never passes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.neural_network import MLPRegressor

from mlp_parity.harness.diagnosis import diagnose
from mlp_parity.harness.diagnosis.curves import StoppingRule, score_curves
from mlp_parity.harness.diagnosis.follow_ups import follow_ups
from mlp_parity.harness.diagnosis.probes import PROBES, SURVEYS
from mlp_parity.harness.diagnosis.runs import Run, run_probe
from mlp_parity.harness.ports import Port
from tests.ports import bare_port
from tests.ports.reference_port import Fit, make_port, train


def outcome(function):
    diagnosis = diagnose(Port(function, "port"))
    causes = [cause.id for cause in diagnosis.causes]
    return diagnosis.exit_status, causes, [each.subject for each in diagnosis.unverified]


def unseen(port):
    def train_in_a_thread(X, y, params):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(port, X, y, params).result()

    return train_in_a_thread


def overriding(**fixed):
    return lambda X, y, params: train(X, y, params | fixed)


def test_a_right_port_passes_though_its_training_cannot_be_seen():
    assert outcome(unseen(train)) == (0, [], [])


@pytest.mark.parametrize(
    "mistake", ["paper-epsilon", "pooled-r2", "restores-only-if-stopped", "restores-best-loss"]
)
def test_a_slight_mistake_that_cannot_be_seen_does_not_pass(mistake):
    assert outcome(unseen(bare_port.make_port(mistake))) == (1, [], ["every rule of training"])


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("early_stopping", [True, False])
def test_the_probes_tell_every_known_stopping_rule_from_the_right_one(seen, early_stopping):
    port = Port(train, "right")
    probes = list(PROBES)
    for survey in SURVEYS:
        probes += follow_ups(run_probe(port, survey) if seen else Run(survey, None))
    runs = [run_probe(port, probe) for probe in probes if probe["early_stopping"] == early_stopping]
    scored = [(run, score_curves(run)) for run in runs]

    def stops(rule):
        return [
            rule.stop(curves, run.probe["tol"], run.probe["n_iter_no_change"])
            or run.probe["max_iter"]
            for run, curves in scored
        ]

    right = [run.probe.reference.n_iter_ for run in runs]
    rivals = StoppingRule().neighbours(scored[0][1])
    assert stops(StoppingRule()) == right
    assert [mistake for rule, mistake in rivals if stops(rule) == right] == []


def test_another_random_stream_breaks_no_rule_and_does_not_pass():
    assert outcome(make_port(own_stream=True)) == (1, [], ["random stream"])


def test_shuffling_cannot_be_judged_on_an_unknown_stream():
    assert outcome(overriding(random_state=1234)) == (1, [], ["random stream", "shuffle"])


class Clipping(Fit):
    def update(self):
        torch.nn.utils.clip_grad_norm_(self.net.parameters(), 0.5)
        super().update()


def clipping_port(X, y, params):
    stream = np.random.RandomState(params["random_state"])
    return Clipping(MLPRegressor(**params), set(), stream).run(X, y)


@pytest.mark.parametrize("port", [clipping_port, overriding(solver="sgd")], ids=["clips", "sgd"])
def test_an_update_that_is_not_adam_is_blamed_on_no_rule(port):
    status, causes, (subject,) = outcome(port)
    assert (status, causes) == (1, [])
    assert "penalty-scale" in subject


def test_a_difference_that_no_rule_explains_is_reported():
    def wrong_default(X, y, params):
        return train(X, y, {"alpha": 0.0} | params)

    assert outcome(wrong_default) == (1, [], ["unexplained difference"])


def test_a_port_with_fixed_optimiser_settings_is_judged_at_the_defaults_and_does_not_pass():
    names = ("learning_rate_init", "beta_1", "beta_2", "epsilon", "batch_size")
    defaults = MLPRegressor().get_params()
    port = overriding(**{name: defaults[name] for name in names})
    assert outcome(port) == (1, [], ["fixed settings"])


def test_a_port_that_fails_on_one_probe_does_not_pass():
    def no_logistic(X, y, params):
        if params.get("activation") == "logistic":
            raise ValueError("relu and tanh only")
        return train(X, y, params)

    diagnosis = diagnose(Port(no_logistic, "port"))

    assert (diagnosis.exit_status, diagnosis.causes) == (2, [])
    assert "ValueError: relu and tanh only" in diagnosis.unverified[0].reason
    assert "in no_logistic" in diagnosis.errors[0]


def test_a_port_that_would_train_for_ever_is_cut_short():
    status, causes, _ = outcome(overriding(max_iter=10**9, n_iter_no_change=10**9))
    assert (status, causes) == (1, ["stopping-rule"])
