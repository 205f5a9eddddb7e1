import itertools

import numpy as np
import pytest

from qgt_core import Graph, InputError, execute, gradients
from qgt_core.walks import Occupations, placement_ranks, placements, walk_programs

EDGE = Graph.from_edges(3, [(0, 2)], [0.7])


@pytest.mark.parametrize(("n", "k"), [(1, 1), (5, 1), (6, 3), (4, 4), (70, 69)])
def test_placements_and_their_ranks(n, k):
    sets = placements(n, k)
    assert sets.tolist() == [*map(list, itertools.combinations(range(n), k))]
    assert placement_ranks(n, sets).tolist() == list(range(len(sets)))


def test_a_particle_swings_along_an_edge():
    programs, times = walk_programs(EDGE, [[0]], [0.2, 0.9]), np.array([0.2, 0.9])
    (result,) = execute(programs, Occupations(1), backend="numpy")
    moved = np.sin(1.4 * times) ** 2
    np.testing.assert_allclose(
        result.values, np.stack([1 - moved, 0 * moved, moved], 1), atol=1e-12
    )
    (slopes,) = gradients(programs, Occupations(1), [np.eye(3)[[2, 2]]], backend="numpy")
    np.testing.assert_allclose(slopes[:, 0], 1.4 * np.sin(2.8 * times), atol=1e-10)


def test_a_symmetric_start_stays_and_can_be_sampled():
    programs = walk_programs(EDGE, [[(0, 1), (2, 1)]], 0.6)
    (exact,) = execute(programs, Occupations(2), backend="numpy")
    np.testing.assert_allclose(exact.values, [0.5, 0, 0.5], atol=1e-12)
    (sampled,) = execute(programs, Occupations(2), backend="numpy", shots=2500, seed=0)
    np.testing.assert_allclose(sampled.values, exact.values, atol=0.05)
    np.testing.assert_allclose(sampled.errors, [0.01, 0, 0.01], atol=1e-4)


@pytest.mark.parametrize(
    ("starts", "message"),
    [
        ([0, 1], "shape"),
        ([[3]], r"0\.\.2"),
        ([[0.5]], r"0\.\.2"),
        ([[1, 1]], "two particles on one node"),
        ([[(0, 1), (1, 0)]], "twice"),
    ],
)
def test_bad_starts(starts, message):
    with pytest.raises(InputError, match=message):
        walk_programs(EDGE, starts, 1.0)
