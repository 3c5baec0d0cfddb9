"""The types that public signatures use."""

import os
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from typing_extensions import TypeVar

# Results are tensors where the rows were a tensor, and NumPy arrays for all else.
Array = TypeVar("Array", np.ndarray, Tensor, default=np.ndarray)
# Rows: an array, a tensor, a DataFrame, a list of rows, an iterable of batches, or the path of a file.
Data: TypeAlias = Array | Iterable[object] | str | os.PathLike[str]
Values: TypeAlias = ArrayLike | Tensor
