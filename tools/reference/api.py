"""The API reference: each package's public names, with signatures as the source has them."""

import ast
import importlib
import inspect
import textwrap
from pathlib import Path
from typing import Any

from reference import table

PACKAGES = (
    "qgt_core", "qgt_data", "qgt_gtqc", "qgt_graphqntk", "qgt_mqt", "qgt_compare", "qgt_numpy",
    "qgt_fast", "qgt_tensor_network", "qgt_cirq", "qgt_pennylane", "qgt_braket", "qgt_dask",
)  # fmt: skip


def _arguments(function: Any) -> str:
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    arguments = next(node for node in ast.walk(tree) if isinstance(node, ast.arguments))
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
    summary = (inspect.getdoc(thing) or "").split("\n\n")[0].replace("``", "`").replace("|", r"\|")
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


def public_modules() -> list[str]:
    """Each package, followed by those of its modules that state their names in ``__all__``."""
    found = []
    for package in PACKAGES:
        root = Path(importlib.import_module(package).__file__).parent
        files = [f for f in root.rglob("*.py") if "\n__all__ = " in f.read_text("utf-8")]
        files += root.rglob("__init__.pyi")  # These list the names that load lazily.
        names = {".".join(f.relative_to(root.parent).with_suffix("").parts) for f in files}
        found += sorted({package} | {name.removesuffix(".__init__") for name in names})
    return found


def page() -> str:
    parts = [
        "# API",
        "The public names of each package and module. `help(name)` gives the full description. "
        "qgt's own plugins use nothing else of `qgt_core` and `qgt_data`.",
    ]
    described: set[int] = set()
    for name in public_modules():
        module = importlib.import_module(name)
        things = {key: getattr(module, key) for key in sorted(module.__all__)}
        own = {
            key: thing
            for key, thing in things.items()
            if (inspect.isclass(thing) or inspect.isfunction(thing))
            and thing.__module__.startswith("qgt_")
            and id(thing) not in described
        }
        described |= set(map(id, own.values()))
        parts.append(f"{'###' if '.' in name else '##'} {name}")
        if own:
            parts.append(table(("Name", "What it is"), [_row(*item) for item in own.items()]))
        if others := [f"`{key}`" for key in things if key not in own]:
            parts.append(f"{'Also' if own else 'Names'}: {', '.join(others)}.")
    return "\n\n".join(parts)
