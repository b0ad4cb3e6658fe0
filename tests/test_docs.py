"""The manual's code blocks run."""

import re

import pytest

from tests.support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language="python"):
    pattern = rf"(?<!<!-- not run -->\n)^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_page(page, folder):
    (folder / "page.py").write_text("\n".join(blocks(page)), "utf-8")
    result = run_python("page.py", cwd=folder, MPLBACKEND="agg")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", list(filter(blocks, PAGES[1:])), ids=lambda page: page.name)
def test_page(page, tmp_path):
    run_page(page, tmp_path)


def test_the_readme_from_top_to_bottom(tmp_path):
    run_page(PAGES[0], tmp_path)
    (tmp_path / "my_port.py").write_text(*blocks(PAGES[0], "py"))
    for command, status, words in [
        ("check notebook --engine compiled", 0, "Parity holds"),
        ("check notebook --port my_port:train", 1, "penalty-scale at epoch 1, step 1: your L2"),
        ("diagnose my_port:train", 1, "your L2 term is 200 times scikit-learn's"),
    ]:
        result = run_python("-m", "mlp_parity.cli", *command.split(), cwd=tmp_path)
        assert result.returncode == status
        assert words in result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
