"""Many small registers, each under its own fields, by the split-step method.

With V the interactions and H_i the fields on atom i, a step of length h is

    exp(-i h V / 2) prod_i exp(-i h H_i) exp(-i h V / 2).

V is diagonal, and each H_i is a 2 x 2 matrix. Atom 0 is the most significant bit.
"""

import numpy as np

from qgt_core import Array
from qgt_core.runs.compiling import compiled


@compiled(fastmath=True)
def evolve(
    interactions: Array,
    drive: Array,
    gains: Array,
    detunings: Array,
    offsets: Array,
    jitter: float,
    step: float,
    rng: np.random.Generator,
) -> Array:
    """The final chances of each register's 2^n states.

    Register r has ``interactions[r]``. In step k, its atom i feels the complex Rabi frequency
    ``drive[k] * gains[r, i]``, and the detuning ``detunings[k, i] + offsets[r, i]`` plus a normal
    number of spread ``jitter``.
    """
    registers, n = gains.shape
    chances = np.empty((registers, 1 << n))
    for r in range(registers):
        energies = np.zeros(1 << n)
        for basis in range(1 << n):
            for i in range(n):
                for j in range(i):
                    if basis >> (n - 1 - i) & basis >> (n - 1 - j) & 1:
                        energies[basis] += interactions[r, i, j]
        # Half steps join in pairs. The first acts on zero energy, and the last is only a phase.
        phases, state = np.exp(-1j * step * energies), np.zeros(1 << n, np.complex128)
        state[0] = 1
        for k in range(len(drive)):
            for i in range(n):
                rabi = drive[k] * gains[r, i]
                detuning = detunings[k, i] + offsets[r, i] + jitter * rng.standard_normal()
                rate = np.sqrt(rabi.real**2 + rabi.imag**2 + detuning**2) + 1e-30
                sine = np.sin(rate * step / 2) / rate
                stay, rise = np.cos(rate * step / 2) - 1j * detuning * sine, -1j * rabi * sine
                bit = 1 << (n - 1 - i)
                for start in range(0, 1 << n, 2 * bit):
                    for ground in range(start, start + bit):
                        low, high = state[ground], state[ground + bit]
                        state[ground] = stay * low - np.conj(rise) * high
                        state[ground + bit] = rise * low + np.conj(stay) * high
            state *= phases
        chances[r] = state.real**2 + state.imag**2
    return chances
