"""Events with many listeners, carried by pluggy.

A listener is an object or module with methods marked ``@hookimpl``. Name it in the entry-point
group ``qgt.hooks``, or attach it for a while with :func:`listening`.
"""

from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("qgt")
hookimpl = pluggy.HookimplMarker("qgt")


class Hooks:
    """Every hook. A listener may leave out the arguments that it does not need."""

    @hookspec
    def qgt_register(self, registry: Any) -> None:
        """Add Hamiltonians, aggregators or any other plugin with ``registry.register``."""

    @hookspec
    def qgt_run_started(self, model: str, settings: dict[str, Any]) -> None:
        """Training begins."""

    @hookspec
    def qgt_epoch_finished(self, model: str, epoch: int, metrics: dict[str, float]) -> None:
        """An epoch has ended."""

    @hookspec
    def qgt_run_finished(self, model: str, metrics: dict[str, Any]) -> None:
        """Training has ended."""

    @hookspec
    def qgt_progress(self, task: str, done: int, total: int, note: str) -> None:
        """A long task has advanced. The last call has ``done == total``."""
