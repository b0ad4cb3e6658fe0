"""The walk-through, from top to bottom, with each command's output as the page shows it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from mlp_parity.cli import main
from tests.support import ROOT

PAGE = (ROOT / "docs/walkthrough.md").read_text("utf-8")
SOURCE = "git+https://example.org/mlp-parity.git"


def run_commands(block, capsys):
    for entry in block.replace("\\\n", "").split("$ ")[1:]:
        line, *shown = entry.replace("$WHERE_YOU_GOT_IT", SOURCE).splitlines()
        program, *arguments = shlex.split(line)
        if program != "mlp-parity":
            subprocess.run([program, *arguments], check=True)
            sys.modules.pop("physics")
            continue
        status, output = main(arguments), "".join(capsys.readouterr())
        assert status == any("does not hold" in each for each in shown), output
        assert all(each in output for each in shown), output


def test_from_notebook_to_pull_request(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    notebook = {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(block, notebook)
        elif language == "py":
            Path(block.split()[1]).write_text(block)
        else:
            run_commands(block, capsys)
    sys.modules.pop("port"), sys.modules.pop("physics")
    assert "Parity holds" in Path("summary.md").read_text("utf-8")
    assert (
        Path("tox.ini")
        .read_text()
        .endswith("check notebook --port port:train\n    mlp-parity check physics\n")
    )
