import numpy as np
import pytest
import torch

from qgt_core import InputError, Probabilities, Program, execute, gradients, registry
from qgt_core.states import basis_bits
from qgt_mqt import Encoder, Settings, attention_program, circuit_attention, mixing_attention
from qgt_mqt.network.attention import rotation_matrices, value_expectations
from qgt_mqt.network.circuit import _value_gates

TOLERANCE = {"rtol": 0, "atol": 1e-10}


def random_inputs(tokens, width):
    rng = np.random.default_rng([tokens, width])
    return [rng.normal(size=shape) for shape in [(tokens, width), (6, width, 3), (4, width)]]


def spins(width):
    return 1.0 - 2.0 * basis_bits(np.arange(2**width), width)


def value_and_gradient(function, arrays, weights):
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    output = function(*tensors)
    slopes = torch.autograd.grad((output * torch.tensor(weights)).sum(), tensors)
    return output.detach().numpy(), torch.cat([slope.ravel() for slope in slopes]).numpy()


@pytest.mark.parametrize(
    ("backend", "tokens", "width", "reset"),
    [
        ("numpy", 1, 4, False),
        (None, 2, 2, False),
        ("numpy", 2, 2, False),
        ("numpy", 2, 2, True),
        ("pennylane", 2, 2, False),
        ("cirq", 2, 2, True),
    ],
)
def test_mixing_form_equals_the_program(backend, tokens, width, reset):
    if backend and backend not in registry.names("backend"):
        pytest.skip(f"needs the {backend} backend")
    arrays = random_inputs(tokens, width)
    expected = circuit_attention(*arrays, reset=reset, backend=backend)
    np.testing.assert_allclose(mixing_attention(*map(torch.tensor, arrays)), expected, **TOLERANCE)
    np.testing.assert_allclose(mixing_attention(*arrays), expected, **TOLERANCE)


@pytest.mark.parametrize("backend", ["numpy", "pennylane"])
def test_gradients_equal_those_of_the_program(backend):
    if backend not in registry.names("backend"):
        pytest.skip(f"needs the {backend} backend")
    arrays, weights = random_inputs(2, 2), np.array([[0, 0], [0.7, -1.3]])
    program, cotangent = attention_program(*arrays, query=1), spins(2) @ weights[1]
    (expected,) = gradients([program], Probabilities(range(2)), [cotangent], backend=backend)
    _, found = value_and_gradient(mixing_attention, arrays, weights)
    np.testing.assert_allclose(found, expected, **TOLERANCE)


@pytest.mark.parametrize(("tokens", "width"), [(2, 2), (1, 3), (3, 2)])
def test_mixing_form_equals_a_circuit_of_pennylanes_own_templates(tokens, width):
    qml = pytest.importorskip("pennylane")

    @qml.qnode(qml.device("default.qubit", wires=width + tokens * (2 * width + 1)))
    def last_query(angles, value, score):
        for j in range(tokens):
            first = width + j * (2 * width + 1)
            values, scores = range(first, first + width), range(first + width, first + 2 * width)
            qml.AngleEmbedding(angles[j], values, rotation="Y")
            qml.StronglyEntanglingLayers(value, values)
            qml.AngleEmbedding(angles[-1], scores, rotation="Y")
            qml.AngleEmbedding(score[0], scores, rotation="Z")
            qml.AngleEmbedding(score[1], scores, rotation="Y")
            qml.adjoint(qml.AngleEmbedding(angles[j], scores, rotation="Y"))
            qml.X(scores.stop)
            for k, wire in enumerate(scores):
                qml.RY(score[2, k], wire)
                qml.RY(score[3, k], wire + 1)
                qml.CNOT([wire, wire + 1])
            for k in range(width):
                qml.CSWAP([scores.stop, k, values[k]])
        return qml.probs(range(width))

    arrays, weights = random_inputs(tokens, width), np.linspace(-1, 2, width)
    expected = value_and_gradient(
        lambda *t: last_query(*t) @ torch.tensor(spins(width)), arrays, weights
    )
    found = value_and_gradient(lambda *t: mixing_attention(*t)[-1], arrays, weights)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, **TOLERANCE)


@pytest.mark.parametrize("tokens", [1, 600])
def test_value_state_at_full_width_for_few_and_many_tokens(tokens):
    angles, value, _ = random_inputs(tokens, 8)
    gates = _value_gates(range(8), np.arange(8), 8 + np.arange(value.size).reshape(value.shape))
    program = Program(8, gates, np.concatenate([angles[-1], value.ravel()]))
    expected = execute([program], Probabilities(range(8)), backend="numpy")[0].values @ spins(8)
    found = value_expectations(torch.tensor(angles), *rotation_matrices(torch.tensor(value)))
    np.testing.assert_allclose(found[-1], expected, **TOLERANCE)


@pytest.mark.parametrize("preset", ["default", "classical"])
def test_the_network_is_the_same_in_numpy_and_torch(preset):
    network = Encoder.fresh(Settings(preset=preset, width=3, layers=2)).network
    bohr = np.random.default_rng(0).normal(size=(2, 3, 3))
    tensors = {name: torch.tensor(array) for name, array in network.weights.items()}
    in_torch = type(network)(network.settings, tensors)(torch.tensor(bohr), (3, 1, 1))
    np.testing.assert_allclose(network(bohr, (3, 1, 1)), in_torch, **TOLERANCE)


def test_qubit_counts_and_wrong_shapes():
    angles, value, score = random_inputs(3, 8)
    assert attention_program(angles, value, score, query=0).n_qubits == 8 + 17 * 3
    assert attention_program(angles, value, score, query=0, reset=True).n_qubits == 25
    with pytest.raises(InputError, match="shapes"):
        attention_program(angles, value[1:], score, query=0)
    with pytest.raises(InputError, match="query"):
        attention_program(angles, value, score, query=3)
