"""The state-vector primitives as torch operations, for a GPU.

An index is cut into a high and a low half, so that sums weighted by Z become matrix products.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qgt_core import Array, CapabilityError, TooLargeError
from qgt_core.runs.resources import format_bytes
from qgt_fast.state_vector.register import ADD, APPLY, APPLY_TO_SECOND, OVERLAP, Gates, Register

_QUBITS_PER_PRODUCT = 5


def check_device(device: str) -> None:
    """Raise unless torch can reach this device."""
    if device != "torch" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise CapabilityError(
            f"device={device!r} is not there: torch {torch.__version__} sees "
            f'{torch.cuda.device_count()} GPU(s). Use device="cpu".'
        )


def require_device_memory(device: str, size: int, what: str, way_out: str) -> None:
    """Refuse a job that needs more than the GPU has free, counting what torch holds unused."""
    spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if size > (free := torch.cuda.mem_get_info(device)[0] + spare):
        raise TooLargeError(
            f"{what} needs {format_bytes(size)} on {device}, but {format_bytes(free)} is free. "
            f"{way_out}"
        )


@contextmanager
def full_precision(device: str) -> Iterator[None]:
    """Switch off the caller's autocast, and say so plainly if another process fills the GPU."""
    try:
        with torch.autocast("cpu" if device == "torch" else "cuda", enabled=False):
            yield
    except torch.cuda.OutOfMemoryError:
        raise TooLargeError(
            f"{device} ran out of memory for a state vector; another process may be using it. "
            'Use single precision, another GPU or device="cpu".'
        ) from None


def _exact_device(device: str) -> str:
    """Tables are kept by device, and a bare "cuda" means another one after ``set_device``."""
    if device == "cuda":
        return f"cuda:{torch.cuda.current_device()}"
    return "cpu" if device == "torch" else device


@lru_cache(maxsize=32)
def _halves(n: int, dtype: torch.dtype, device: str) -> tuple[Tensor, Tensor]:
    """For each value of the high half of an index, and of the low, z of its qubits and else 0."""
    qubits, cut = torch.arange(n, device=device), n // 2
    high = torch.arange(1 << n - cut, device=device)[:, None] << cut
    low = torch.arange(1 << cut, device=device)[:, None]
    return (
        ((1 - 2 * (high >> qubits & 1)) * (qubits >= cut)).to(dtype),
        ((1 - 2 * (low >> qubits & 1)) * (qubits < cut)).to(dtype),
    )


def _flipped(state: Tensor, qubit: int) -> Tensor:
    return state.view(-1, 2, 1 << qubit).flip(1).view(state.shape)


def _times(state: Tensor, real: Tensor, imaginary: Tensor) -> None:
    carried = state[:, 0] * imaginary
    state[:, 0].mul_(real).addcmul_(state[:, 1], imaginary, value=-1)
    state[:, 1].mul_(real).add_(carried)


def _numbers(tensor: Tensor) -> Array:
    return tensor.cpu().numpy().astype(float)


class TorchRegister(Register):
    """States are (items, real or imaginary, high half, low half) tensors."""

    def __init__(self, couplings: Array, xy: float, zz: float, dtype: Any, device: str) -> None:
        self.device = _exact_device(device)
        self.kind = torch.float64 if dtype == np.float64 else torch.float32
        self.high, self.low = _halves(couplings.shape[1], self.kind, self.device)
        super().__init__(couplings, xy, zz, dtype)
        if self.hops is not None:
            self.edges = np.argwhere(np.tril(self.hops.any(axis=0))).tolist()
            self.amplitudes = self._tensor(self.hops)

    def _tensor(self, numbers: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(numbers), dtype=self.kind, device=self.device)

    def quadratic(self, forms: Array) -> Tensor:
        singles = self._tensor(forms.diagonal(0, 1, 2))
        pairs = self._tensor(forms * (1 - np.eye(self.n)))
        high, low = (((z @ pairs / 2 + singles[:, None]) * z).sum(2) for z in (self.high, self.low))
        return (self.high @ pairs @ self.low.T).add_(high[:, :, None]).add_(low[:, None])

    def weigh(self, state: Tensor | None, factors: Array) -> Tensor:
        counts = (self.high < 0).sum(1)[:, None] + (self.low < 0).sum(1)
        table = self._tensor(np.stack([factors.real, factors.imag], axis=1))
        if state is None:
            return table.expand(self.items, -1, -1)[:, :, counts].contiguous()
        _times(state, table[:, 0, counts], table[:, 1, counts])
        return state

    def mix(self, state: Tensor, angles: Array) -> None:
        cos, sin = np.cos(angles), np.sin(angles)
        one = self._tensor(np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)[:, None])
        powers = [one]
        for k in range(2, _QUBITS_PER_PRODUCT + 1):
            outer = powers[-1][..., :, None, :, None] * one[..., None, :, None, :]
            powers.append(outer.reshape(-1, 1, 2**k, 2**k))
        turned = state
        for left in range(self.n, 0, -_QUBITS_PER_PRODUCT):
            # Each product moves the qubits that it has turned from the top to the bottom.
            matrix = powers[min(left, _QUBITS_PER_PRODUCT) - 1]
            turned = turned.reshape(self.items, 2, matrix.shape[2], -1).mT @ matrix
        state.copy_(turned.reshape(state.shape))

    def phase(self, state: Tensor, diagonal: Tensor, times: Array) -> None:
        angles = diagonal * self._tensor(-times[:, None, None])
        _times(state, angles.cos(), angles.sin_())

    def _signs(self, mask: int, other: int = 0) -> tuple[Tensor, Tensor]:
        """z of the qubits in a mask, negated for those in ``other``, for each half of an index."""
        bits = [q for q in range(self.n) if mask >> q & 1]
        turn = self._tensor(np.array([1 - 2 * (other >> q & 1) for q in bits]))
        return self.high[:, bits] * turn, self.low[:, bits] * turn

    def gates(self, listed: Gates, first: Tensor, second: Tensor) -> Array:
        sums = self._tensor(np.zeros((self.items, len(listed.masks))))
        numbers = self._tensor(np.stack([listed.numbers.real, listed.numbers.imag]))[
            ..., None, None
        ]
        for k, (flips, sign, controls, values, action) in enumerate(listed.masks.tolist()):
            high, low = ((z < 0).sum(1) % 2 == 1 for z in self._signs(sign))
            odd = high[:, None] ^ low
            high, low = ((z >= 0).all(1) for z in self._signs(controls, values))
            active = high[:, None] & low
            source = second if action == APPLY_TO_SECOND else first
            acted, moved = source.clone(), source if flips else source.clone()
            for qubit in (q for q in range(self.n) if flips >> q & 1):
                moved = _flipped(moved, qubit)
            for part, own in ((acted, numbers[:, :, k, :2]), (moved, numbers[:, :, k, 2:])):
                _times(part, *(torch.where(odd, n[:, 1], n[:, 0]) for n in own))
            acted.add_(moved).mul_(active)
            if action in (APPLY, APPLY_TO_SECOND):
                source.mul_(~active).add_(acted)
            elif action == ADD:
                second.add_(acted)
            elif action == OVERLAP:
                sums[:, k] = acted.mul_(second).sum((1, 2, 3))
        return _numbers(sums)

    def hop(self, plane: Tensor, other: Tensor, result: Tensor, numbers: Array) -> None:
        a, b, c, d, e = self._tensor(numbers.T)[..., None, None]
        acted = (self.energies - b) * plane
        for i, j in self.edges:
            shape = (self.items, -1, 2, 1 << i - j - 1, 2, 1 << j)
            source, target = plane.view(shape), acted.view(shape)
            weight = self.amplitudes[:, i, j, None, None, None]
            target[:, :, 0, :, 1].addcmul_(source[:, :, 1, :, 0], weight)
            target[:, :, 1, :, 0].addcmul_(source[:, :, 0, :, 1], weight)
        other.mul_(c).addcmul_(acted, a)
        result[:, 0].addcmul_(other, d)
        result[:, 1].addcmul_(other, e)

    def moments(self, state: Tensor) -> Array:
        rows, columns = [], []
        for qubit in range(self.n):
            density = _flipped(state, qubit).mul_(state)
            rows.append(density.sum((1, 3)))
            columns.append(density.sum((1, 2)))
        by_row, by_column = torch.stack(rows, 1), torch.stack(columns, 1)
        mixed = by_row @ self.high + by_column @ self.low
        mixed.diagonal(0, 1, 2).copy_(by_row.sum(2))
        density = state.square().sum(1)
        high, low = density.sum(2)[..., None] * self.high, density.sum(1)[..., None] * self.low
        across = self.high.T @ density @ self.low
        same = high.mT @ self.high + low.mT @ self.low + across + across.mT
        same.diagonal(0, 1, 2).copy_(high.sum(1) + low.sum(1))
        return _numbers(torch.stack([mixed, same], 1))

    def add_action(self, adjoint: Tensor, state: Tensor, fields: Array, diagonal: Any) -> None:
        high, low = (z @ self._tensor(fields) for z in (self.high, self.low))
        for qubit in range(self.n):
            field = high[:, None, :, None, qubit] + low[:, None, None, :, qubit]
            adjoint.addcmul_(field, _flipped(state, qubit))
        adjoint.addcmul_(diagonal[:, None], state)

    def mixer_overlap(self, adjoint: Tensor, state: Tensor) -> Array:
        acted = torch.zeros_like(state)
        for qubit in range(self.n):
            source, target = (tensor.view(-1, 2, 1 << qubit) for tensor in (state, acted))
            target[:, 0].sub_(source[:, 1])
            target[:, 1].add_(source[:, 0])
        return _numbers(acted.mul_(adjoint).sum((1, 2, 3)))

    def overlap(self, adjoint: Tensor, state: Tensor, diagonal: Tensor | None = None) -> Array:
        terms = (adjoint[:, 0] * state[:, 1]).addcmul_(adjoint[:, 1], state[:, 0], value=-1)
        return _numbers((terms if diagonal is None else terms.mul_(diagonal)).sum((1, 2)))

    def plane(self, state: Tensor, part: int) -> Tensor:
        return state[:, part].clone(memory_format=torch.contiguous_format)

    def to_numpy(self, state: Tensor) -> Array:
        return torch.complex(state[:, 0], state[:, 1]).flatten(1).cpu().numpy()

    def from_numpy(self, amplitudes: Array) -> Tensor:
        planes = self._tensor(np.stack([amplitudes.real, amplitudes.imag], axis=1))
        return planes.view(self.items, 2, len(self.high), len(self.low))
