"The home page and the guides run as a reader would copy them, from the root of a clone."

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

from kdgcn.app.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "nbs" / "index.ipynb", *sorted((ROOT / "nbs" / "guides").glob("*.ipynb"))]
SET_UP = re.compile(r"(make|pip|dask|git clone|python3? -m venv|\. \.venv|source \.venv)\b")
NOT_SHOWN = re.compile(r"^#\| (hide|echo: false)$", re.MULTILINE)


def cells_of(page):
    for cell in json.loads(page.read_text(encoding="utf-8"))["cells"]:
        yield cell["cell_type"], "".join(cell["source"])


def blocks_of(page):
    "(language, code) for each block of code that the page shows, in order."
    for kind, source in cells_of(page):
        if kind == "markdown":
            yield from re.findall(r"^```(sh|python)\n(.*?)^```", source, re.MULTILINE | re.DOTALL)
        elif not NOT_SHOWN.search(source):
            yield "python", source


def run_commands(block):
    "Run a block of shell. Plain `kdgcn` commands run in this process, which saves their imports."
    lines = block.replace("\\\n", "").splitlines()
    lines = [line for line in lines if not SET_UP.match(line)]
    if all(re.fullmatch(r"""(kdgcn ([^|<>&;$*]|";"|';')*)?""", line) for line in lines):
        for line in filter(None, lines):
            assert run(shlex.split(line, comments=True)[1:]) == 0, line
    else:
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", "\n".join(lines)], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_page_runs_as_copied(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    matplotlib.use("agg")

    namespace = {"__name__": "__main__"}
    for language, code in blocks_of(page):
        if language == "sh":
            run_commands(code)
        else:
            exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_are_in_sh_blocks(page):
    "Other blocks get no copy button, and the test above would not run them."
    for kind, source in cells_of(page):
        if kind == "markdown":
            prose = re.sub(r"```sh\n.*?```", "", source, flags=re.DOTALL)
            assert not re.search(r"^( {4}|```\w*\n)kdgcn ", prose, re.MULTILINE)
