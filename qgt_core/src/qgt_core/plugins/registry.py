"""Finding and loading plugins.

A plugin of kind K is an entry point in the group ``qgt.Ks``, or an object registered in this
process. Listing reads package metadata and imports nothing; loading imports one plugin.
"""

import inspect
import json
import math
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from typing import Any

import pluggy

from qgt_core.errors import InputError, PluginError, QgtWarning
from qgt_core.plugins.hooks import Hooks

KINDS = (
    "backend",
    "hamiltonian",
    "observable",
    "aggregator",
    "kernel",
    "model",
    "reader",
    "executor",
    "command",
    "hook",
)
_LIBRARIES = ("numpy", "scipy", "numba", "torch", "scikit-learn", "pyscf", "rdkit")
IN_PROCESS = "(this process)"


@dataclass(frozen=True)
class Plugin:
    """One line of ``qgt plugins``."""

    name: str
    kind: str
    distribution: str
    version: str = ""
    target: str = ""


def parse_option(pair: str) -> tuple[str, Any]:
    """``KEY=VALUE`` as (key, value). The value is JSON if it parses, otherwise text."""
    key, equals, text = pair.partition("=")
    if not key or not equals:
        raise InputError(f"{pair!r} is not KEY=VALUE.")
    try:
        value = json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        value = text
    return key.replace("-", "_"), value


def split_options(name: str) -> tuple[str, dict[str, Any]]:
    """The name and the options in ``name:key=value:key=value``."""
    if not isinstance(name, str):
        raise InputError(f"Expected the name of a plugin, not {name!r}.")
    if ":" not in name:
        return name, {}
    bare, *pairs = re.split(r":(?=[A-Za-z_][\w-]*=)", name)
    return bare, dict(map(parse_option, pairs))


def check_options(
    kind: str, name: str, factory: Callable[..., Any], options: Mapping[str, Any]
) -> None:
    """Refuse options that ``factory`` does not take, naming those that it does."""
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        known = ", ".join(signature.parameters) or "none"
        raise InputError(f"The {kind} {name!r} {error}. Its options: {known}.") from None


def _import(plugin: Plugin) -> Any:
    from stevedore.driver import DriverManager

    group = f"qgt.{plugin.kind}s"

    class Listed(DriverManager):
        # stevedore's disk cache can miss a reinstall, so hand it the entry point just listed.
        def list_entry_points(self) -> list[metadata.EntryPoint]:
            return [metadata.EntryPoint(plugin.name, plugin.target, group)]

    try:
        return Listed(group, plugin.name, invoke_on_load=False).driver
    except Exception as error:
        raise PluginError(
            f"The {plugin.kind} {plugin.name!r} from {plugin.distribution} is broken: "
            f"{type(error).__name__}: {error}. Reinstall or uninstall {plugin.distribution}."
        ) from error


class Registry:
    """The plugins that one process sees."""

    def __init__(self) -> None:
        self._registered: list[Plugin] = []
        self._loaded: dict[tuple[str, str], Any] = {}

    @cached_property
    def _points(self) -> Any:
        return metadata.entry_points()

    @cached_property
    def _ranked(self) -> list[str]:
        points = self._points.select(group="qgt.backend_ranks")
        ranks = {point.value: int(point.name) for point in points if point.name.isdigit()}
        backends = (plugin for plugin in self._installed if plugin.kind == "backend")
        return [
            name for _, name in sorted((ranks.get(p.target, math.inf), p.name) for p in backends)
        ]

    @cached_property
    def _installed(self) -> list[Plugin]:
        points = self._points
        found = [(kind, p, p.dist) for kind in KINDS for p in points.select(group=f"qgt.{kind}s")]
        owners = {dist: (dist.name, dist.version) for dist in {d for _, _, d in found} if dist}
        return [Plugin(p.name, kind, *owners[dist], p.value) for kind, p, dist in found if dist]

    @cached_property
    def listeners(self) -> pluggy.PluginManager:
        """The installed hook listeners. A broken one is reported and left out."""
        manager = self.__dict__["listeners"] = pluggy.PluginManager("qgt")
        manager.add_hookspecs(Hooks)
        for plugin in self.plugins("hook"):
            try:
                listener = self.load("hook", plugin.name)
                manager.register(listener, plugin.name)
                manager.check_pending()
                others = manager.get_plugins() - {listener}
                manager.subset_hook_caller("qgt_register", others)(registry=self)
            except Exception as error:
                if manager.has_plugin(plugin.name):
                    manager.unregister(name=plugin.name)
                warnings.warn(f"Ignoring hook {plugin.name!r}: {error}", QgtWarning, stacklevel=2)
        return manager

    def plugins(self, kind: str | None = None) -> list[Plugin]:
        """Every plugin, or those of one kind."""
        found = [p for p in (*self._installed, *self._registered) if kind in (None, p.kind)]
        return sorted(found, key=lambda p: (KINDS.index(p.kind), p.name))

    def names(self, kind: str) -> list[str]:
        """The distinct names of one kind."""
        return sorted({plugin.name for plugin in self.plugins(kind)})

    def register(self, kind: str, name: str, plugin: Any) -> None:
        """Add a plugin for this process: ``registry.register("backend", "mine", MyEvolver)``."""
        if kind not in KINDS:
            raise InputError(f"There is no plugin kind {kind!r}. The kinds: {', '.join(KINDS)}.")
        for other in self.plugins(kind):
            if other.name == name:
                raise PluginError(f"The {kind} name {name!r} is taken by {other.distribution}.")
        if kind == "hook":
            self.listeners.register(plugin, name)
        self._registered.append(Plugin(name, kind, IN_PROCESS))
        self._loaded[kind, name] = plugin

    def unregister(self, kind: str, name: str) -> None:
        """Undo :meth:`register`."""
        self._registered.remove(Plugin(name, kind, IN_PROCESS))
        del self._loaded[kind, name]
        if kind == "hook":
            self.listeners.unregister(name=name)

    def load(self, kind: str, name: str) -> Any:
        """The object that the plugin names, imported on first use."""
        if (kind, name) not in self._loaded and name not in self.names(kind):
            _ = self.listeners  # A listener may register it.
        if (kind, name) in self._loaded:
            return self._loaded[kind, name]
        matches = [plugin for plugin in self.plugins(kind) if plugin.name == name]
        if not matches:
            raise PluginError(
                f"No {kind} named {name!r} is installed. Installed: "
                f"{', '.join(self.names(kind)) or 'none'}. To add one of qgt's own, run "
                'pip install ".[EXTRA]" in the qgt folder; docs/install.md lists the extras.'
            )
        if len(matches) > 1:
            owners = " and ".join(plugin.distribution for plugin in matches)
            raise PluginError(f"{owners} both provide the {kind} {name!r}. Uninstall one of them.")
        self._loaded[kind, name] = _import(matches[0])
        return self._loaded[kind, name]

    def create(self, kind: str, name: str, /, **options: Any) -> Any:
        """Load a plugin and call it with ``options``, and those in ``name:key=value:key=value``."""
        name, written = split_options(name)
        factory: Callable[..., Any] = self.load(kind, name)
        if options := options | written:
            check_options(kind, name, factory, options)
        return factory(**options)

    def ranked_backends(self) -> list[str]:
        """Every backend's name; first those with a rank, lowest first.

        A rank is the name of an entry point in ``qgt.backend_ranks`` with the backend's target.
        """
        return [*self._ranked, *sorted(p.name for p in self._registered if p.kind == "backend")]


registry = Registry()


def package_versions() -> dict[str, str]:
    """The installed qgt distributions and the numerical libraries under them."""
    return {p.distribution: p.version for p in registry.plugins() if p.version} | _libraries()


@cache
def _libraries() -> dict[str, str]:
    return {d.name: d.version for n in _LIBRARIES for d in metadata.distributions(name=n)}
