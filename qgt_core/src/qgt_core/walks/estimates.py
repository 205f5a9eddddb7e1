"""What measuring the amplitudes of walks would take on a device."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from qgt_core.execution.estimates import Estimate, estimate_groups
from qgt_core.graph import Graph
from qgt_core.interfaces.state_evolver import StateEvolver
from qgt_core.program.observables import Spins
from qgt_core.program.programs import Program, checked_parameters
from qgt_core.walks.amplitudes import _checked_matrix, amplitude_programs


def estimate_amplitudes(
    walks: Iterable[Graph | ArrayLike], times: ArrayLike, *, backend: StateEvolver | str, shots: int
) -> Estimate:
    """What :func:`walk_amplitudes` would submit: two settings for each starting node and time."""
    sweep = checked_parameters("times", np.ravel(times))

    def programs(walk: Graph | ArrayLike) -> list[Program]:
        return amplitude_programs(_checked_matrix(walk), sweep)

    return estimate_groups([partial(programs, w) for w in walks], Spins("XY"), backend, shots)
