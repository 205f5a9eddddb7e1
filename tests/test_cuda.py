"""Everything that runs on a GPU, against the same job on the CPU."""

import numpy as np
import pytest

import qgt_data
from qgt_core import (
    Correlators,
    Expectation,
    Gate,
    Param,
    PauliSum,
    Program,
    TooLargeError,
    execute,
    get_backend,
    gradients,
    graph_programs,
)
from support import qgt_json, random_graph

torch = pytest.importorskip("torch")
gtqc = pytest.importorskip("qgt_gtqc")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

ANGLES = [0.3, 0.7, 0.2, 0.5, 0.4]
GRAPH = random_graph(10, 0.7, weighted=True)


def jobs():
    for name in ("ising", "xy", "xxz"):
        yield graph_programs([GRAPH], ANGLES, name)[0], Correlators()
    gates = [Gate("ry", (q,), Param(q % 2)) for q in range(4)]
    gates += [Gate("swap", (0, 3), controls={1: 1}), Gate("rxx", (1, 2), Param(1))]
    yield Program(4, gates, [0.4, 1.1]), Expectation(PauliSum(4, [(0.7, "XZ", (0, 2))]))


@pytest.mark.parametrize(("precision", "bound"), [("double", 1e-9), ("single", 2e-4)])
def test_values_and_gradients(precision, bound):
    options = {"backend": get_backend("fast", device="cuda"), "precision": precision}
    for program, observable in jobs():
        (got,), (wanted,) = (
            execute([program], observable, **own) for own in (options, {"backend": "numpy"})
        )
        np.testing.assert_allclose(got.values, wanted.values, atol=bound)
        weights = [np.random.default_rng(0).normal(size=wanted.values.shape) / 30]
        got, wanted = (
            gradients([program], observable, weights, **own)
            for own in (options, {"backend": "numpy"})
        )
        np.testing.assert_allclose(got, wanted, atol=10 * bound)


def test_a_state_beyond_the_gpu_is_refused():
    programs = graph_programs([random_graph(40, 0.5)], ANGLES, "xy")
    with pytest.raises(TooLargeError, match="cuda"):
        execute(programs, Correlators(), backend=get_backend("fast", device="cuda"))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_does_not_reach_the_state(dtype):
    wanted = gtqc.quantum_correlations(GRAPH, torch.tensor(ANGLES), "xy", "numpy")
    with torch.autocast("cuda", dtype):
        got = gtqc.quantum_correlations(GRAPH, torch.tensor(ANGLES, device="cuda"), "xy")
    assert got.is_cuda
    torch.testing.assert_close(got.cpu(), wanted, atol=5e-5, rtol=0)


@pytest.mark.parametrize(
    "options", [{}, {"kind": "amplitudes"}, {"sparse": True}, {"hamiltonian": "xy"}], ids=str
)
def test_the_layer(options):
    from qgt_gtqc.pyg import QuantumConv

    layer, x = QuantumConv(3, 8, heads=2, seed=0, **options), torch.randn(GRAPH.n, 3)
    found = []
    for device in ("cpu", "cuda"):
        output = layer.to(device)(x.to(device), torch.tensor(GRAPH.edges.T, device=device))
        slopes = torch.autograd.grad(output.square().mean(), list(layer.parameters()))
        found.append([tensor.cpu() for tensor in (output, *slopes)])
    torch.testing.assert_close(*found, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--train-angles always",
        "--preset correlators --train-angles periodic",
        "--hamiltonian xy --max-nodes 10",
        "--preset paper",
        "--preset paths",
        "--shots 1000",
    ],
)
def test_a_model_trained_there_predicts_the_same_on_a_cpu(options, tmp_path):
    run = tmp_path / "run"
    qgt_json("gtqc", "train", "demo", "--epochs", 3, "--out", run, *options.split())
    graphs = [graph for graph in qgt_data.load("demo") if graph.n <= 12][:20]
    here, there = (gtqc.GraphModel.load(run, device=device) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(there.probabilities(graphs), here.probabilities(graphs), atol=1e-3)
    history = [epoch["train_loss"] for epoch in here.record["history"]]
    assert history[-1] < history[0]


def test_a_large_graph(tmp_path):
    rng, n = np.random.default_rng(0), 600
    labels, ends = np.arange(n) % 2, rng.integers(n, size=(6000, 2))
    edges = ends[(labels[ends[:, 0]] == labels[ends[:, 1]]) & (ends[:, 0] != ends[:, 1])]
    features = labels[:, None] + rng.normal(size=(n, 4))
    np.savez(tmp_path / "g.npz", node_features=features, node_labels=labels, edges=edges)
    job = ("gtqc", "train", tmp_path / "g.npz", "--node-target", "labels", "--device", "cuda")
    assert qgt_json(*job, "--out", tmp_path / "run")["test"]["error"] < 0.1
