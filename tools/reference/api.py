"""The API reference: each package's public names, with signatures as the source has them."""

import ast
import importlib
import inspect
import textwrap
from typing import Any

from reference import table

PACKAGES = (
    "qgt_core", "qgt_data", "qgt_gtqc", "qgt_graphqntk", "qgt_mqt", "qgt_compare", "qgt_numpy",
    "qgt_fast", "qgt_cirq", "qgt_pennylane", "qgt_braket", "qgt_dask",
)  # fmt: skip


def _arguments(function: Any) -> str:
    arguments = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(arguments).removeprefix("self").removeprefix(", ")


def _signature(thing: Any) -> str:
    if inspect.isfunction(thing):
        return _arguments(thing)
    if hasattr(thing, "__dataclass_fields__") or hasattr(thing, "_fields"):
        return ", ".join(inspect.signature(thing).parameters)
    own = getattr(thing.__init__, "__module__", None) or ""
    return _arguments(thing.__init__) if own.startswith("qgt_") else ""


def _row(name: str, thing: Any) -> tuple[str, str]:
    summary = inspect.getdoc(thing).split("\n\n")[0].replace("``", "`").replace("|", r"\|")
    for role in (":func:", ":class:", ":meth:", ":mod:"):
        summary = summary.replace(role, "")
    members = vars(thing).items() if inspect.isclass(thing) else ()
    methods = [
        f"`{key}`"
        for key, value in members
        if key[0] != "_" and (inspect.isfunction(value) or isinstance(value, classmethod))
    ]
    listed = f" Methods: {', '.join(methods)}." if methods else ""
    return f"`{name}({_signature(thing)})`", summary + listed


def page() -> str:
    parts = ["# API", "The public names of each package. `help(name)` gives the full description."]
    for package in PACKAGES:
        module = importlib.import_module(package)
        things = {name: getattr(module, name) for name in sorted(module.__all__)}
        rows = [
            _row(name, thing)
            for name, thing in things.items()
            if (inspect.isclass(thing) or inspect.isfunction(thing))
            and thing.__module__.startswith("qgt_")
        ]
        parts += [f"## {package}", table(("Name", "What it is"), rows)]
    return "\n\n".join(parts)
