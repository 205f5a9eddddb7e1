"""Whether one program runs whole or as its light cones."""

import math
from collections import defaultdict
from functools import cache

from qgt_core.errors import CapabilityError, TooLargeError
from qgt_core.execution.light_cones.cones import Cone, LightCones
from qgt_core.execution.light_cones.factors import CorrelatorFactors, TermFactors, Words
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import StateEvolver
from qgt_core.program.correlators import Correlators
from qgt_core.program.programs import Program
from qgt_core.runs.resources import require_memory

_WHOLE_UP_TO = {"exact": 14, "sampled": 20, "noisy": 10}
"""Simulators run smaller programs whole. Cones share their shots and have only their own noise, so
under shots or noise they are used only where the whole state would take seconds."""
_AMPLITUDES_PER_CONE = 2**10
"""Finding a cone takes about as long as simulating a state of this size."""
_BYTES_PER_VALUE = 160


class _NoGainError(Exception):
    """The cones are no smaller than the program, or too many."""


class Split:
    """One program as light cones.

    Attributes:
        words: The cone and the Pauli word behind each variable of ``factors.polynomial()``.
        cones: The distinct cones, each with the words to measure on it.
    """

    def __init__(self, cones: LightCones, factors: TermFactors | CorrelatorFactors) -> None:
        self.factors, self.words = factors, list[tuple[Cone, list[str]]]()
        self.cones = defaultdict[Cone, set[str]](set)
        for support, words in factors.words.items():
            cone, order = cones.cone(support)
            own = ["".join([word[k] for k in order]) for word in words]
            self.words.append((cone, own))
            self.cones[cone].update(own)

    def seconds(self, backend: StateEvolver, program: Program, shots: int | None) -> float:
        """How long the distinct cones take."""
        return sum(
            backend.cost(cone.program(program.parameters), Words([*words], 1.0), shots).seconds
            for cone, words in self.cones.items()
        )


def _split(
    backend: StateEvolver,
    program: Program,
    observable: Observable,
    shots: int | None,
    most_amplitudes: float,
) -> Split:
    """Raises _NoGainError, or the backend's refusal of a cone, as early as either is known."""
    n, sums = program.n_qubits, None
    if not isinstance(observable, Correlators) and not (sums := observable.terms(n)):
        raise _NoGainError
    cones, accepted = LightCones(program), 0

    def admit(support: tuple[int, ...], size: int) -> None:
        nonlocal accepted
        if size == n:
            raise _NoGainError
        if size > accepted:
            own = cones.cone(support)[0].program(program.parameters)
            backend.check(own, Words(["X" * len(support)], 1.0), shots)
            accepted = size

    @cache
    def reach(qubit: int) -> set[int]:
        found = cones.qubits(qubit)
        admit((qubit,), len(found))
        return found

    factors: TermFactors | CorrelatorFactors
    if isinstance(observable, Correlators):
        need = _BYTES_PER_VALUE * math.prod(observable.shape(n))
        require_memory(need, f"Joining the light cones of {program}", "Choose fewer pairs.")
        factors = CorrelatorFactors(observable, n, reach)
    else:
        factors = TermFactors(sums or (), reach)
    sizes = {support: len(set().union(*map(reach, support))) for support in factors.words}
    amplitudes = sum(_AMPLITUDES_PER_CONE + (len(program.rows) << size) for size in sizes.values())
    if not sizes or amplitudes > most_amplitudes:
        raise _NoGainError
    admit(*max(sizes.items(), key=lambda item: item[1]))
    return Split(cones, factors)


def _can_split(backend: StateEvolver, program: Program) -> bool:
    return backend.light_cones != "never" and "pulse" not in program.needs


def needed_split(
    backend: StateEvolver, program: Program, observable: Observable, shots: int | None
) -> Split | None:
    """None if the backend takes the whole program, else its cones, else the backend's refusal."""
    try:
        backend.check(program, observable, shots)
    except (CapabilityError, TooLargeError) as refusal:
        if not _can_split(backend, program):
            raise
        try:
            return _split(backend, program, observable, shots, math.inf)
        except _NoGainError:
            raise refusal from None
        except (CapabilityError, TooLargeError):
            if not _takes_one_qubit(backend, shots):
                raise refusal from None
            raise type(refusal)(f"{refusal} Its light cones are too large as well.") from None
    return None


def _takes_one_qubit(backend: StateEvolver, shots: int | None) -> bool:
    try:
        backend.check(Program(1, []), Words(["Z"], 1.0), shots)
    except (CapabilityError, TooLargeError):
        return False
    return True


def optional_split(
    backend: StateEvolver, program: Program, observable: Observable, shots: int | None
) -> Split | None:
    """The cones of a program that the backend also takes whole, unless they would be slower.

    For a device they are always returned: only the whole job shows whether they are cheaper.
    """
    able, n = backend.capabilities, program.n_qubits
    timed = backend.light_cones == "auto" and able.local and not able.paid
    small = n <= _WHOLE_UP_TO["noisy" if able.noisy else "sampled" if shots else "exact"]
    if not _can_split(backend, program) or (timed and small):
        return None
    amplitudes = len(program.rows) << n * (2 if able.noisy else 1) if timed else math.inf
    try:
        split = _split(backend, program, observable, shots, amplitudes)
    except (_NoGainError, CapabilityError, TooLargeError):
        return None
    whole = backend.cost(program, observable, shots).seconds if timed else math.inf
    return split if not timed or split.seconds(backend, program, shots) < whole else None


def seconds(
    backend: StateEvolver, program: Program, observable: Observable, shots: int | None
) -> float:
    """Roughly how long a program takes, whole or as its cones."""
    if _can_split(backend, program):
        job = (backend, program, observable, shots)
        if split := needed_split(*job) or optional_split(*job):
            return split.seconds(backend, program, shots)
    return backend.cost(program, observable, shots).seconds
