"""The search for the lowest CASSCF minimum throughout a range of geometries.

Several starts are tried at a few geometries. Each low minimum that is new at one geometry is then
tried at its neighbours, until nothing new turns up.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from qgt_core import Array, Progress
from qgt_mqt.chemistry.casscf.minimise import minimise
from qgt_mqt.chemistry.casscf.space import CasscfSpace, likeness
from qgt_mqt.chemistry.casscf.starts import shaken, varied_starts
from qgt_mqt.chemistry.densities import Densities
from qgt_mqt.chemistry.hamiltonians import ExactSolver
from qgt_mqt.chemistry.integrals import AtomicOrbitals
from qgt_mqt.chemistry.molecule import Molecule
from qgt_mqt.geometry.distances import shape_coordinates, spanning_tree

_SEARCHED_GEOMETRIES = 5
_STARTS = 6
_RIVALS = 3  # Minima kept at each geometry.
_WINDOW = 0.03  # Hartree above the lowest.
_SAME_ENERGY = 2e-6  # Hartree
_SLOPE = 1e-5
_CONTINUOUS = 0.8  # The least overlap of neighbouring orbitals and states on one branch.


class Minimum(NamedTuple):
    energy: float
    movable: Array
    states: Array


def descend(
    atomic: AtomicOrbitals, start: Array, count: int, states: Array | None = None
) -> Minimum:
    """The minimum below a start. With ``states``, it follows those and looks for no others."""
    solver = ExactSolver(atomic.molecule.sector, states, trusted=states is not None)
    orbitals, _, levels, _ = minimise(atomic, start, solver, count, _SLOPE)
    return Minimum(levels.energies.mean(), atomic.movable(orbitals.coefficients), levels.states)


def _same_spaces(molecule: Molecule, first: Array, second: Array, least: float) -> bool:
    parts = slice(molecule.core), slice(molecule.core, molecule.core + molecule.orbitals)
    return all(likeness(first[:, part], second[:, part]) > least for part in parts)


def fresh_minima(
    atomic: AtomicOrbitals, count: int, rng: np.random.Generator, attempts: slice
) -> list[Minimum]:
    """The minima below some of :func:`varied_starts`, which owe nothing to other geometries."""
    starts: list[Array] = []
    for start in itertools.islice(varied_starts(atomic, rng), attempts.start, attempts.stop):
        if not any(_same_spaces(atomic.molecule, start, other, 0.99) for other in starts):
            starts.append(start)
    return [descend(atomic, shaken(start, rng), count) for start in starts]


def rival_minima(
    space: CasscfSpace, atomic: AtomicOrbitals, count: int, rng: np.random.Generator
) -> list[Minimum]:
    """What a fresh start gives, and the nearest branch that ``space`` would not try here."""
    attempt = int(rng.integers(_STARTS))
    tried, branches = len(space.nearest(atomic.bohr)), space.nearest(atomic.bohr, among=None)
    others = [descend(atomic, space.minima[k], count) for k in branches[tried : tried + 1]]
    return fresh_minima(atomic, count, rng, slice(attempt, attempt + 1)) + others


def _neighbours(geometries: Array) -> dict[int, list[int]]:
    found = defaultdict(list)
    for one, other in zip(*spanning_tree(shape_coordinates(geometries))[:2], strict=True):
        found[int(one)].append(int(other))
        found[int(other)].append(int(one))
    return found


def _lowest_minima(molecule: Molecule, geometries: Array, count: int) -> list[Minimum]:
    neighbours, rng = _neighbours(geometries), np.random.default_rng(0)
    kept: list[list[Minimum]] = [[] for _ in geometries]

    def is_new(place: int, found: Minimum) -> bool:
        rivals = kept[place]
        if any(abs(found.energy - rival.energy) < _SAME_ENERGY for rival in rivals):
            return False
        rivals[:] = sorted([*rivals, found], key=lambda minimum: minimum.energy)[:_RIVALS]
        return found.energy <= min(rivals[-1].energy, rivals[0].energy + _WINDOW)

    searched, waiting = range(min(len(geometries), _SEARCHED_GEOMETRIES)), []
    with Progress("active space", len(searched) + 1) as progress:
        for place in searched:
            atomic = AtomicOrbitals(molecule, geometries[place])
            for found in fresh_minima(atomic, count, rng, slice(_STARTS)):
                if is_new(place, found):
                    waiting.append((place, found, -1))
            progress.advance()
        while waiting:
            # The lowest go first, so that the others are dropped as soon as they are outdone.
            waiting.sort(key=lambda item: kept[item[0]][0].energy - item[1].energy)
            origin, start, came_from = waiting.pop()
            rivals = kept[origin]
            if start.energy > min(rivals[-1].energy, rivals[0].energy + _WINDOW):
                continue
            for place in sorted(set(neighbours[origin]) - {came_from}):
                atomic = AtomicOrbitals(molecule, geometries[place])
                found = descend(atomic, start.movable, count, start.states)
                if is_new(place, found):
                    smooth = _continues(molecule, start, found)
                    waiting.append((place, found, origin if smooth else -1))
    return [rivals[0] for rivals in kept]


def _continues(molecule: Molecule, before: Minimum, after: Minimum) -> bool:
    alike = _same_spaces(molecule, before.movable, after.movable, _CONTINUOUS)
    return alike and likeness(before.states.T, after.states.T) > _CONTINUOUS


def _natural(molecule: Molecule, minimum: Minimum) -> Array:
    """The orbitals with the active ones natural, the fullest first, which keeps states simple."""
    density = np.mean([molecule.sector.pair_density(state) for state in minimum.states], axis=0)
    active, found = slice(molecule.core, molecule.core + molecule.orbitals), minimum.movable.copy()
    found[:, active] @= np.linalg.eigh(-Densities.of(molecule, density).one[active, active])[1]
    return found


def survey(
    molecule: Molecule, reference: Array, geometries: Array, count: int, chosen: Array | None = None
) -> CasscfSpace:
    """The lowest minima at ``geometries``, of which the first few should be far apart.

    With ``chosen`` orbitals for the first geometry, their minimum is followed instead.
    """
    if chosen is None:
        lowest = _lowest_minima(molecule, geometries, count)
    else:
        lowest = [
            descend(
                AtomicOrbitals(molecule, geometries[0]),
                shaken(chosen, np.random.default_rng(0)),
                count,
            )
        ]
    first = _natural(molecule, lowest[0])
    target = first[None, :, molecule.core : molecule.core + molecule.orbitals]
    space = CasscfSpace(molecule, reference, geometries[:1], first[None], np.zeros(1, int), target)

    # Join the minima into branches. Of equally low ones, such as turned copies, take the nearest.
    neighbours, waiting, seen = _neighbours(geometries), [(0, lowest[0], 0)], {0}
    while waiting:
        origin, start, branch = waiting.pop()
        for place in sorted(set(neighbours[origin]) - seen):
            seen.add(place)
            atomic = AtomicOrbitals(molecule, geometries[place])
            found = descend(atomic, start.movable, count, start.states)
            continues = _continues(molecule, start, found)
            if chosen is None and lowest[place].energy < found.energy - _SAME_ENERGY:
                found, continues = lowest[place], False
            space = space.with_minimum(atomic.bohr, found.movable, branch, continues=continues)
            waiting.append((place, found, int(space.branches[-1])))
    return space
