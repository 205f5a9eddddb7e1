"""The rules of docs/architecture.md, held against the source."""

import ast
import graphlib
import re

from qgt_core import registry
from support import ROOT

SOURCES = {
    ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file
    for root in (ROOT / "qgt_core/src", *ROOT.glob("plugins/*/*/src"))
    for file in root.rglob("*.py")
}
EXAMPLES = {file.stem: file for file in ROOT.glob("examples/*/*.py")}
TREES = {name: ast.parse(file.read_text("utf-8")) for name, file in (SOURCES | EXAMPLES).items()}
SHARED = ("qgt_core", "qgt_data")


def imports(tree):
    """(module, name) for all that a file takes from qgt, inside functions and for typing too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("qgt_"):
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in SHARED:
            yield node.value.id, node.attr


def test_there_is_no_import_circle():
    needs = {
        module: {f"{m}.{n}" if f"{m}.{n}" in SOURCES else m for m, n in imports(TREES[module])}
        for module in SOURCES
    }
    # A package that exports lazily stands for the module behind each name.
    for module in SOURCES:
        for package, name in imports(TREES[module]):
            stub = SOURCES.get(package, ROOT).with_suffix(".pyi")
            if stub.exists():
                found = re.search(rf"from \.([\w.]+) import \(?\s*{name} as", stub.read_text())
                needs[module] |= {f"{package}.{found[1]}"} if found else set()
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(SOURCES)


def test_plugins_use_only_what_the_api_page_lists():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    sections = dict(re.findall(r"^#+ (qgt_\S+)\n(.*?)(?=^#|\Z)", page, re.MULTILINE | re.DOTALL))
    unlisted = {
        f"{user}: {module}.{name}"
        for user, tree in TREES.items()
        for module, name in imports(tree)
        if module.split(".")[0] != user.split(".")[0]
        and f"{module}.{name}" not in sections
        and not re.search(rf"`{name}[`(]", sections.get(module, ""))
    }
    assert not unlisted, "\n".join(sorted(unlisted))


def test_no_backend_or_model_is_recognised_by_name():

    names = {*registry.names("backend"), *registry.names("model")} - {"mean", "majority"}
    found = []
    for module in SOURCES:
        package = module.split(".")[0].removeprefix("qgt_").replace("_", "-")
        foreign = {
            p.name
            for p in registry.plugins()
            if p.name in names and p.distribution != f"qgt-{package}"
        }
        for node in ast.walk(TREES[module]):
            if isinstance(node, ast.Compare):
                sides = (c for side in (node.left, *node.comparators) for c in ast.walk(side))
                if any(isinstance(c, ast.Constant) and c.value in foreign for c in sides):
                    found.append(f"{module}: {ast.unparse(node)}")
    assert not found


def test_examples_stay_short():
    assert len(EXAMPLES) >= 6
    assert all(len(file.read_text("utf-8").splitlines()) <= 65 for file in EXAMPLES.values())
