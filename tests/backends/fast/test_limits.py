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
    QgtWarning,
    TooLargeError,
    choose_backend,
    correlations,
    execute,
    get_backend,
    gradients,
    graph_programs,
    measure_correlations,
)
from qgt_fast.native.buffers import recycled_empty
from qgt_fast.native.threads import spread
from qgt_fast.state_vector.devices import Device
from qgt_fast.state_vector.graph_states import GraphStates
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
        (
            path(40),
            {"shots": 10, "hamiltonian": "xy"},
            r"chain \(40 nodes.*needs.*TB.*without shots",
        ),
        (
            random_graph(50, 0.6),
            {},
            r"50-qubit.*\(50 nodes.*needs.*too dense.*depth 1.*tensor-network",
        ),
        (path(100_000), {}, r"chain \(100000 nodes.*needs.*GB.*smaller graph"),
    ],
)
def test_too_large_is_refused_by_the_check(graph, options, message):
    programs = graph_programs([graph], DEEP, options.get("hamiltonian", "ising"))
    with pytest.raises(TooLargeError, match=message):
        choose_backend("fast", programs, [Correlators()], options.get("shots"))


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
    graphs, device = [path(15)], Device("cpu", float)
    vectors = GraphStates(xy, 1, np.full((1, 2 * depth + 1), 0.01), device)
    cotangents = vectors.values(graphs)
    vectors.gradients(graphs, cotangents)
    for gradient, call in enumerate(
        (lambda: vectors.values(graphs), lambda: vectors.gradients(graphs, cotangents))
    ):
        assert peak_bytes(call) == pytest.approx(
            device.memory(15, vectors.planes(gradient=gradient)), rel=0.15
        )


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


def test_an_error_in_a_thread_is_raised():
    with pytest.raises(ZeroDivisionError):
        spread(lambda worker: 1 / (worker - 2), 3)
    assert spread(lambda worker: worker, 3) == [0, 1, 2]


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


def test_it_runs_where_numba_can_write_no_cache():
    script = """
import numba.core.caching as caching
caching.CacheImpl._locator_classes = []  # What numba is left with if no folder is writable.
import qgt_core
edge = qgt_core.Graph.from_edges(2, [(0, 1)])
print(qgt_core.correlations(edge, [0.785398163, 0.4, 0], backend="fast")[0, 1, 0, 2])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert float(done.stdout) == pytest.approx(np.sin(0.8))


def test_a_circuit_beyond_cones_and_state_names_the_way_on():
    steps = [Gate("x", (0,), controls={1: 1, 2: 0})]
    with pytest.raises(TooLargeError, match=r'50-qubit.*pip install ".\[tensor-network\]"'):
        execute([Program(50, steps)], Probabilities((0,)), backend="fast")


def test_slow_cones_are_refused_unless_given_the_time():
    programs = graph_programs([path(60)], np.ones(13))
    with pytest.raises(TooLargeError, match=r"max_hours.*tensor-network"):
        choose_backend("fast:max_hours=1e-7", programs, [Correlators()])
    choose_backend("fast", programs, [Correlators()])


def test_shots_are_emulated_aloud_where_a_state_would_fit(monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "1")
    with pytest.warns(QgtWarning, match="emulated.*sampling=state"):
        measure_correlations([path(21)], DEEP[:3], backend="fast", shots=10)
    small, large = measure_correlations([path(5), path(80)], DEEP, backend="fast", shots=10)
    assert (small.method, large.method) == ("sampled state vector", "light cones, emulated shots")


def test_a_gpu_is_asked_about_its_own_memory(monkeypatch):
    torch, asked = pytest.importorskip("torch"), []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda d: (asked.append(d) or 10**6, 10**9))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    backend = get_backend("fast", device="cuda:1")
    for job in (graph_programs([random_graph(18, 0.7)], DEEP), [Program(18, [Gate("h", (0,))])]):
        with pytest.raises(TooLargeError, match="on cuda:1, but 1 MB is free"):
            execute(job, Correlators(), backend=backend)
    assert set(asked) == {"cuda:1"}


@pytest.mark.parametrize("option", ["noise=2", "sampling=no", "tolerance=5", "max_hours=0"])
def test_a_bad_option(option):
    with pytest.raises(InputError, match=option.partition("=")[0]):
        get_backend(f"fast:{option}")
