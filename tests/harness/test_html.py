import math
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from mlp_parity.cli import main
from mlp_parity.harness.goldens.suites import builtin_folder
from mlp_parity.harness.judging.compare import Comparison, Difference, OutputError
from mlp_parity.harness.judging.verdicts import Outcome, Status, Verdict
from mlp_parity.harness.reports import charts, html

GOLDEN = 1 / np.arange(1.0, 2001)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(re.sub(r"<style>.*?</style>", "", source, count=1, flags=re.DOTALL))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def classes(self, tag):
        return [each.get("class", "") for name, each in self.elements if name == tag]


def run(loss=GOLDEN, error=0.0, golden=GOLDEN, **changes):
    differences = [Difference("curve/loss", error, 1e-9, 7)]
    curves = {"golden_loss": list(golden), "loss": list(loss)}
    comparison = Comparison(differences, [OutputError(1, 1, 0.1)], None, len(golden), **curves)
    return replace(comparison, **changes)


def verdict(comparison, case="case", subject="torch", **changes):
    status = Status.PASS if comparison.holds else Status.FAIL
    return Verdict("suite", case, subject, status, comparison, **changes)


def report(*verdicts):
    return html.report(Outcome(Path("golden"), verdicts))


def points(path):
    return np.array(re.findall(r"-?\d+", path), int).reshape(-1, 2).cumsum(axis=0)


def test_check_writes_a_page_that_stands_alone(tmp_path):
    shutil.copytree(builtin_folder() / "real-data", tmp_path / "real-data")
    options = ["--golden", str(tmp_path), "--engine", "torch", "--html", str(tmp_path / "r.html")]
    assert main(["check", "real-data/diabetes-fast", *options]) == 0
    source = (tmp_path / "r.html").read_text(encoding="utf-8")
    page = Page(source)
    for words in ("Parity holds", "diabetes-fast", "past the horizon", "tolerance 1e-09"):
        assert words in page.text
    assert re.search(r"Recorded with\s*scikit-learn \d", page.text)
    assert page.classes("path").count("golden") == 1
    assert page.classes("path").count("run s0") == 2
    assert not re.search(r"<script|<link|src=|url\(|@import|https?:", source)


def test_failures_come_first_with_their_cause_and_next_command():
    failed = verdict(run(error=0.5), "broken", next_command="mlp-parity diagnose mine:train")
    missing = Verdict("suite", "lost", "torch", Status.ERROR, reason="the golden is missing")
    text = Page(report(verdict(run(), "healthy"), missing, failed)).text
    order = ["Parity does not hold", "at epoch 7", "diagnose mine:train", "is missing", "healthy"]
    assert sorted(order, key=text.index) == order


def test_a_port_shows_no_curve_and_says_so():
    page = Page(report(verdict(run(loss=[], differences=[], not_observed=["curve/loss"]))))
    assert "torch: not observed" in page.text
    assert [each for each in page.classes("path") if each.startswith("run")] == []


def test_nothing_compared_is_no_pass():
    assert "Parity is not shown" in Page(report()).text


def test_names_stay_text():
    name = """"'></title></style><b id=mine>{{ 7 * 7 }}&amp;"""
    failed = Verdict(name, name, name, Status.FAIL, run(error=1), name, name, name, {name: name})
    page = Page(html.report(Outcome(Path("<i id=mine>"), [failed], [name])))
    assert all(attributes.get("id") != "mine" for _, attributes in page.elements)
    assert f"{name}/{name}" in page.text


def test_the_error_chart_keeps_a_spike_and_marks_where_it_passes_the_tolerance():
    loss = GOLDEN.copy()
    loss[999] += 1e-6
    chart = charts.error_chart({"torch": run(loss)})
    height = {label: y for y, label in chart.y_ticks}
    spike = min(points(chart.curves["torch"]).tolist(), key=lambda point: point[1])
    assert spike == [charts.WIDTH // 2, height["1e-6"]]
    assert chart.departures == [tuple(spike)]
    assert chart.tolerance == (height["1e-9"], "1e-09")
    judged_to_epoch_500 = charts.error_chart({"torch": run(loss, horizon=500)})
    assert (judged_to_epoch_500.horizon, judged_to_epoch_500.departures) == (charts.WIDTH // 4, [])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("golden", "loss"),
    [
        ([1.0], [1.0]),
        ([0.0, 0.0], [0.0, 0.0]),
        ([2.0, -1.0], [2.0, -1.0, -3.0]),
        ([1.0, 0.01, 0.001], [1.0, math.inf, math.nan]),
        ([1.0, 0.01], [math.nan, math.nan]),
        ([1.0, 0.01], [-1e300, 1e300]),
    ],
)
def test_odd_curves_stay_inside_the_plot(golden, loss):
    runs = {"torch": run(loss, golden=golden)}
    for chart in (charts.loss_chart(runs), charts.error_chart(runs)):
        drawn = np.vstack([points(chart.golden), points(chart.curves["torch"])])
        assert len(drawn)
        assert ((drawn >= 0) & (drawn <= [charts.WIDTH, charts.HEIGHT])).all()


def test_the_page_stays_small_with_many_long_noisy_fits():
    rng = np.random.default_rng(0)
    verdicts = [
        verdict(run(GOLDEN + 10 ** rng.uniform(-16, -10, 2000)), f"case-{i // 3}", "abc"[i % 3])
        for i in range(252)
    ]
    assert len(report(*verdicts)) < 750_000
