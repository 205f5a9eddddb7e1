import numpy as np
import pytest
import torch

from qgt_core import Graph, NeighbourSum, correlations, registry
from qgt_gtqc import (
    GTQCLayer,
    QuantumAggregator,
    QuantumAttention,
    QuantumStates,
    quantum_correlations,
)
from support import golden, golden_graph, random_graph

EXACT = [name for name in ("numpy", "fast") if name in registry.names("backend")]


@pytest.mark.parametrize("backend", EXACT)
@pytest.mark.parametrize("case", golden("correlators")["cases"])
def test_golden_values_and_gradients(case, backend):
    angles = torch.tensor(case["angles"], dtype=torch.float64, requires_grad=True)
    values = quantum_correlations(golden_graph(case), angles, case["hamiltonian"], backend)
    values.sum().backward()
    np.testing.assert_allclose(values.detach(), case["correlators"], atol=1e-10, rtol=0)
    np.testing.assert_allclose(angles.grad, case["gradient_of_sum"], atol=1e-5, rtol=0)


def test_dtype_follows_the_angles_and_lists_give_lists():
    angles = torch.tensor([0.3, 0.7, 0.2], requires_grad=True)
    first, second = quantum_correlations([random_graph(3), random_graph(5)], angles)
    assert (first.dtype, first.shape, second.shape) == (torch.float32, (3, 3, 3, 3), (5, 5, 3, 3))
    first.sum().backward()
    assert angles.grad.dtype == torch.float32


def test_padded_states_have_exact_gradients():
    graphs = [random_graph(n, seed=n, weighted=True) for n in (4, 1, 3)]
    states = QuantumStates(2, time_unit=0.5, seed=0).double()

    def padded(angles):
        return torch.func.functional_call(states, {"angles": angles}, (graphs,))

    assert torch.autograd.gradcheck(padded, states.angles, fast_mode=True)
    values = states(graphs).detach().numpy()
    angles = states.angles.detach().numpy()[1] * [1, 0.5, 1]
    np.testing.assert_allclose(values[2, :3, :3, 1], correlations(graphs[2], angles), atol=1e-12)
    assert not values[2, 3].any()


@pytest.mark.parametrize("softmax", [False, True])
def test_layer_follows_equations_8_to_11(softmax):
    torch.manual_seed(0)
    graphs = [random_graph(5, seed=1), random_graph(3, 1.0)]
    states, attention = QuantumStates(2, seed=0), QuantumAttention(2, softmax=softmax)
    layer, nodes = GTQCLayer(4, 6, heads=2), torch.randn(2, 5, 4)
    mask = torch.arange(5) < torch.tensor([[5], [3]])
    with torch.no_grad():
        found = layer(nodes, attention(states(graphs), mask))[1, :3].numpy()
        h, w = nodes[1, :3].numpy(), torch.cat([layer.mixed.weight, layer.own.weight], 1).numpy()
        for head in range(2):
            angles, gamma = states.angles[head].numpy(), attention.gamma[head].numpy()
            a = np.einsum("ijab,ab->ij", correlations(graphs[1], angles, backend="numpy"), gamma)
            if softmax:
                a = np.exp(a) / np.exp(a).sum(axis=1, keepdims=True)
            rows = slice(3 * head, 3 * head + 3)
            expected = np.hstack([a @ h, h]) @ w[rows].T + layer.own.bias[rows].numpy()
            np.testing.assert_allclose(found[:, rows], np.maximum(expected, 0), atol=1e-5)
            aggregator = QuantumAggregator(angles, gamma.ravel(), softmax)
            np.testing.assert_allclose(aggregator.matrix(graphs[1]), a, atol=1e-6)


def test_layer_mixes_nodes_by_the_matrix_it_is_given():
    matrix = torch.tensor(NeighbourSum().matrix(Graph.from_edges(3, [(0, 1)]))).float()
    layer = GTQCLayer(1, 1, activation=None)
    layer.load_state_dict(
        {
            "mixed.weight": torch.ones(1, 1),
            "own.weight": torch.zeros(1, 1),
            "own.bias": torch.zeros(1),
        }
    )
    mixed = layer(torch.tensor([[[1.0], [2.0], [4.0]]]), matrix[None, None])
    assert mixed.flatten().tolist() == [3, 3, 4]
