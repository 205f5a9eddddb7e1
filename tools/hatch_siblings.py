"""Build hook that stops installers from looking up ``qgt*`` names on an index.

Those names are unregistered, so anyone could publish them. A requirement on a sibling
becomes a reference to its folder. With ``QGT_PIN_SIBLINGS=1`` (for wheels and editable
installs) it becomes a pin on the local version, which no public index can serve.
"""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

ROOT = Path(__file__).resolve().parents[1]


def sibling_folders() -> dict[str, Path]:
    projects = [ROOT / "qgt_core/pyproject.toml", *ROOT.glob("plugins/*/*/pyproject.toml")]
    return {tomllib.loads(p.read_text("utf-8"))["project"]["name"]: p.parent for p in projects}


class Siblings(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        folders = sibling_folders()

        def resolve(requirement: str) -> str:
            match = re.fullmatch(r"(qgt-[a-z-]+)(\[.*\])?", requirement)
            if match is None:
                return requirement
            if os.environ.get("QGT_PIN_SIBLINGS") == "1":
                return f"{requirement}=={metadata['version']}"
            return f"{requirement} @ {folders[match[1]].as_uri()}"

        metadata["dependencies"] = [resolve(r) for r in self.config["dependencies"]]
        metadata["optional-dependencies"] = {
            extra: [resolve(r) for r in requirements]
            for extra, requirements in self.config.get("extras", {}).items()
        }
