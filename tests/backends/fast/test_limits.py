import gc
import os
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

from qgt_core import (
    CapabilityError,
    Correlators,
    Gate,
    Graph,
    InputError,
    Probabilities,
    Program,
    TooLargeError,
    choose_backend,
    correlations,
    execute,
    get_backend,
    gradients,
    graph_programs,
)
from qgt_fast.native.buffers import recycled_empty
from qgt_fast.native.threads import drain, spread
from qgt_fast.state_vector.vectors import Vectors
from support import random_graph

DEEP = [0.3, 0.7, 0.5, 0.4, 0.2]


def path(n):
    return Graph.from_edges(n, [(q, q + 1) for q in range(n - 1)], name="chain")


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (path(40), {"hamiltonian": "xy"}, r"40-qubit.*chain \(40 nodes.*needs.*TB.*Ising"),
        (path(40), {"shots": 10}, r"chain \(40 nodes.*needs.*TB.*without shots"),
        (random_graph(50, 0.6), {}, r"50-qubit.*\(50 nodes.*needs.*too dense.*depth 1"),
        (path(100_000), {}, r"chain \(100000 nodes.*needs.*GB.*smaller graph"),
    ],
)
def test_too_large_is_refused_by_the_check(graph, options, message):
    programs = graph_programs([graph], DEEP, options.get("hamiltonian", "ising"))
    with pytest.raises(TooLargeError, match=message):
        choose_backend("fast", programs, [Correlators()], options.get("shots"))


def test_a_cone_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "0.002")
    with pytest.raises(TooLargeError, match=r"light cone of graph chain.*needs.*MB.*fewer layers"):
        correlations(path(40), np.ones(13), backend="fast")


def test_precision_and_gradients_count_towards_memory(monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "0.005")
    programs = graph_programs([random_graph(18, 0.7)], DEEP)
    (result,) = execute(programs, Correlators(), backend="fast", precision="single")
    with pytest.raises(TooLargeError, match=r"needs 6\.29 MB.*single precision"):
        execute(programs, Correlators(), backend="fast")
    with pytest.raises(TooLargeError, match=r"needs 6\.29 MB"):
        gradients(programs, Correlators(), [result.values], backend="fast", precision="single")


@pytest.mark.parametrize(("xy", "depth"), [(0, 2), (0, 9), (1, 2), (1, 4)])
def test_memory_is_as_estimated_at_any_depth(xy, depth):
    graphs, vectors = [path(15)], Vectors(xy, 1, np.full((1, 2 * depth + 1), 0.01), float, "cpu")
    cotangents = vectors.values(graphs)
    vectors.gradients(graphs, cotangents)
    for gradient, call in enumerate(
        (lambda: vectors.values(graphs), lambda: vectors.gradients(graphs, cotangents))
    ):
        assert peak_bytes(call) == pytest.approx(vectors.memory(15, gradient=gradient), rel=0.15)


def test_a_buffer_is_reused_only_when_its_last_view_is_gone():
    shape = (3, 2**16)
    view = recycled_empty(shape, float)[0]
    address, other = view.ctypes.data, recycled_empty(shape, float)
    assert not np.shares_memory(view, other)
    del view
    assert recycled_empty(shape, float).ctypes.data == address


def test_an_endless_evolution_is_refused():
    with pytest.raises(TooLargeError, match=r"chain.*time x norm.*shorter time"):
        correlations(path(3), [0.3, 1e9, 0.1], "xy", backend="fast")


def test_gates_are_declined_and_left_to_numpy():
    job = [Program(1, [Gate("x", (0,))])], Probabilities((0,))
    with pytest.raises(CapabilityError, match="Use numpy"):
        execute(*job, backend="fast")
    pytest.importorskip("qgt_numpy")
    assert execute(*job)[0].backend == "numpy"


def test_a_bad_or_missing_device():
    with pytest.raises(InputError, match='"cuda"'):
        get_backend("fast", device="gpu")
    with pytest.raises(CapabilityError, match=r"cuda:99.*torch"):
        get_backend("fast", device="cuda:99")


def test_a_plan_does_not_keep_its_graph_alive():
    graph = path(31)
    correlations(graph, DEEP, backend="fast")
    reference = weakref.ref(graph)
    del graph
    gc.collect()
    assert reference() is None


def test_an_error_in_a_thread_is_raised_and_stops_the_rest():
    with pytest.raises(ZeroDivisionError):
        spread(lambda worker: 1 / (worker - 2), 3)
    assert spread(lambda worker: worker, 3) == [0, 1, 2]
    done = []
    with pytest.raises(ZeroDivisionError):
        drain(lambda task: done.append(1 / task), range(10**6), 2)
    assert len(done) < 10**6 - 1


def test_a_second_process_compiles_nothing_and_loads_no_torch():
    script = f"""
import sys, qgt_core
graphs = [qgt_core.Graph.from_edges(n, [(q, q + 1) for q in range(n - 1)]) for n in (4, 30)]
for angles in ({DEEP}, [1, 2, 3]):
    qgt_core.correlations(graphs, angles, backend="fast")
assert "torch" not in sys.modules
"""
    for n in (4, 30):
        for angles in (DEEP, DEEP[:3]):
            correlations(path(n), angles, backend="fast")
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert "data loaded" in done.stdout
    assert "data saved" not in done.stdout
