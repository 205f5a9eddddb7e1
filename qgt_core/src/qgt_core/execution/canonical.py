"""A job in the form that backends get, where a built-in type always means the built-in content.

Backends pick their fast paths by type. A user's subclass may change the content, so it must not
reach them under the type of its parent.
"""

from collections.abc import Sequence
from functools import cache

from qgt_core.graph import Array
from qgt_core.interfaces.hamiltonian import PauliTerm
from qgt_core.interfaces.observable import Observable, PauliObservable
from qgt_core.program.programs import Program


def is_built_in(kind: type) -> bool:
    """Whether core defines this kind of observable, as opposed to an interface or a subclass."""
    return kind.__module__.startswith("qgt_core.") and kind not in (Observable, PauliObservable)


class Derived(Observable):
    """A subclass of a built-in observable, seen through its methods alone."""

    def __init__(self, inner: Observable) -> None:
        self.inner = inner

    def shape(self, n: int) -> tuple[int, ...]:
        return self.inner.shape(n)

    def from_state(self, state: Array) -> Array:
        return self.inner.from_state(state)

    def apply(self, state: Array, cotangent: Array) -> Array:
        return self.inner.apply(state, cotangent)

    def settings(self, n: int) -> list[str]:
        return self.inner.settings(n)

    def estimate(self, samples: Sequence[Array]) -> tuple[Array, Array]:
        return self.inner.estimate(samples)

    def terms(self, n: int) -> Sequence[Sequence[PauliTerm]] | None:
        """Inherited terms may no longer describe the values."""
        return self.inner.terms(n) if "terms" in vars(type(self.inner)) else None


@cache
def _is_derived(kind: type) -> bool:
    return not is_built_in(kind) and any(map(is_built_in, kind.__mro__))


def canonical_job(
    programs: Sequence[Program], observables: Sequence[Observable]
) -> tuple[list[Program], list[Observable]]:
    """The same job. Observables that were one object still are."""
    derived = {id(o): Derived(o) for o in observables if _is_derived(type(o))}
    trusted = [derived.get(id(o), o) for o in observables] if derived else list(observables)
    return [program.canonical() for program in programs], trusted
