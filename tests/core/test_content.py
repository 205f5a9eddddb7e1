"""Fast paths and cache keys rest on what a program holds, not on its type or its code."""

import numpy as np
import pytest

from qgt_core import (
    Correlators,
    Evolve,
    Gate,
    Graph,
    GraphHamiltonian,
    InputError,
    LayeredProgram,
    Mixer,
    PauliSum,
    PauliTerm,
    Program,
    cache,
    checked_angles,
    correlations,
    execute,
    get_backend,
    gradients,
    ising,
    registry,
)
from qgt_core.cache import pinned_source, using_cache
from qgt_core.conformance.reference import expected, expected_gradient
from qgt_core.walks import walk_amplitudes
from support import random_graph

PATH = Graph.from_edges(3, [(0, 1), (1, 2)], node_labels=[1, 0, 2])
ANGLES = checked_angles([0.5, 0.7, 0.2])
LOCAL = [name for name in ("numpy", "fast", "cirq") if name in registry.names("backend")]
FIELD = 0.0


class WithField(GraphHamiltonian):
    def terms(self):
        yield from super().terms()
        yield PauliTerm(0.9, "X", (1,))


class HalfMixer(Mixer):
    def terms(self):
        return [PauliTerm(1.0, "X", (0,))]


class Flipped(LayeredProgram):
    needs = frozenset({"evolve", "gate"})

    @property
    def steps(self):
        return (*LayeredProgram(self.hamiltonian, self.parameters).steps, Gate("x", (0,)))


class Doubled(Correlators):
    def from_state(self, state):
        return 2 * super().from_state(state)


@pytest.fixture
def register():
    names = []
    yield lambda name, plugin: (names.append(name), registry.register("hamiltonian", name, plugin))
    for name in names:
        registry.unregister("hamiltonian", name)


def with_field(graph, field):
    return PauliSum(graph.n, [*ising(graph).terms(), (field, "X", (1,))])


@pytest.mark.parametrize("backend", LOCAL)
def test_a_subclass_keeps_its_content(backend):
    plain = ising(PATH).layered(ANGLES)
    cases = [
        (WithField(PATH, 0, 1).layered(ANGLES), with_field(PATH, 0.9).layered(ANGLES)),
        (Program(3, [Evolve(HalfMixer(3), 0.4)]), Program(3, [Gate("rx", (0,), 0.8)])),
        (Flipped(ising(PATH), ANGLES), Program(3, [*plain.steps, Gate("x", (0,))], ANGLES)),
    ]
    for program, spelt_out in cases:
        (result,) = execute([program], Correlators(), backend=backend)
        np.testing.assert_allclose(result.values, expected(spelt_out, Correlators()), atol=1e-5)
    (result,) = execute([plain], Doubled(), backend=backend)
    np.testing.assert_allclose(result.values, 2 * expected(plain, Correlators()), atol=1e-5)


@pytest.mark.parametrize("backend", LOCAL)
def test_a_subclass_keeps_its_gradient(backend):
    weights = np.random.default_rng(0).normal(size=(3, 3, 3, 3)) / 9
    program = WithField(PATH, 0, 1).layered(ANGLES)
    (got,) = gradients([program], Correlators(), [weights], backend=backend)
    wanted = expected_gradient(with_field(PATH, 0.9).layered(ANGLES), Correlators(), weights)
    np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_a_hamiltonian_that_reads_a_global_is_not_served_stale(register, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_STORING_SECONDS", 0)
    register("global", lambda graph, _: with_field(graph, FIELD))
    with using_cache(tmp_path) as store:
        for field in (0.3, 0.8, 0.3):
            monkeypatch.setitem(globals(), "FIELD", field)
            wanted = expected(with_field(PATH, field).layered(ANGLES), Correlators())
            got = correlations(PATH, ANGLES, "global", backend="numpy")
            np.testing.assert_allclose(got, wanted, atol=1e-10)
    assert len(store.entries()) == 2


class Unpromised(type(get_backend("numpy"))):
    pass


def test_only_its_own_package_can_promise_that_a_class_is_cacheable():
    assert pinned_source(type(get_backend("numpy"))) is not None
    assert pinned_source(Unpromised) is None


def test_a_hamiltonian_takes_options_and_never_mistakes_anisotropy_for_one(register):
    register("field", lambda graph, field=0.25: with_field(graph, field * graph.node_labels[2]))
    for name, field in (("field", 0.5), ("field:field=0.4", 0.8)):
        wanted = expected(with_field(PATH, field).layered(ANGLES), Correlators())
        np.testing.assert_allclose(correlations(PATH, ANGLES, name), wanted, atol=1e-10)
    with pytest.raises(InputError, match="Its options: field"):
        correlations(PATH, ANGLES, "field:strength=1")
    with pytest.raises(InputError, match="anisotropy"):
        correlations(PATH, ANGLES, "field", anisotropy=0.1)
    np.testing.assert_equal(
        correlations(PATH, ANGLES, "xxz:anisotropy=0.2"), correlations(PATH, ANGLES, "xxz", 0.2)
    )


def test_angles_and_weights_without_a_correct_digit_are_refused():
    with pytest.raises(InputError, match="angles must be finite"):
        correlations(PATH, [0.1, 1e308, 0.1])
    with pytest.raises(InputError, match="Rescale"):
        correlations(PATH.replace(weights=[1, 1e308]), ANGLES)
    with pytest.raises(InputError, match="finite"):
        Gate("rx", (0,), np.inf)


@pytest.mark.parametrize("backend", LOCAL)
def test_chosen_pairs_are_entries_of_all_pairs(backend):
    program = ising(random_graph(5, weighted=True)).layered(ANGLES)
    pairs, whole = np.array([(3, 0), (0, 3), (2, 2), (1, 4)]), expected(program, Correlators())
    (exact,) = execute([program], Correlators(pairs), backend=backend)
    np.testing.assert_allclose(exact.values, whole[tuple(pairs.T)], atol=1e-6)
    (sampled,) = execute([program], Correlators(pairs), backend=backend, shots=2001, seed=0)
    assert np.all(np.abs(sampled.values - exact.values) <= 5 * sampled.errors + 2e-3)
    with pytest.raises(InputError, match=r"0\.\.4"):
        execute([program], Correlators([(0, 5)]), backend=backend)


@pytest.mark.parametrize("backend", LOCAL)
def test_walk_amplitudes_are_the_matrix_exponential(backend):
    from scipy.linalg import expm

    matrix = random_graph(4, 0.7, weighted=True).adjacency() + np.diag([0.3, 0, -0.8, 0.1])
    (result,) = walk_amplitudes([matrix], [0.4, 1.1], backend=backend)
    wanted = [expm(-1j * time * matrix) for time in (0.4, 1.1)]
    np.testing.assert_allclose(result.values @ [1, 1j], wanted, atol=2e-5)
