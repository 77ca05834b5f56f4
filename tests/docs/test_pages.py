"""A page's `python` blocks are one script, which prints what its `output` blocks show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
USUAL_IMPORTS = "import unified as un, gradients as gr; from unified import nn, optim"


def blocks(text, language):
    return list(re.finditer(rf"^```{language}\n(.*?)^```$", text, re.M | re.S))


def script_of(text):
    """Each line keeps its number, so that a traceback points into the page."""
    script = ""
    for block in blocks(text, "python"):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script if "import " in script else USUAL_IMPORTS + script


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path):
    text = page.read_text()
    assert len(blocks(text, "python")) == text.count("```python"), "an indented block is not run"
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(script_of(text))
    done = subprocess.run(
        [sys.executable, "-W", "error", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    for block in blocks(text, "output"):
        pattern = ".*".join(map(re.escape, block[1].split("...")))
        assert re.search(pattern, done.stdout), f"no\n{block[1]}in\n{done.stdout}"
