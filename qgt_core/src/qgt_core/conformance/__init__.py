"""The conformance kit: does a backend compute what its capabilities claim?

From pytest::

    def test_conforms():
        assert_conforms("my-backend")

From a shell: ``qgt check-backend my-backend``.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from qgt_core.conformance.checks import CHECKS
from qgt_core.conformance.trial import NotApplicable, Trial
from qgt_core.errors import CapabilityError, InputError
from qgt_core.execution.backends import choose_backend
from qgt_core.interfaces.state_evolver import StateEvolver

__all__ = ["CHECKS", "Outcome", "assert_conforms", "check_backend"]

DEFAULT_SHOTS = 4000


@dataclass(frozen=True)
class Outcome:
    """One check's ``status``: "passed", "failed", or "skipped" if the backend claims too little."""

    name: str
    status: str
    detail: str


def _outcome(name: str, trial: Trial) -> Outcome:
    try:
        CHECKS[name](trial)
    except NotApplicable as reason:
        return Outcome(name, "skipped", str(reason))
    except AssertionError as failure:
        return Outcome(name, "failed", str(failure))
    except Exception as error:
        return Outcome(name, "failed", f"{type(error).__name__}: {error}")
    return Outcome(name, "passed", trial.closest[1])


def check_backend(
    backend: str | StateEvolver, names: Iterable[str] | None = None, *, shots: int = DEFAULT_SHOTS
) -> list[Outcome]:
    """Run the named checks, or all of them. A paid backend is refused, so nothing is ever spent."""
    chosen = choose_backend(backend)
    if chosen.capabilities.paid:
        raise CapabilityError(
            f"Backend {chosen.name!r} costs money with these options, and the kit never spends "
            "any. Check it on its local simulator."
        )
    wanted = list(CHECKS if names is None else names)
    if unknown := [name for name in wanted if name not in CHECKS]:
        raise InputError(f"There is no check {unknown[0]!r}. The checks: {', '.join(CHECKS)}.")
    if shots < DEFAULT_SHOTS:
        raise InputError(f"Fewer than {DEFAULT_SHOTS} shots cannot show a backend to be wrong.")
    outcomes = [_outcome(name, Trial(chosen, shots)) for name in wanted]
    if names is None and all(outcome.status == "skipped" for outcome in outcomes):
        outcomes.append(Outcome("coverage", "failed", "the backend refuses every check"))
    return outcomes


def assert_conforms(
    backend: str | StateEvolver, names: Iterable[str] | None = None, *, shots: int = DEFAULT_SHOTS
) -> None:
    """Raise AssertionError, listing every failure, unless the backend conforms."""
    outcomes = check_backend(backend, names, shots=shots)
    if failures := [f"{o.name}: {o.detail}" for o in outcomes if o.status == "failed"]:
        raise AssertionError("The backend does not conform.\n" + "\n".join(failures))
