"""The values and gradients of Pauli words after a circuit, each from its own light cone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qgt_core import Array
from qgt_core.executors import thread_map
from qgt_core.runs.resources import require_memory
from qgt_fast.light_cones import ordering, paths
from qgt_fast.light_cones.circuits import Circuit
from qgt_fast.light_cones.contraction import MAX_FACTORS, Tables, empty_tables
from qgt_fast.native.simd import LANES, aligned_empty
from qgt_fast.pauli_sums import Word
from qgt_fast.rotations import Angles

_FAMILIES_PER_CALL = 256


class WordCones:
    """The cones of some words, for a sweep of ``rows`` rows. Call :meth:`plan` first."""

    def __init__(self, circuit: Circuit, angles: Angles, words: Sequence[Word], rows: int) -> None:
        self.circuit, self.angles = circuit, angles
        members = defaultdict(list)
        for k, (letters, qubits) in enumerate(words):
            members[letters.replace("Y", "X"), qubits].append(k)
        self.order = np.array([k for own in members.values() for k in own], int)
        sizes = [(len(on), len(on) * len(own), len(own), 0) for (_, on), own in members.items()]
        text = "".join([words[k][0] for k in self.order]).encode()
        self.families = paths.Families(
            np.cumsum([(0, 0, 0, 0), *sizes], axis=0),
            np.array([qubit for _, qubits in members for qubit in qubits], np.int64),
            np.frombuffer(text, np.uint8).astype(np.int64) - ord("X"),
        )
        self.sums = rows * np.diff(self.families.starts[:, paths.WORDS])
        self.seconds, self.memory = np.zeros((2, len(members)))
        self.ranks = np.empty(0, np.int32)

    @property
    def slices(self) -> int:
        """The most slices that any one network is cut into."""
        return 1 << -int(self.ranks.min(initial=0))

    def _room(self) -> tuple[Tables, paths.Trace]:
        n = len(self.circuit.last)
        return empty_tables(2 * len(self.circuit.rates) + 5 * n + 6), paths.empty_trace(n)

    def _improve(self, family: int, ranks: Array, most_bytes: float) -> None:
        tables, trace = self._room()
        _, count = paths.factors_of(self.circuit, self.families, family, trace, tables.factors)
        order = ordering.improved(tables, count, ranks, int(self.sums[family]), most_bytes)
        self.seconds[family], self.memory[family], ranks[:] = order

    def plan(self, most_seconds: float) -> bool:
        """Order every network. False as soon as they are too large or too slow."""
        room, done, parts = self._room(), 0, [self.ranks]
        starts = self.families.starts[:, paths.FIRST_RANK]
        while done < len(self.sums):
            ranks = np.zeros(MAX_FACTORS + 2**14, np.int32)
            costs = np.empty((min(_FAMILIES_PER_CALL, len(self.sums) - done), 3))
            if (count := paths.plan(self.circuit, self.families, done, room, ranks, costs)) < 0:
                return False
            some, (seconds, memory, variables) = slice(done, done + count), costs[:count].T
            self.seconds[some], self.memory[some] = seconds * -(-self.sums[some] // LANES), memory
            ends = np.cumsum(variables, dtype=int)
            starts[done + 1 : done + count + 1] = starts[done] + ends
            slow = seconds > ordering.WORTH_IMPROVING
            for k in np.flatnonzero(slow).tolist():
                own = ranks[ends[k] - int(variables[k]) : ends[k]]
                self._improve(done + k, own, ordering.MOST_BYTES)
                if self.seconds[done : done + k + 1].sum() > most_seconds:
                    return False
            if (most_seconds := most_seconds - self.seconds[some].sum()) < 0:
                return False
            parts.append(ranks[: ends[-1]].copy())
            done += count
        self.ranks = np.concatenate(parts)
        return True

    def _run(self, rows: Array, cotangent: Array | None) -> Iterator[tuple[slice, Array]]:
        """For each task, its words, and their values or its share of the derivatives."""
        copies, starts = 1 + (cotangent is not None), self.families.starts
        most_bytes = ordering.room(self.memory.max(initial=0), copies)
        for family in np.flatnonzero(self.memory > most_bytes).tolist():
            own = self.ranks[slice(*starts[family : family + 2, paths.FIRST_RANK])]
            self._improve(family, own, most_bytes)
        largest = copies * self.memory.max(initial=0)
        require_memory(largest, "One slice of a light cone", "Free some memory.")
        angles, spare = self.angles.values(rows), list[Any]()

        def run(task: Any) -> tuple[slice, Array]:
            try:
                room = spare.pop()
            except IndexError:
                room = (*self._room(), aligned_empty((int(largest) // 8,), float))
            some = slice(starts[task[0], paths.WORDS], starts[task[1], paths.WORDS])
            slopes: Array
            if cotangent is None:
                words, slopes = np.zeros((len(rows), some.stop - some.start)), np.empty((0, 0))
            else:
                words, slopes = cotangent[:, self.order[some]].copy(), np.zeros(angles.shape)
            paths.contract(
                self.circuit, self.families, self.ranks, angles, task, room, words, slopes
            )
            spare.append(room)
            return some, words if cotangent is None else slopes

        return thread_map(run, ordering.tasks(self.seconds * copies))

    def values(self, rows: Array) -> Array:
        """The (rows, words) expectations."""
        found = np.zeros((len(rows), len(self.order)))
        for some, part in self._run(rows, None):
            found[:, self.order[some]] += part
        return found

    def gradient(self, rows: Array, cotangent: Array) -> Array:
        """The (rows, P) gradient of sum(cotangent * values)."""
        slopes = np.zeros((len(rows), len(self.angles.constants)))
        for _, part in self._run(rows, cotangent):
            slopes += part
        return self.angles.pull_back(slopes, rows.shape[1])
