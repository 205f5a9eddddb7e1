"""The models and kernels of a comparison: finding them, their options, and their cache keys."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qgt_core import (
    CapabilityError,
    InputError,
    PluginError,
    StateEvolver,
    get_backend,
    registry,
    split_options,
)
from qgt_core.cache import content_key, pinned_source
from qgt_data import Dataset
from qgt_data.learning import checked_options, offers
from qgt_data.learning.kernel_search import KernelLearner

_KINDS = ("model", "kernel")
_NAMED_IN_OPTIONS = ("backend", "hamiltonian", "observable", "aggregator", "kernel")


@dataclass(frozen=True)
class Entrant:
    """One row of a comparison.

    Attributes:
        name: As the user wrote it, with any ``:key=value``.
        package: The distribution that installed it, or "" if this process registered it.
    """

    name: str
    kind: str
    plugin: Any
    options: Mapping[str, Any]
    package: str
    quantum: bool = False

    @property
    def local(self) -> bool:
        """False if it sends work to a device or a service."""
        backend = self.options.get("backend")
        return not isinstance(backend, StateEvolver) or backend.capabilities.local

    @property
    def description(self) -> str:
        return (inspect.getdoc(self.plugin) or "").partition("\n")[0].replace("``", "")

    def make(self, task: str, seed: int) -> Any:
        """A new model. A kernel's ``variants`` are options for the inner folds to choose from."""
        if self.kind == "model":
            return self.plugin(task=task, **{"seed": seed, **self.options})
        seeded = {"seed": seed} if "seed" in inspect.signature(self.plugin).parameters else {}
        tried = [
            seeded | dict(v) | dict(self.options) for v in getattr(self.plugin, "variants", [{}])
        ]
        distinct = [options for k, options in enumerate(tried) if options not in tried[:k]]
        return KernelLearner([self.plugin(**options) for options in distinct], task, seed)

    def key(self) -> str | None:
        """A hash of its code and options, or None if any of that cannot be pinned down."""
        code, options = [self.plugin], dict(self.options)
        for name, value in self.options.items():
            if isinstance(value, StateEvolver):
                code.append(type(value))
                options[name] = vars(value) | {"capabilities": None}
            elif isinstance(value, str):  # An option may name another plugin.
                bare = split_options(value)[0]
                kinds = [kind for kind in _NAMED_IN_OPTIONS if bare in registry.names(kind)]
                code += [registry.load(kind, bare) for kind in kinds]
        others = [part for part in code if not part.__module__.startswith("qgt_core.")]
        sources = [pinned_source(part) if isinstance(part, type) else None for part in others]
        try:
            return None if None in sources else content_key(sources, options)
        except TypeError:  # An option that is not plain data.
            return None


def _look_up(name: str, shared: Mapping[str, Any]) -> Entrant:
    """The model or kernel of that name: this process's first, and then a model first."""
    bare = split_options(name)[0]
    listed = [p for kind in _KINDS for p in registry.plugins(kind)]
    listed.sort(key=lambda p: bool(p.version))
    if (found := next((p for p in listed if p.name == bare), None)) is None:
        raise PluginError(
            f"No model or kernel named {bare!r} is installed. Installed: "
            f"{', '.join(sorted({p.name for p in listed}))}. docs/install.md lists the extras."
        )
    plugin, package = registry.load(found.kind, bare), found.version and found.distribution
    options = checked_options(name, plugin, shared)
    if isinstance(options.get("backend"), str):  # One for all folds, so that they share a budget.
        options["backend"] = get_backend(options["backend"])
    return Entrant(name, found.kind, plugin, options, package)


def _misfit(entrant: Entrant, dataset: Dataset) -> str:
    """Why it is not meant for this kind of data, or ""."""
    plugin, per_node = entrant.plugin, dataset.node_targets is not None
    if not offers(plugin, "fit_nodes" if per_node else "fit"):
        return f"It learns about {'whole graphs' if per_node else 'the nodes of one graph'} only."
    if dataset.task not in getattr(plugin, "tasks", (dataset.task,)):
        return f"It does no {dataset.task}."
    if getattr(plugin, "needs", None) == "molecules" and not all(g.smiles for g in dataset):
        return "It needs molecules with bonds, such as from SMILES or SDF."
    return ""


def _ready(entrant: Entrant, task: str) -> Entrant:
    """Build it once, to refuse a bad option early, and since options may make it quantum."""
    try:
        built = entrant.make(task, 0)
    except CapabilityError:
        raise
    except Exception as error:
        if split_options(entrant.name)[1]:
            raise InputError(f"Cannot build {entrant.name}: {error}") from None
        raise CapabilityError(f"It cannot be built: {error}") from None
    own = built.kernels[0] if entrant.kind == "kernel" else built
    quantum = getattr(own, "quantum", False if entrant.kind == "kernel" else None)
    if not isinstance(quantum, bool):
        raise CapabilityError("It does not say whether it is quantum. Set its `quantum`.")
    return replace(entrant, quantum=quantum)


def _installed() -> list[str]:
    _ = registry.listeners  # They may register models.
    return sorted({name for kind in _KINDS for name in registry.names(kind)})


def find_entrants(
    names: Sequence[str] | None, dataset: Dataset, shared: Mapping[str, Any]
) -> tuple[list[Entrant], dict[str, str]]:
    """Those named, or all that are installed and suit the data; and why others cannot run.

    ``shared`` holds ``backend`` and ``shots``. A model that was asked for by name must load.
    """
    installed, entrants, skipped = _installed(), [], {}
    for name in dict.fromkeys(names or installed):
        try:
            entrant = _look_up(name, shared)
        except PluginError as error:
            if names:
                raise
            skipped[name] = str(error)
            continue
        try:
            if not (misfit := _misfit(entrant, dataset)):
                entrants.append(_ready(entrant, str(dataset.task)))
            elif names:
                skipped[name] = misfit
        except CapabilityError as error:
            skipped[name] = str(error)
    return entrants, skipped


def controls_for(rival: Entrant, dataset: Dataset) -> Iterator[str]:
    """What a quantum model must face: every strong control, and its own pack's classical models."""
    for name in _installed():
        try:
            other = _look_up(name, {})
        except PluginError:
            continue
        twin = bool(other.package) and other.package == rival.package
        needed = twin or getattr(other.plugin, "strong", False)
        if (
            needed
            and getattr(other.plugin, "quantum", None) is False
            and not _misfit(other, dataset)
        ):
            yield name
