"""The geometry of a map. Training, the error figures, revival and every plot ask this one class."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import embedding

from gsom.errors import SettingError, require_choice, require_count, require_flag

TOPOLOGIES = ("rectangular", "hexagonal")
MAX_NEURONS = 2**22
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Grid:
    """`rows` x `cols` neurons, numbered `row * cols + col`.

    On a hexagonal grid odd rows lie half a step to the right, and all six neighbours are at distance 1.

    Args:
        rows: How many rows of neurons.
        cols: How many neurons in each row.
        topology: "rectangular", with 8 neighbours each, or "hexagonal", with 6.
        toroidal: Whether opposite edges are joined. A hexagonal torus needs an even number of rows.

    Examples:
        >>> Grid(3, 4).neighbours()[0].tolist()
        [-1, -1, -1, -1, 1, -1, 4, 5]
    """

    rows: int
    cols: int
    topology: str = "rectangular"
    toroidal: bool = False

    def __post_init__(self) -> None:
        require_count("the number of grid rows", self.rows)
        require_count("the number of grid columns", self.cols)
        require_choice("topology", self.topology, TOPOLOGIES)
        require_flag("toroidal", self.toroidal)
        object.__setattr__(self, "toroidal", bool(self.toroidal))
        if int(self.rows) * int(self.cols) > MAX_NEURONS:
            raise SettingError(
                f"a {self.rows} x {self.cols} map is past the limit of {MAX_NEURONS:,} neurons"
            )
        if self.hexagonal and self.toroidal and self.rows % 2:
            raise SettingError(f"a hexagonal torus needs an even number of rows, not {self.rows}")

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def size(self) -> int:
        return self.rows * self.cols

    @property
    def hexagonal(self) -> bool:
        return self.topology == "hexagonal"

    @property
    def squared_row_pitch(self) -> float:
        """Kept squared because 3/4 is exact, so equal distances compare equal."""
        return 0.75 if self.hexagonal else 1.0

    def coordinates(self, neurons: Tensor) -> tuple[Tensor, Tensor]:
        """Find where neurons lie.

        Args:
            neurons: Neuron numbers, of any shape.

        Returns:
            Each one's row, and its place along the row, in float64.
        """
        row = neurons // self.cols
        along = (neurons % self.cols).double()
        return row.double(), along + 0.5 * (row % 2) if self.hexagonal else along

    def positions(self, device: torch.device = CPU) -> Tensor:
        """Lay all neurons out in the plane.

        Args:
            device: Where to make the result.

        Returns:
            `(neurons, 2)` points (x, y).
        """
        row, along = self.coordinates(torch.arange(self.size, device=device))
        return torch.stack([along, row * math.sqrt(self.squared_row_pitch)], 1)

    def squared_distance_across(self, rows_apart: Tensor) -> Tensor:
        """The part of a squared grid distance that lies across the rows.

        Args:
            rows_apart: Differences of row, of any shape.

        Returns:
            Squared distances of that shape.
        """
        return self._shortest(rows_apart, self.rows).square() * self.squared_row_pitch

    def squared_distance_along(self, places_apart: Tensor) -> Tensor:
        """The part of a squared grid distance that lies along the rows.

        Args:
            places_apart: Differences of place along a row, of any shape.

        Returns:
            Squared distances of that shape.
        """
        return self._shortest(places_apart, self.cols).square()

    def squared_distance(self, first: Tensor, second: Tensor) -> Tensor:
        """Measure between neurons on the grid.

        Args:
            first: Neuron numbers.
            second: Neuron numbers that broadcast with `first`.

        Returns:
            Squared distances in float64.
        """
        (row, along), (other_row, other_along) = self.coordinates(first), self.coordinates(second)
        return self.squared_distance_across(row - other_row) + self.squared_distance_along(
            along - other_along
        )

    def neighbours(self, device: torch.device = CPU, reach: int = 1) -> Tensor:
        """List the neurons near each. The table is shared between callers: do not write to it.

        Args:
            device: Where to make the result.
            reach: How many steps away they may be.

        Returns:
            `(neurons, 8)` numbers for one step, `(neurons, 24)` for two. Unused slots hold -1.
        """
        return _neighbour_table(self, device, reach)

    def adjacent(self, first: Tensor, second: Tensor) -> Tensor:
        """Say whether neurons touch: 8 neighbours, or 6 if hexagonal. No neuron touches itself.

        Args:
            first: Neuron numbers.
            second: Neuron numbers that broadcast with `first`.

        Returns:
            Booleans.
        """
        around = embedding(first.clamp_min(0), self.neighbours(first.device))
        # Eight flags make one word, which is far quicker to test than `any` is.
        return (around == second.unsqueeze(-1)).contiguous().view(torch.int64)[..., 0] != 0

    def opposite(self, neuron: Tensor, pivot: Tensor) -> Tensor:
        """Reflect neurons through others.

        Args:
            neuron: Neuron numbers.
            pivot: Neuron numbers that broadcast with `neuron`.

        Returns:
            The neuron as far from `pivot` on its other side; `neuron` itself where that is off the grid.
        """
        row = 2 * (pivot // self.cols) - neuron // self.cols
        col = 2 * (pivot % self.cols) - neuron % self.cols
        if self.hexagonal:
            col = col + pivot // self.cols % 2 - row % 2
        wrapped = row % self.rows * self.cols + col % self.cols
        inside = (wrapped == row * self.cols + col) & (col >= 0) & (col < self.cols)
        return wrapped if self.toroidal else torch.where(inside, wrapped, neuron)

    def _shortest(self, apart: Tensor, period: int) -> Tensor:
        apart = apart.abs()
        return torch.minimum(apart, period - apart) if self.toroidal else apart


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # a fit may ask first, and a layer then uses the table under autograd
def _neighbour_table(grid: Grid, device: torch.device, reach: int) -> Tensor:
    side = 2 * reach + 1
    own = torch.arange(grid.size, device=device).unsqueeze(1)
    steps = torch.tensor([step for step in range(side**2) if step != side**2 // 2], device=device)
    row, col = own // grid.cols + steps // side - reach, own % grid.cols + steps % side - reach
    table = row % grid.rows * grid.cols + col % grid.cols
    touching = (table != own) & (grid.squared_distance(own, table) <= reach**2 * (1 if grid.hexagonal else 2))
    if not grid.toroidal:
        touching &= (row >= 0) & (row < grid.rows) & (col >= 0) & (col < grid.cols)
    elif min(grid.shape) < side:
        # On so narrow a torus several steps reach the same neuron.
        touching &= ~(table.unsqueeze(2) == table.unsqueeze(1)).tril(-1).any(2)
    return torch.where(touching, table, -1)
