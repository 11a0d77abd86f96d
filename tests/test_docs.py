"""Run the code of the README and the manual, and compare it with the output that they show."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
CONSOLE = re.compile(r"^```console\n\$ python (.*?)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def pages_with(pattern):
    pages = [page for page in PAGES if pattern.search(page.read_text("utf-8"))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pages_with(PYTHON)
def test_code_blocks(page, capsys):
    namespace = {}
    for code, output in PYTHON.findall(page.read_text("utf-8")):
        exec(code, namespace)
        assert capsys.readouterr().out == output


@pages_with(CONSOLE)
def test_commands(page, capsys, monkeypatch, request):
    for command, output in CONSOLE.findall(page.read_text("utf-8")):
        script, *arguments = shlex.split(command)
        if arguments[0].endswith(".gz"):
            arguments[0] = str(request.getfixturevalue("data_folder") / arguments[0])
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(ROOT / script), run_name="__main__")
        assert capsys.readouterr().out == output
        if arguments[-1].endswith(".png"):
            assert Path(arguments[-1]).stat().st_size > 10_000


def test_demo(capsys):
    runpy.run_path(str(ROOT / "docs" / "examples" / "demo.py"))
    verdicts = ["differ" in line for line in re.findall("SKD.*", capsys.readouterr().out)]
    assert verdicts == [True, True, False, True]
