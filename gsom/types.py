"""The types that public signatures use."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset


class Frame(Protocol):
    """A table with named columns, such as a DataFrame."""

    @property
    def columns(self) -> Any: ...


class Field(Protocol):
    """An array with named dimensions, such as xarray's."""

    @property
    def dims(self) -> Any: ...


class Sparse(Protocol):
    """One of SciPy's sparse arrays."""

    @property
    def nnz(self) -> Any: ...


# Results are tensors where the rows were a tensor, and NumPy arrays for all else.
Array = TypeVar("Array", np.ndarray, Tensor, default=np.ndarray)
# `Iterable` would say this more shortly, but a tensor is one too, and its results would then lose their type.
type Batches = Sequence[Any] | Iterator[Any] | DataLoader[Any] | IterableDataset[Any]
type Data[Kind: (np.ndarray, Tensor) = np.ndarray] = (
    Kind | Frame | Field | Sparse | Mapping[str, Any] | Batches | str | os.PathLike[str]
)
type Values = ArrayLike | Tensor
