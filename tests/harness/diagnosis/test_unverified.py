"""What cannot be seen or explained is said to be so, and never passes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.neural_network import MLPClassifier, MLPRegressor

from mlp_parity.harness.diagnosis import diagnose
from mlp_parity.harness.diagnosis.follow_ups import follow_ups
from mlp_parity.harness.diagnosis.probes import probes_for
from mlp_parity.harness.diagnosis.runs import ProbeRun, run_probe
from mlp_parity.harness.judging.steps.stopping import StoppingVariant
from mlp_parity.harness.judging.steps.watch import WatchedRun
from mlp_parity.harness.ports import Port
from tests.harness.steps.test_tiers import scaling_port
from tests.ports import bare_port, everyday_port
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
    probes = [each for each in probes_for(False) if each.is_survey or each.shows_stream]
    for survey in [each for each in probes if each.is_survey]:
        unseen = ProbeRun(survey, WatchedRun(None, None))
        probes += follow_ups(run_probe(port, survey) if seen else unseen)
    probes = [probe for probe in probes if probe.problem["early_stopping"] == early_stopping]
    courses = [run_probe(port, probe).fit.course for probe in probes]

    def stops(rule):
        return [
            rule.stop(each.curves, each.problem["tol"], each.problem["n_iter_no_change"])
            or each.problem["max_iter"]
            for each in courses
        ]

    right = [probe.reference(probe.problem.X, probe.problem.y).n_iter_ for probe in probes]
    rivals = StoppingVariant().neighbours(courses[0].curves)
    assert stops(StoppingVariant()) == right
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


def test_clipping_is_named():
    assert outcome(clipping_port) == (1, ["gradient-clipping"], [])


def test_another_optimiser_is_blamed_on_no_rule():
    assert outcome(overriding(solver="sgd"))[:2] == (1, [])


@pytest.mark.parametrize(
    ("default", "rule"),
    [
        ({"alpha": 0.0}, "penalty-scale"),
        ({"tol": 1e-2}, "stopping-rule"),
        ({"tol": 1e-5}, "stopping-rule"),
        ({"max_iter": 2000}, "stopping-rule"),
        ({"n_iter_no_change": 20}, "stopping-rule"),
        ({"validation_fraction": 0.2}, "validation-split"),
        ({"momentum": 0.0}, "learning-rate"),
    ],
    ids=str,
)
def test_a_wrong_default_is_found(default, rule):
    assert outcome(lambda X, y, params: train(X, y, default | params))[:2] == (1, [rule])


@pytest.mark.parametrize(
    ("key", "change", "found"),
    [
        ("random_state", lambda seed: seed or 42, "init"),
        ("hidden_layer_sizes", lambda sizes: sizes[:2], "architecture"),
        ("activation", lambda name: name.replace("identity", "relu"), "architecture"),
    ],
)
def test_a_value_that_is_changed_in_silence_is_found(key, change, found):
    def port(X, y, params):
        return train(X, y, params | {key: change(params[key])} if key in params else params)

    status, causes, unverified = outcome(port)
    assert (status, causes + unverified) == (1, [found])


@pytest.mark.parametrize(
    ("refuses", "listed"),
    [
        (lambda y, params: y.shape[1] > 1, "three outputs"),
        (lambda y, params: params.get("activation", "relu") != "relu", "activation='tanh'"),
        (lambda y, params: "alpha" in params, "alpha=3.0"),
        (lambda y, params: params.get("batch_size", "auto") == "auto", "batch_size='auto'"),
    ],
)
def test_a_port_is_probed_within_what_it_offers(refuses, listed):
    def limited(port):
        def train(X, y, params):
            if refuses(y, params):
                raise ValueError("not offered")
            return port(X, y, params)

        return train

    assert outcome(limited(train)) == (2, [], [listed])
    assert outcome(limited(make_port("torch-epsilon"))) == (1, ["adam-epsilon"], [listed])


@pytest.mark.parametrize("hide", [lambda port: port, unseen])
def test_a_scaler_is_seen_through(hide):
    diagnosis = diagnose(Port(hide(scaling_port()), "port"))
    assert (diagnosis.exit_status, diagnosis.scales) == (0, ["X", "y"])


def test_a_scaler_that_is_forgotten_at_predict_is_found():
    assert outcome(scaling_port(forgets=True))[:2] == (1, ["returned-model"])


def test_classifiers_are_diagnosed():
    assert diagnose(Port(MLPClassifier, "port"), classifier=True).exit_status == 0
    port = Port(everyday_port.make_port("decayed-biases", "last-weights", classifier=True), "port")
    found = {cause.id for cause in diagnose(port, classifier=True).causes}
    # A DataLoader permutes afresh.
    assert found == {"penalty-on-bias", "best-weights", "dtype", "shuffle"}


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
