"""Rewrite the manual's generated pages. With --check, fail if one is stale instead."""

import sys
from pathlib import Path

from reference import api, commands, compatibility

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = {"api.md": api.page, "commands.md": commands.page, "compatibility.md": compatibility.page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        text = f"<!-- Written by tools/write_reference.py. -->\n{page()}\n"
        if "--check" not in sys.argv:
            (DOCS / name).write_text(text, "utf-8")
        elif (DOCS / name).read_text("utf-8") != text:
            sys.exit(f"docs/{name} is stale. Run: ./run python tools/write_reference.py")
