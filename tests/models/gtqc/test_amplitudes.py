import numpy as np
import pytest
import torch
from scipy.linalg import expm

from qgt_gtqc import QuantumWalk, quantum_amplitudes

SIZES = [4, 3]
# A ring, whose eigenvalues coincide, with one edge listed twice; and a path.
EDGES = torch.tensor([[0, 0, 1], [0, 1, 0], [0, 1, 2], [0, 2, 3], [0, 3, 0], [1, 0, 1], [1, 2, 1]])
NODE_KINDS = torch.tensor([[0, 1, 0, 1], [1, 1, 0, 0]])
EDGE_KINDS = torch.tensor([0, 0, 1, 0, 1, 1, 0])


class Walks(QuantumWalk):
    def forward(self):
        return super().forward(self.matrices(SIZES, EDGES, None, NODE_KINDS, EDGE_KINDS), SIZES)


@pytest.mark.parametrize("backend", [None, "numpy"])
def test_amplitudes_are_the_matrix_exponential(backend):
    walk = Walks(2, 2, 2, backend=backend, time_unit=0.5).double()
    with torch.no_grad():
        walk.fields[:] = torch.tensor([0.25, -0.5])
        walk.couplings[:] = torch.tensor([2.0, 3.0])
    path = np.array([[-0.5, 1.5, 0], [1.5, -0.5, 1], [0, 1, 0.25]])
    wanted = np.stack([expm(-1j * t * path) for t in (0.5, 1.0)], axis=-1)
    found = walk()[1].detach().numpy()
    np.testing.assert_allclose(found[:3, :3], np.dstack([wanted.real, wanted.imag]), atol=1e-8)
    assert not found[3].any() and not found[:, 3].any()


def test_gradients_match_finite_differences_where_eigenvalues_coincide():
    walk = Walks(2, 2, 2).double()
    names, values = zip(*walk.named_parameters(), strict=True)

    def amplitudes(*given):
        return torch.func.functional_call(walk, dict(zip(names, given, strict=True)))

    assert torch.autograd.gradcheck(amplitudes, values, fast_mode=True)


def test_shots_add_seeded_noise_of_the_right_size():
    ring, times = QuantumWalk().matrices(SIZES, EDGES)[:1].detach(), torch.tensor([0.5, 1.0])
    first, again = (quantum_amplitudes(ring, times, shots=400, seed=1) for _ in range(2))
    assert torch.equal(first, again)
    assert 0.025 < (first - quantum_amplitudes(ring, times)).std() < 0.07
