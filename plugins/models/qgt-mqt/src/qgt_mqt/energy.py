"""A molecule's Hamiltonians at many geometries, acting on states of its sector."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from pyscf import lib
from pyscf.fci import cistring, direct_spin0, direct_spin1
from threadpoolctl import threadpool_limits

from qgt_core import Array, Progress
from qgt_core.cache import content_key, current_cache
from qgt_core.executors import current_executor
from qgt_core.runs.resources import require_memory, thread_count
from qgt_mqt.orbitals import Gauge, Integrals
from qgt_mqt.sector import sector_of

_VECTORS_HELD = 12
_THREADED_DETERMINANTS = 1000


@contextmanager
def serial_libraries() -> Iterator[None]:
    """One thread for torch, BLAS and PySCF, whose pools only fight over arrays this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


def in_threads(function: Callable[[int], object], count: int, *, worthwhile: bool) -> None:
    """Call ``function(k)`` for each k below ``count``, on every core if that is worthwhile."""
    workers = min(thread_count(), count) if worthwhile else 1
    if workers <= 1:
        list(map(function, range(count)))
        return
    with ThreadPoolExecutor(workers, initializer=lib.num_threads, initargs=(1,)) as pool:
        list(pool.map(function, range(count)))


def _integrals(gauge: Gauge, aligned: Array) -> list[Integrals]:
    if gauge.molecule.active is None:  # Quicker to compute than to read.
        return [gauge.integrals(geometry) for geometry in aligned]
    cache, found = current_cache(), []
    keys = [content_key(repr(gauge.molecule), gauge.orbitals, geometry) for geometry in aligned]
    stored = [cache.get("mqt-integrals", key) for key in keys]
    missing = [geometry for geometry, entry in zip(aligned, stored, strict=True) if entry is None]
    computed = iter(current_executor().map(gauge.integrals, missing))
    with Progress("integrals", len(keys)) as progress:
        for key, entry in zip(keys, stored, strict=True):
            if entry is None:
                entry = next(computed)._asdict()
                cache.put("mqt-integrals", key, entry)
            found.append(Integrals(float(entry["constant"]), entry["one_body"], entry["two_body"]))
            progress.advance()
    return found


class SectorHamiltonians:
    """One Hamiltonian for each aligned geometry, applied from its integrals with no matrix.

    States are rows of amplitudes over ``sector.basis``, and need not be normalised.
    """

    def __init__(self, gauge: Gauge, aligned: Array) -> None:
        molecule = gauge.molecule
        require_memory(
            8 * len(aligned) * (_VECTORS_HELD * molecule.determinants + molecule.orbitals**4),
            f"{molecule} at {len(aligned):,} geometries",
            "Use fewer frames, a smaller --basis or an active space (--active).",
        )
        self._space = (molecule.orbitals, molecule.electrons)
        self.sector = sector_of(*self._space)
        self.integrals = _integrals(gauge, aligned)
        self._constants = np.array([integrals.constant for integrals in self.integrals])
        self._absorbed = [
            direct_spin1.absorb_h1e(one_body, two_body, *self._space, 0.5)
            for _, one_body, two_body in self.integrals
        ]
        links = tuple(
            cistring.gen_linkstr_index_trilidx(range(molecule.orbitals), count)
            for count in molecule.electrons
        )
        singlet = molecule.multiplicity == 1
        self._solver = direct_spin0 if singlet else direct_spin1
        self._links = links[0] if singlet else links
        self._to_sector = self.sector.basis.T.tocsr()

    def __len__(self) -> int:
        return len(self.integrals)

    @cached_property
    def diagonals(self) -> Array:
        """For each basis state, the mean energy of its determinants: (geometries, size)."""
        energies = [direct_spin1.make_hdiag(h, eri, *self._space) for _, h, eri in self.integrals]
        return (self._to_sector.power(2) @ np.transpose(energies)).T + self._constants[:, None]

    def apply(self, states: Array, which: Sequence[int] | Array | None = None) -> Array:
        """H times each state, at the geometries ``which`` or else at all of them."""
        chosen = np.arange(len(self)) if which is None else np.asarray(which)
        vectors = np.ascontiguousarray((self.sector.basis @ states.T).T)

        def contract(k: int) -> None:
            absorbed = self._absorbed[chosen[k]]
            product = self._solver.contract_2e(absorbed, vectors[k], *self._space, self._links)
            vectors[k] = product.ravel()

        in_threads(contract, len(chosen), worthwhile=vectors.shape[1] > _THREADED_DETERMINANTS)
        return (self._to_sector @ vectors.T).T + self._constants[chosen, None] * states


def dots(left: Array, right: Array) -> Array:
    """The scalar product of each row with its partner."""
    return np.einsum("gi,gi->g", left, right)


def energies_and_residuals(states: Array, products: Array) -> tuple[Array, Array]:
    """Each state's energy E, and (H - E) times the state, given H times the state."""
    energies = dots(states, products) / dots(states, states)
    return energies, products - energies[:, None] * states
