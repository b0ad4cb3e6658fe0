"""The summaries that `--markdown` and `--json` write."""

import json
import random
from pathlib import Path

import pytest

from mlp_parity.harness.reports import markup

HOSTILE = [
    *("a|b", r"a\|b", "`x`", "``", "<img src=x>", "[a](b)", "![a](b)", "**b**", "_a_", "a_b"),
    *("@team", "#12", "www.example.org", "https://example.org", ":smile:", "&amp;", "$x$", "~~a~~"),
    *("# a", "- a", "1. a", "---", "a\n\n# b", "λ (µm)", "\\"),
]


@pytest.fixture
def parser():
    return pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table")


def read_json():
    return json.loads(Path("out.json").read_text("utf-8"))


def read_markdown():
    return Path("out.md").read_text("utf-8")


def test_any_name_stays_text(parser):
    rng = random.Random(0)
    for name in HOSTILE + ["".join(rng.sample(HOSTILE, 3)) for _ in range(300)]:
        page = markup.page("check", name, [markup.table([["case"], [name]]), markup.block(name)])
        tokens = parser.parse(page)
        spans = [token.children for token in tokens if token.type == "inline"]
        assert {child.type for span in spans for child in span} <= {"text", "code_inline"}
        shown = ["".join(child.content for child in span) for span in spans]
        assert shown == [" ".join(name.split()), "case", " ".join(name.split())]
        assert (tokens[-1].type, tokens[-1].content) == ("fence", f"{name}\n")


@pytest.mark.parametrize("name", ["@team", "#12", "www.example.org", ":smile:", "$x$"])
def test_what_github_would_link_is_code(name):
    assert markup.literal(name) == f"`{name}`"


def test_a_long_summary_fits_a_comment_and_says_what_it_left_out():
    page = markup.page("check", "Parity does not hold", ["x" * 1000] * 100)
    assert len(page) < 65_536
    assert f"{100 - page.count('x' * 1000)} more part(s)" in page


@pytest.mark.parametrize("command", ["golden verify", "check --engine torch"])
def test_a_pass_and_a_failure(project, command):
    command += " --markdown out.md --json out.json"
    assert project.run(command)[0] == read_json()["exit_status"] == 0
    assert "### Parity holds" in read_markdown()
    assert read_markdown().count("| ok") == 3

    project.move_golden("b", "end/predictions", lambda predictions: predictions + 1)
    assert project.run(command)[0] == read_json()["exit_status"] == 1
    assert "### Parity does not hold" in read_markdown()
    assert read_markdown().index("FAIL mine/b") < read_markdown().index("| ok")

    assert project.run(f"{command} --golden absent")[0] == 2
    assert read_markdown() == ""


def test_a_diff(project):
    project.edit("alpha = 1.0", "alpha = 2.0")
    project.run("golden regen")
    assert project.run("golden diff --markdown out.md --json out.json")[0] == 0
    states = {each["case"]: each["state"] for each in read_json()["proposals"]}
    assert states == {"a": "case changed", "b": "within tolerance", "c": "within tolerance"}
    assert read_json()["proposals"][0]["worst_error"] > 1e-3
    assert "### 1 golden(s) would change" in read_markdown()
    assert "| mine/a | case changed |" in read_markdown()
    assert "held-out RMSE" in read_markdown()
