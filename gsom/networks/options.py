"""The settings of `gsom.ga.evolve` that a genetic start passes on, as type checkers see them."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from torch import Tensor

from gsom.callbacks import Listener
from gsom.devices import DeviceLike
from gsom.ga import Result
from gsom.ga.draws import Sigma
from gsom.ga.encodings.base import Operator, PairOperator
from gsom.ga.scoring import Fitness
from gsom.types import Values

STOPPING_RULES = ("target", "patience", "max_evaluations", "max_seconds")


class SearchOptions(TypedDict, total=False):
    constraint: Fitness | None
    searches: int | tuple[int, ...] | None
    selection: str | Operator
    crossover: str | PairOperator | None
    mutation: str | Operator | None
    survival: str | None
    tournament_size: int | None
    points: int
    crossover_rate: float | None
    mutation_rate: float | None
    mutation_scale: Sigma | None
    elites: int | None
    islands: int
    migration_interval: int | None
    migrants: int | None
    target: float | None
    patience: int | None
    tolerance: float
    max_evaluations: int | None
    max_seconds: float | None
    check_every: int | None
    resume: Result | Mapping[str, Tensor] | None
    listeners: Iterable[Listener]
    device: DeviceLike | None


class StartOptions(SearchOptions, total=False):
    population: int
    generations: int | None
    initial: Values | None
    batch_size: int | None
