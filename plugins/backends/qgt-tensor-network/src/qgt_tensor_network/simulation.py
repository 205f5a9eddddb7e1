"""One program under one row of parameters, to a tolerance."""

import math
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array, Observable, Program
from qgt_core.states import apply_matrix
from qgt_tensor_network.gates import Gates, Unitary, exact_bond_dimension, light_cone
from qgt_tensor_network.network import Network
from qgt_tensor_network.readout.chain import as_chain, chain_values, least_link, narrow_order
from qgt_tensor_network.readout.loops import girth, loop_effect
from qgt_tensor_network.readout.trees import tree_values
from qgt_tensor_network.refinement import Convergence, Level, ToleranceError, levels
from qgt_tensor_network.words import Words

_CONTRACTED_QUBITS = 24
"""Up to here the network is contracted into a state vector, which is then measured exactly."""
_SINGLE_PRECISION = 1e-5
_NARROW = 2**19
"""The most combinations of bond indices that a link of a chain may have to stand for."""
_WIDEST_LINK = 2048
_CHEAP_CHAIN = 2**9
_LONG_LOOP = 8
"""Loops from this length on often matter so little that a costly chain is not needed."""
_LOOP_CHI = 8
_LOOP_WORDS = 48
_MOST_ENTRIES = 2**25
_HOPELESS = 4
"""Give up early if the bond dimension would have to pass its limit by this factor."""


class Estimate(NamedTuple):
    """Values, the error of the worst of them, and how they were found."""

    values: Array
    error: float
    details: dict[str, Any]


def _steps(level: Level) -> dict[str, Any]:
    return {"trotter_steps": list(level.steps.values())} if level.steps else {}


def as_one_tensor(
    program: Program, row: Array, observable: Observable, tolerance: float, scale: float
) -> Estimate:
    """For a few qubits, where only product formulas cause an error."""
    unitary = program.without_resets()
    gates, seen = Gates(unitary, row), Convergence()
    for level in levels(tolerance, gates.first_steps(tolerance)):
        state = np.eye(1, 1 << unitary.n_qubits, dtype=complex)[0]
        for matrix, qubits in gates.unitaries(level.steps):
            state = apply_matrix(state, matrix, qubits)
        values = observable.from_state(state.reshape(1 << program.n_qubits, -1))
        seen.add(np.ravel(values) / scale, 0.0, approximate=bool(level.steps))
        if seen.error() <= tolerance:
            break
    return Estimate(values, seen.error() * scale, {"readout": "one tensor", **_steps(level)})


class Simulation:
    """Refines a network until its words are within ``tolerance``.

    A small network is contracted, and a narrow one pressed into a chain; both keep its loops. A
    wide one is measured as trees, and the effect of its loops is added to the error.
    """

    def __init__(self, program: Program, words: Words, tolerance: float, max_bond: int) -> None:
        self.program, self.unitary = program, program.without_resets()
        self.words, self.tolerance, self.max_bond = words, tolerance, max_bond
        self.small = self.unitary.n_qubits <= _CONTRACTED_QUBITS
        self.single = self.small and tolerance >= 10 * _SINGLE_PRECISION
        self.scale = max(1.0, float(words.scales.max()))

    def _failure(self, cause: str) -> ToleranceError:
        return ToleranceError(
            f"A tensor network cannot give {self.program} within its tolerance: {cause}. Raise the "
            "backend's tolerance option, or use shorter times, fewer layers or a sparser graph."
        )

    def _evolved(self, unitaries: list[Unitary], level: Level) -> Network:
        measured = {qubit for _, qubits in self.words.words for qubit in qubits}
        network = Network(range(self.unitary.n_qubits) if self.small else measured, unitaries)
        if not network.apply(unitaries, level.chi, _MOST_ENTRIES):
            raise self._failure(f"a tensor passes {_MOST_ENTRIES:,} entries at chi = {level.chi}")
        return network

    def run(self, row: Array) -> Estimate:
        gates, readout, seen = Gates(self.unitary, row), "", Convergence()
        for level in levels(self.tolerance, gates.first_steps(self.tolerance)):
            unitaries = light_cone(gates.unitaries(level.steps), self.words.words)
            exact = math.inf if level.steps else exact_bond_dimension(unitaries)
            if level.chi <= exact <= min(3 * level.chi, self.max_bond):
                level = level._replace(chi=int(exact) + 1)  # Cheaper than the levels up to there.
            network = self._evolved(unitaries, level)
            now, values, lost = self._measured(network, level)
            if now != readout:  # Levels can be compared only if they were measured alike.
                readout, seen = now, Convergence(girth(network.sites()))
            approximate = bool(level.steps) or readout == "chain"
            seen.add(np.ravel(values) / self.scale, network.cut_at, approximate=approximate)
            error = max(seen.error(), lost) + _SINGLE_PRECISION * self.single
            details = {"readout": readout}
            if readout == "trees":
                limit, doubt = seen.extrapolated()
                if doubt < error and error > self.tolerance:
                    values, error = np.reshape(limit * self.scale, np.shape(values)), doubt
                    details["readout"] = "trees, extrapolated"
                if error <= self.tolerance:
                    error += (loops := self._loop_error(network))
                    if loops > 0.9 * self.tolerance:
                        size = f"about {loops:.1g}" if loops < 1 else "any amount"
                        cause = f"its loops move a value by {size}"
                        raise self._failure(f"it is too wide to contract, and {cause}")
            if error <= self.tolerance:
                found = {"bond_dimension": network.bond_dimension, **_steps(level)}
                return Estimate(values, error * self.scale, details | found)
            if not level.chi < exact <= self.max_bond:
                self._give_up_if_hopeless(level, seen)
        raise AssertionError("levels never end")

    def _measured(self, network: Network, level: Level) -> tuple[str, Array, float]:
        """The readout's name, the values, and roughly the error that the readout adds."""
        if self.small:
            state = network.state_vector(np.complex64 if self.single else complex)
            state = state.reshape(1 << self.program.n_qubits, -1)
            return "contraction", self.words.observable.from_state(state), 0.0
        sites, words, error = network.sites(), self.words.words, level.chain_error
        if (shortest := girth(sites)) <= 4:  # There a small weight can stand for a large state.
            error /= 10
        trimmed = {qubit: site.above(error / 8) for qubit, site in sites.items()}
        order, width = narrow_order(trimmed, _NARROW)
        too_wide = width > _NARROW or least_link(trimmed, order) > _WIDEST_LINK / 4
        if too_wide or (
            width > _CHEAP_CHAIN
            and shortest >= _LONG_LOOP
            and self._loop_error(network) < 0.75 * self.tolerance
        ):
            return "trees", self.words.combined(tree_values(sites, words)), 0.0
        # A value moves by about the root of the dropped weight. Single precision ends at 1e-8.
        dtype = np.complex64 if error > 1e-4 else complex
        chain, lost = as_chain(trimmed, order, error**2, _WIDEST_LINK, dtype)
        if lost > 1.01 * error**2:
            raise self._failure(f"measuring its loops takes links of over {_WIDEST_LINK} states")
        values = self.words.combined(chain_values(chain, order, words))
        return "chain", values, 2 * level.chain_error

    def _give_up_if_hopeless(self, level: Level, seen: Convergence) -> None:
        error, needed = min(seen.error(), seen.extrapolated()[1]), level.chi * math.sqrt(2)
        if len(seen.values) > 4 and error > self.tolerance:
            further = math.log(self.tolerance / error) / math.log(seen.ratio)
            needed = max(needed, level.chi * 2 ** (further / 2) / _HOPELESS)
        if needed > self.max_bond + 1:
            known = f"is still {error:.1g}" if error < math.inf else "is still unknown"
            raise self._failure(
                f"the error {known} at bond dimension {level.chi}, and max_bond is {self.max_bond}"
            )

    def _loop_error(self, network: Network) -> float:
        """How far the loops that trees ignore may move a word, judged on a sample of the words."""
        sites, words = network.sites(), self.words.words
        if girth(sites) == math.inf:
            return 0.0
        near = {q: {q, *site.neighbours} for q, site in sites.items()}
        close = [w for w in words if not near[w[1][0]].isdisjoint(near[w[1][-1]])] or words
        sample = [close[k] for k in np.random.default_rng(0).permutation(len(close))[:_LOOP_WORDS]]
        chi = _LOOP_CHI if sample[3:] else 2 * _LOOP_CHI
        # Loops that were not tried, and their interplay, are taken to add as much again.
        return 2 * loop_effect(network.narrowed(chi).sites(), sample)
