"""The gate catches the likely mistakes, and checking needs no pytabkit."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from mlp_parity.harness.goldens.store import Store
from mlp_parity.harness.goldens.suites import builtin_folder, load_suite
from mlp_parity.harness.judging.gate import check
from mlp_parity.harness.judging.review import regenerate
from mlp_parity.harness.judging.subjects import EngineSubject
from mlp_parity.harness.judging.verdicts import Status
from mlp_parity.realmlp.compiled import run as compiled_run
from mlp_parity.realmlp.model import features, layers
from mlp_parity.realmlp.model.network import RealMLPNetwork
from mlp_parity.realmlp.schedules import SCHEDULES
from mlp_parity.realmlp.training import losses, optimizer, run

GOLDEN = builtin_folder()
CASES = load_suite(GOLDEN / "realmlp").cases


def verdict_of(case, engine="compiled"):
    [verdict] = check(GOLDEN, [f"realmlp/{case}"], [EngineSubject(engine)]).verdicts
    return verdict


def wrap(patch, owner, name, wrapper):
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def decay_factors_applied_once(patch):
    patch.setattr(optimizer, "decay_factor", lambda group: group["lr_factor"] * group["wd_factor"])


def biases_decayed(patch):
    patch.setattr(optimizer, "decay_factor", lambda group: group["lr_factor"] ** 2)


def one_hot_columns_unscaled(patch):
    def forward(original, self, table):
        scaled, codes = original(self, table)
        scaled[:, self.n_numeric :] = self._unscaled(table)[:, self.n_numeric :]
        return scaled, codes

    wrap(patch, features.TableScaler, "forward", forward)


def raw_values_beside_their_embeddings(patch):
    def embed(original, self, *args, **kwargs):
        h, p = original(self, *args, **kwargs), len(self.periodic.frequency)
        learnt, raw, rest = h.tensor_split([3 * p, 4 * p], dim=1)
        beside = torch.cat([learnt.reshape(-1, p, 3), raw[:, :, None]], dim=2)
        return torch.cat([beside.flatten(1), rest], dim=1)

    wrap(patch, RealMLPNetwork, "embed", embed)


def two_levels_as_zero_and_one(patch):
    wrap(patch, features, "_one_hot_codes", lambda codes, n: [(1, -1)] if n == 2 else codes(n))


def natural_logarithm_in_the_schedule(patch):
    patch.setattr("mlp_parity.realmlp.schedules.log2", np.log)


def no_label_smoothing(patch):
    wrap(patch, losses.SmoothedLoss, "prepared", lambda f, *args: replace(f(*args), smoothing=0.0))


def last_epoch_kept(patch):
    def finish(original, self):
        self._best = None
        return original(self)

    wrap(patch, run.MemberRun, "finish", finish)


def dropout_not_rescaled(patch):
    wrap(
        patch,
        layers.HiddenBlock,
        "forward",
        lambda f, self, h, keep=None, _=0: f(self, h, keep, 0.0),
    )

    def plan_steps(original, *args):
        steps = original(*args)
        steps["boost"] = 1
        return steps

    wrap(patch, compiled_run.CompiledRun, "_plan_steps", plan_steps)


def dropout_schedule_ignored(patch):
    patch.setitem(SCHEDULES, "linear", SCHEDULES["constant"])


@pytest.mark.parametrize(
    ("mistake", "case", "first_stage"),
    [
        (decay_factors_applied_once, "pbld-mish", "step_2"),
        (decay_factors_applied_once, "pbld-selu", "step_2"),
        (biases_decayed, "factors", "curve"),
        (one_hot_columns_unscaled, "pbld-mish", "initial"),
        (raw_values_beside_their_embeddings, "pbld-mish", "initial"),
        (two_levels_as_zero_and_one, "pbld-selu", "initial"),
        (natural_logarithm_in_the_schedule, "pbld-mish", "step_2"),
        (no_label_smoothing, "pbld-selu", "gradient_1"),
        (last_epoch_kept, "three-targets", "end"),
        (dropout_not_rescaled, "dropout-flat-cos", "gradient_1"),
        (dropout_schedule_ignored, "dropout-linear", "step_2"),
    ],
)
@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_a_planted_mistake_is_caught_where_it_starts(
    monkeypatch, mistake, case, first_stage, engine
):
    assert verdict_of(case, engine).status is Status.PASS
    mistake(monkeypatch)
    verdict = verdict_of(case, engine)
    assert verdict.status is Status.FAIL
    assert verdict.comparison.first_departure.array.startswith(first_stage)


def test_the_metric_tier_catches_a_wrong_dropout_generator(monkeypatch):
    wrap(monkeypatch, compiled_run, "least_kept", lambda least, p_drop: least(1 - p_drop))
    comparison = verdict_of("default-classification").comparison
    assert comparison.first_departure is None
    assert not comparison.holds


def test_short_fits_are_exact_to_their_end_and_hold_their_masks():
    for case in CASES:
        golden = Store(GOLDEN).read(case)
        assert (golden.horizon is None) != case.name.startswith("default")
        assert ("dropout/masks" in golden.trace) == case.name.startswith("dropout")
        assert golden.versions["pytabkit"] == "1.8.0"


def test_without_pytabkit_checking_works_and_regen_says_why_not(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pytabkit", None)
    assert verdict_of("iris").status is Status.PASS
    left_out = regenerate(Store(tmp_path), CASES, lambda done, total: None)
    assert left_out.keys() == {case.id for case in CASES}
    assert "pytabkit, is not installed" in left_out["realmlp/iris"]
