"""`mlp-parity check`."""

import json
import re
import shutil
import signal

import numpy as np
import pytest

from mlp_parity.cli import main
from mlp_parity.harness.families.mlp.tracer import TwinTracer
from tests.support import run_python, start_python

CHECK = "check --engine compiled"
RIGHT_PORT = "tests.ports.reference_port:train"


def without_what_varies(output):
    output = re.sub(r"ok \de[-+]\d+", "ok 0e-00", output)
    return re.sub(r"\(scikit-learn .*\)", "(versions)", output)


def test_a_passing_run(project, file_regression):
    before = project.results()
    status, output = project.run("check")
    assert status == 0
    assert project.results() == before
    file_regression.check(without_what_varies(output))


def test_a_failing_run(project, file_regression):
    project.move_golden("a", "gradient_2/coefs_1", lambda gradient: gradient * 1.0001)
    project.move_golden("a", "end/coefs_0", lambda weights: weights * 2)
    project.move_golden("b", "curve/validation_score", lambda curve: curve * [1, 1, 2, 2, 2])
    project.move_golden("b", "curve/loss", lambda curve: curve * [1, 1, 1, 2, 2])
    status, output = project.run(f"{CHECK} --json out/verdicts.json")
    assert status == 1
    file_regression.check(without_what_varies(output))
    document = json.loads((project.folder / "out/verdicts.json").read_text())
    assert document["exit_status"] == 1
    assert [each["status"] for each in document["verdicts"]] == ["fail", "fail", "pass"]
    assert document["verdicts"][1]["first_departure"]["epoch"] == 3


@pytest.mark.parametrize(
    ("array", "change", "status", "words"),
    [
        ("end/coefs_0", lambda a: np.nextafter(a, np.inf), 0, "Parity holds"),
        (
            "end/coefs_0",
            lambda a: a * (1 + 1e-8),
            1,
            "error 1.00e-08 of its scale, tolerance 1e-09",
        ),
        ("end/coefs_0", lambda a: a.astype(np.float32), 1, "float64, and the golden is float32"),
        ("end/coefs_0", lambda a: a[:, :1], 1, "its shape is (4, 4)"),
        ("end/predictions", lambda a: a * np.nan, 1, "end/predictions"),
        ("end/n_iter", lambda a: a + 1, 1, "it stopped at epoch 5, and the golden at 6"),
        ("curve/loss", lambda a: a[:4], 1, "it ran 5 epochs, and the golden 4"),
    ],
)
def test_what_passes_and_what_fails(project, array, change, status, words):
    project.move_golden("a", array, change)
    outcome = project.run(f"{CHECK} mine/a")
    assert outcome[0] == status
    assert words in outcome[1]


def test_a_large_golden_is_little_more_than_its_model_and_sees_one_wrong_weight(
    project, monkeypatch
):
    project.edit("{ alpha = 1.0 }", "{ hidden_layer_sizes = [700, 700], max_iter = 1 }")
    assert project.run("golden regen mine/a")[0] == project.run("golden accept")[0] == 0
    assert next(project.suite.glob("results/a.*.npz")).stat().st_size < 1.5 * 8 * 700**2
    assert b'"format_version": 2' in project.results()["a.json"]
    assert project.run(f"{CHECK} mine/a")[0] == 0

    def one_weight_off(self, weights, gradient, right=TwinTracer.on_gradient):
        right(self, weights + 1e-7 * (np.arange(weights.size) == 123_456), gradient)

    monkeypatch.setattr(TwinTracer, "on_gradient", one_weight_off)
    assert "before the first step, in initial/coefs_1" in project.run(f"{CHECK} mine/a")[1]


def test_reports_show_the_suites_description_as_text(project):
    project.edit('data = "table"', 'data = "table"\ndescription = "<b>Synthetic</b> rows"')
    assert project.run(f"{CHECK} --html report.html")[1].startswith("<b>Synthetic</b> rows\nmine")
    assert "&lt;b&gt;Synthetic" in (project.folder / "report.html").read_text("utf-8")


def test_auto_is_one_engine_for_each_case(project):
    assert project.run("check --engine auto")[1].endswith("Parity holds: 3 passed.\n")


def test_a_missing_golden_fails_every_time(project):
    (project.suite / "results/a.json").unlink()
    for _ in range(2):
        status, output = project.run(CHECK)
        assert status == 2
        assert "the golden is missing" in output
        assert "next: mlp-parity golden regen mine/a" in output


@pytest.mark.parametrize(
    ("pattern", "spoil", "words"),
    [
        ("a.*.npz", lambda content: content[:-9], "damaged"),
        ("a.json", lambda content: content[:50], "damaged"),
        ("a.json", lambda content: b"[]", "damaged"),
        ("a.json", lambda c: c.replace(b'"horizon": null', b'"horizon": 0'), "damaged"),
        ("a.json", lambda c: c.replace(b'_version": 1', b'_version": 3'), "upgrade mlp-parity"),
    ],
)
def test_a_damaged_golden_is_reported(project, pattern, spoil, words):
    (path,) = project.suite.glob(f"results/{pattern}")
    path.write_bytes(spoil(path.read_bytes()))
    status, output = project.run(CHECK)
    assert status == 2
    assert words in output


def test_only_a_change_of_meaning_makes_a_golden_stale(project):
    project.edit("alpha = 1.0 }", "alpha = 1 }  # a comment")
    project.edit("[4]", '"(4,)"')
    project.edit("metric = 0.2", "metric = 0.3")
    for path in (project.suite / "suite.toml", project.suite / "results/a.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert project.run(CHECK)[0] == 0
    project.edit("alpha = 1 }", "alpha = 2 }")
    status, output = project.run(CHECK)
    assert (status, output.count("is stale")) == (2, 1)


def test_changed_data_makes_its_goldens_stale(project):
    path = project.suite / "data/table.npz"
    data = dict(np.load(path))
    np.savez_compressed(path, **data)
    assert project.run(CHECK)[0] == 0
    np.savez(path, **data | {"y_test": data["y_test"] + 1})
    assert project.run(CHECK)[1].count("is stale") == 3


def test_orphans_are_named_by_a_full_check_alone(project):
    results = project.suite / "results"
    shutil.copy(results / "a.json", results / "renamed.json")
    shutil.copytree(results, project.folder / "golden/deleted/results")
    (results / "notes.txt").write_text("mine")
    status, output = project.run(CHECK)
    assert status == 2
    assert "renamed.json" in output
    assert "deleted" in output
    assert "notes.txt" not in output
    assert project.run(f"{CHECK} mine/a")[0] == 0
    assert project.run("golden accept --prune")[0] == project.run(CHECK)[0] == 0
    assert (results / "notes.txt").exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "metric = 0.2",
            "metric = 0.2\nexcat = 1",
            "Unknown tolerance 'excat'. Did you mean 'exact'",
        ),
        ("metric = 0.2", "metric = inf", "finite"),
        ("metric = 0.2", "", "need a value for metric"),
        ("[params]", "[parms]", "Unknown key 'parms'"),
        ("[params]", "[params", "suite.toml"),
        ("random_state = 0", "", "integer random_state"),
        ('"table"', '"../../table"', "cannot name a data set"),
        ('"table"', '"other"', "is missing"),
        ("format_version = 1", "format_version = 2", "format_version is 2"),
    ],
)
def test_a_bad_suite_is_refused(project, old, new, words):
    project.edit(old, new)
    status, output = project.run(CHECK)
    assert status == 2
    assert words in output


def test_a_run_that_compares_nothing_never_passes(project):
    for arguments in ("mien", "mine/d", "--golden elsewhere"):
        assert project.run(f"{CHECK} {arguments}")[0] == 2
    project.edit("alpha = 1.0", 'solver = "lbfgs"')
    project.run("golden regen mine/a")
    project.run("golden accept")
    status, output = project.run("check mine/a --engine lightning")
    assert status == 2
    assert "nothing was compared" in output


def test_each_report_says_what_was_proved(project):
    project.edit("metric = 0.2", "metric = 2")
    reports = "--json r.json --html r.html --markdown r.md"
    for arguments, claim in (
        (f"--port {RIGHT_PORT}", "the same model"),
        ("--port tests.ports.everyday_port:train --steps-only", "the same algorithm"),
    ):
        status, output = project.run(f"check {arguments} {reports}")
        assert (status, output.count(claim)) == (0, 4), output
        verdicts = json.loads((project.folder / "r.json").read_text())["verdicts"]
        assert [(each["proved"], each["steps"]["n_epochs"]) for each in verdicts] == [
            (claim, 5)
        ] * 3
        page = (project.folder / "r.html").read_text("utf-8")
        assert claim in page
        assert claim in (project.folder / "r.md").read_text("utf-8")
        assert (page.count("Error at each step"), page.count('class="run s0"')) == (3, 6)


def test_departures_are_allowed_by_option_or_by_suite(project):
    source = "from tests.ports.reference_port import make_port\n"
    (project.folder / "kept.py").write_text(f"{source}train = make_port('torch-epsilon')")
    command = "check mine/b --port kept:train --steps-only"
    assert project.run(command)[0] == 1
    status, output = project.run(f"{command} --allow init,adam-epsilon")
    assert (status, "mine/b: allowed: adam-epsilon (seen), init" in output) == (0, True)
    project.edit('data = "table"', 'data = "table"\nallow = ["adam-epsilon"]')
    assert project.run(command)[0] == 0
    for name, words in (("adam-eps", "Did you mean 'adam-epsilon'"), ("unexplained", "Unknown")):
        status, output = project.run(f"{command} --allow {name}")
        assert (status, words in output) == (2, True)


@pytest.mark.parametrize("arguments", [["--port", ""], ["--steps-only"], ["--allow", "init"]])
def test_our_engines_never_stand_in_for_a_port(project, arguments):
    assert main(["check", *arguments]) == 2


def test_a_selected_case_that_was_not_judged_is_no_pass(project):
    project.edit("alpha = 1.0 }", 'solver = "lbfgs" }\nfit = { calls = 2 }')
    project.run("golden regen mine/a")
    project.run("golden accept")
    assert project.run(f"check --port {RIGHT_PORT}")[0] == 2
    status, output = project.run("check mine/a mine/b --engine lightning")
    assert (status, "Selected, but not judged: mine/a." in output) == (2, True)


@pytest.mark.parametrize("option", ["--json", "--html", "--markdown"])
def test_a_report_replaces_nothing_but_a_report(project, option):
    (project.folder / "metrics.json").write_text('{"passed": true, "rmse": 1}')
    for name in ("golden/mine/suite.toml", "golden/mine/results/a.json", "metrics.json"):
        before = (project.folder / name).read_bytes()
        status, output = project.run(f"{CHECK} {option} {name}")
        assert (status, "left alone" in output) == (2, True)
        assert (project.folder / name).read_bytes() == before
    assert [project.run(f"{CHECK} {option} report")[0] for _ in range(2)] == [0, 0]


def test_a_pipe_gets_a_line_as_each_suite_ends(project):
    shutil.copytree(project.suite, project.suite.with_name("other"))
    lines = project.run(CHECK)[1].splitlines()
    assert lines[:2] == ["Finished mine: 3 passed.", "Finished other: 3 passed."]


def test_a_port_from_the_current_folder_that_is_wrong_or_raises(project):
    (project.folder / "my_port.py").write_text(
        "from tests.ports.reference_port import make_port\n"
        "wrong = make_port('float32')\n"
        "def broken(X, y, params): raise RuntimeError('my own bug')\n"
    )
    command = ("-m", "mlp_parity.cli", "check", "--port")
    wrong = run_python(*command, "my_port:wrong", cwd=project.folder)
    assert (wrong.returncode, wrong.stderr) == (1, "")
    assert "Every step was right" in wrong.stdout
    broken = run_python(*command, "my_port:broken", cwd=project.folder)
    assert broken.returncode == 2
    assert broken.stdout.count("RuntimeError: my own bug") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("command", ["check --engine lightning --json out.json", "golden regen"])
def test_a_killed_run_neither_passes_nor_records(project, number, command):
    """The fit itself says when it is under way, so that the signal lands inside it."""
    (project.folder / "out.json").write_text('{"exit_status": 0}')
    before = project.results()
    script = (
        "import sys, time; from mlp_parity.cli import main\n"
        "from mlp_parity.harness.families.mlp import tracer\n"
        "def pause(*_): print('training', flush=True); time.sleep(2)\n"
        "tracer.TwinTracer.on_epoch = pause; sys.exit(main(sys.argv[1:]))"
    )
    with start_python("-c", script, *command.split(), cwd=project.folder) as process:
        assert process.stdout.readline() == "training\n"
        process.send_signal(number)
        process.communicate(timeout=120)
    assert process.returncode in (128 + number, -number)
    assert project.results() == before
    assert not (project.folder / "golden/.pending").exists()
    assert ("--json" in command) == ((project.folder / "out.json").read_text() == "")
