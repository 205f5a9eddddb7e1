"""Orbitals from which to start CASSCF, as :class:`AtomicOrbitals`' U."""

import itertools
from collections.abc import Iterator

import numpy as np
from pyscf import gto, scf
from pyscf.data.elements import chemcore
from scipy.linalg import expm

from qgt_core import Array, InputError
from qgt_mqt.chemistry.integrals import AtomicOrbitals
from qgt_mqt.chemistry.orbitals import filled_first, hartree_fock

_SHAKE = 0.1  # Radians for each orbital.


def _mean_field_orbitals(atomic: AtomicOrbitals, broken_pairs: int) -> Array:
    """Rough Hartree-Fock orbitals. Those of a higher spin describe a broken bond."""
    mol = atomic.mol.copy()
    mol.spin += 2 * broken_pairs
    solver = scf.RHF(mol).set(chkfile=None, conv_tol=1e-4, max_cycle=15, _eri=atomic.two_body)
    return filled_first(solver.run())


def _with_partners(atomic: AtomicOrbitals, orbitals: Array, occupied: int) -> Array:
    """The empty orbitals, reordered by their exchange with the occupied active ones.

    Those correlate them best. In a large basis the lowest empty orbitals are too diffuse.
    """
    active, empty = orbitals[:, atomic.molecule.core : occupied], orbitals[:, occupied:]
    exchange = scf.hf.dot_eri_dm(atomic.two_body, active @ active.T, hermi=1, with_j=False)[1]
    partners = np.linalg.eigh(-empty.T @ exchange @ empty)[1]
    return np.hstack([orbitals[:, :occupied], empty @ partners])


def shaken(movable: Array, rng: np.random.Generator) -> Array:
    """Slightly turned at random, since a symmetric start can end on a saddle point."""
    angles = rng.normal(scale=_SHAKE / np.sqrt(2 * len(movable)), size=movable.shape)
    return movable @ expm(angles - angles.T)


def varied_starts(atomic: AtomicOrbitals, rng: np.random.Generator) -> Iterator[Array]:
    """Without end: the two frontier choices, then random choices among the valence orbitals."""
    molecule = atomic.molecule
    (up, down), core = molecule.electrons, molecule.core
    inner = min(chemcore(atomic.mol), core)
    broken = (0, 1) if down and up < molecule.orbitals else (0,)
    references = [_mean_field_orbitals(atomic, pairs) for pairs in broken]
    for attempt in itertools.count():
        pairs = broken[attempt % len(broken)]
        orbitals, valence = references[pairs].copy(), np.arange(inner, core + down - pairs)
        if attempt >= len(broken) and rng.uniform() < 0.5:
            orbitals[:, valence] = orbitals[:, rng.permutation(valence)]
        elif attempt >= len(broken):
            mixing = np.linalg.qr(rng.normal(size=(len(valence),) * 2))[0]
            orbitals[:, valence] = orbitals[:, valence] @ mixing
        yield atomic.movable(_with_partners(atomic, orbitals, core + up + pairs))


def chosen_start(atomic: AtomicOrbitals, choice: str) -> Array:
    """From numbers of Hartree-Fock orbitals ("4,5,8"), or atomic orbitals ("H 1s,F 2pz")."""
    molecule, words = atomic.molecule, [word.strip() for word in choice.split(",")]
    orbitals, size = filled_first(hartree_fock(atomic.mol)), molecule.orbitals
    if all(word.isdecimal() for word in words):
        chosen = sorted({int(word) - 1 for word in words})
        if len(chosen) != size or chosen[0] < 0 or chosen[-1] >= len(orbitals):
            raise InputError(
                f"--orbitals {choice} must name {size} different orbitals from 1 to "
                f"{len(orbitals)}, to match --active."
            )
        others = [k for k in range(len(orbitals)) if k not in chosen]
        order = others[: molecule.core] + chosen + others[molecule.core :]
        return atomic.movable(orbitals[:, order])

    # As in AVAS: the occupied and the empty orbitals that lie most within the named ones.
    atoms = atomic.mol.copy().build(basis="minao")
    labels = [(symbol.lower(), shell, shell + m) for _, symbol, shell, m in atoms.ao_labels(False)]
    named = np.zeros(len(labels), dtype=bool)
    for word in words:
        symbol, _, shell = word.lower().partition(" ")
        if not any(matches := [symbol == s and shell.strip() in names for s, *names in labels]):
            known = ", ".join(dict.fromkeys(f"{s.title()} {shell}" for s, shell, _ in labels))
            raise InputError(
                f"--orbitals must be casscf, hartree-fock, orbital numbers such as 4,5,8, or "
                f"atomic orbitals from {known}; not {word!r}."
            )
        named |= matches
    overlaps = gto.intor_cross("int1e_ovlp", atoms, atomic.mol)[named] @ orbitals
    metric = atoms.intor("int1e_ovlp")[np.ix_(named, named)]
    within = overlaps.T @ np.linalg.solve(metric, overlaps)
    up, down = (molecule.core + count for count in molecule.electrons)
    for part, sign in ((slice(down), 1), (slice(up, None), -1)):
        orbitals[:, part] = orbitals[:, part] @ np.linalg.eigh(sign * within[part, part])[1]
    return atomic.movable(orbitals)
