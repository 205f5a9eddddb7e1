"""Sparse matrices whose products with dense ones are differentiable in both.

A row of ``A @ X`` is a weighted sum of rows of X, which is what torch's ``embedding_bag`` computes.
On a CPU it is several times faster than torch's sparse product, and so is a second such call on the
transposed pattern beside torch's own backward pass.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag

from qgt_core import Array

Device = torch.device | str


class _Rows(NamedTuple):
    """Compressed rows: row r holds the entries from starts[r] up to starts[r + 1]."""

    starts: Tensor
    columns: Tensor

    def times(self, weights: Tensor, values: Tensor) -> Tensor:
        options: dict[str, Any] = {"mode": "sum", "include_last_offset": True}
        return embedding_bag(
            self.columns, values.contiguous(), self.starts, per_sample_weights=weights, **options
        )


class Pattern:
    """Where a matrix has entries. The given (row, column) places must be distinct.

    Attributes:
        order: For each entry, counted row by row, its position among the given places.
        rows, columns: The place of each entry, counted the same way.
    """

    def __init__(
        self, rows: Array, columns: Array, shape: tuple[int, int], device: Device = "cpu"
    ) -> None:
        def tensor(array: Array) -> Tensor:
            return torch.as_tensor(array, dtype=torch.int64, device=device)

        matrix = csr_array((np.arange(len(rows)), (rows, columns)), shape)
        self.shape, self.order = shape, tensor(matrix.data)
        self.rows, self.columns = tensor(rows[matrix.data]), tensor(matrix.indices)
        self.by_row = _Rows(tensor(matrix.indptr), self.columns)
        matrix.data = np.arange(len(rows))
        turned = matrix.tocsc()
        self.by_column = _Rows(tensor(turned.indptr), tensor(turned.indices))
        self.column_order = tensor(turned.data)

    @classmethod
    def of_pairs(cls, n: int, pairs: Array, *, loops: bool, device: Device = "cpu") -> Self:
        """The places (i, j) of all pairs, then their (j, i), then with ``loops`` each (i, i)."""
        (i, j), own = pairs.T, np.arange(n if loops else 0)
        return cls(np.concatenate([i, j, own]), np.concatenate([j, i, own]), (n, n), device)

    def dot_products(self, left: Tensor, right: Tensor) -> Tensor:
        """left[row] . right[column] for each entry."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            zeros = left.new_zeros(len(self.rows))
            places = torch.sparse_csr_tensor(
                *self.by_row, zeros, self.shape, check_invariants=False
            )
        sampled = torch.sparse.sampled_addmm(
            places, left.contiguous(), right.contiguous().T, beta=0
        )
        return sampled.values()

    def row_sums(self, entries: Tensor) -> Tensor:
        """The sum of each row's entries, which may be vectors."""
        return entries.new_zeros(self.shape[0], *entries.shape[1:]).index_add(0, self.rows, entries)


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A pattern, and its entries row by row."""

    pattern: Pattern
    entries: Tensor

    @cached_property
    def by_column(self) -> Tensor:
        return self.entries.detach().index_select(0, self.pattern.column_order)

    def __matmul__(self, values: Tensor) -> Tensor:
        product: Tensor = _Product.apply(self.entries, values.to(self.entries.dtype), self)
        return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, entries: Tensor, values: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(values if ctx.needs_input_grad[0] else None)
        return matrix.pattern.by_row.times(entries.detach(), values.detach())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        matrix, (values,) = ctx.matrix, ctx.saved_tensors
        by_entry = by_value = None
        if ctx.needs_input_grad[0]:
            by_entry = matrix.pattern.dot_products(cotangent, values)
        if ctx.needs_input_grad[1]:
            by_value = matrix.pattern.by_column.times(matrix.by_column, cotangent)
        return by_entry, by_value, None
