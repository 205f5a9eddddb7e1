"""The manual's Python examples run, page by page, in an empty folder."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from support import ROOT

BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(p.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    if find_spec("dgl") is None:  # It has no wheel that works on Python 3.12 and newer.
        blocks = [block for block in blocks if "import dgl" not in block]
    (tmp_path / "example.py").write_text("\n".join(blocks), "utf-8")
    done = subprocess.run(
        [sys.executable, "example.py"],
        cwd=tmp_path,
        env=os.environ | {"DGLBACKEND": "pytorch"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_generated_pages_are_current():
    script = ROOT / "tools/write_reference.py"
    done = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
