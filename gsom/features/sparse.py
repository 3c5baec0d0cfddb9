"""Sparse rows, which are made dense a chunk at a time."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsom.errors import InputError

_ALWAYS_DENSE, _MOST_DENSE = 2**22, 2**26  # cells of a whole table, and of a part


class SparseRows:
    """Stands in for a `(rows, features)` tensor on the CPU. Chunks and samples of it are dense tensors."""

    ndim, is_cuda, device = 2, False, torch.device("cpu")

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape = matrix, torch.Size(matrix.shape)
        self.dtype = torch.float32 if matrix.dtype == np.float32 else torch.float64
        self.itemsize = self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> Any:
        """Those rows as a tensor or, if they are too many for that, as sparse rows again."""
        part = SparseRows(self.matrix[rows.numpy(force=True) if isinstance(rows, Tensor) else rows])
        return part.dense() if part.shape.numel() <= _MOST_DENSE else part

    def __getattr__(self, name: str) -> Any:
        """Whatever else a tensor does needs all its cells."""
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(name)
        return getattr(self.dense(), name)

    def dense(self) -> Tensor:
        return torch.from_numpy(self.matrix.toarray())

    def split(self, rows: int) -> Iterator[Tensor]:
        return (SparseRows(self.matrix[at : at + rows]).dense() for at in range(0, len(self), rows))

    def is_floating_point(self) -> bool:
        return True

    def new_empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def first_infinity(self) -> tuple[int, int] | None:
        """Its row and column."""
        for place in np.flatnonzero(np.isinf(self.matrix.data))[:1]:
            return int(np.searchsorted(self.matrix.indptr, place, "right")) - 1, int(
                self.matrix.indices[place]
            )
        return None

    def has_missing(self) -> bool:
        return bool(np.isnan(self.matrix.data).any())


def is_sparse(X: object) -> bool:
    if isinstance(X, Tensor):
        return X.layout != torch.strided
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def sparse_rows(X: Any) -> SparseRows | Tensor:
    """A SciPy or torch sparse matrix, whose absent cells are 0. A small one is simply made dense."""
    from scipy import sparse

    is_complex = X.is_complex() if isinstance(X, Tensor) else X.dtype.kind == "c"
    if X.ndim != 2 or is_complex or not X.shape[1]:
        raise InputError(f"sparse X must be real and (rows, features), not {tuple(X.shape)}")
    if isinstance(X, Tensor):
        cells = X.detach().to_sparse_coo().coalesce().cpu()
        if cells.dense_dim():
            return cells.to_dense()
        values = cells.values() if cells.itemsize > 2 else cells.values().float()
        X = sparse.coo_array((values.numpy(), tuple(cells.indices().numpy())), tuple(X.shape))
    matrix = sparse.csr_array(X)
    narrow = matrix.dtype == np.float32 or (
        matrix.dtype.kind in "biu" and abs(matrix.data).max(initial=0) < 2**24
    )
    rows = SparseRows(matrix.astype(np.float32 if narrow else np.float64, copy=False))
    return rows.dense() if rows.shape.numel() <= _ALWAYS_DENSE else rows
