"""The settings of the genetic step. The published method and the default are two values of one class."""

from dataclasses import dataclass

from gsom.errors import SettingError, require_choice, require_count, require_number

OPERATORS = ("crossover", "bit_swap", "bit_flip")
PUBLISHED_APPROACHES = ("any_mate", "same_ring_mate", "fittest_mate")
APPROACHES = (*PUBLISHED_APPROACHES, "row_mate")
STRATEGIES = ("roulette", "in_turn", "random")
FITNESSES = ("error_removed", "nearness")

# G3: a success multiplies an approach's slot on the wheel by this, and a failure divides it.
ROULETTE_FACTOR = 1.1
ROULETTE_LIMITS = (0.1, 10.0)


@dataclass(frozen=True)
class Genetics:
    """How neurons breed.

    Attributes:
        operators: Any of "crossover" (O1), "bit_swap" (O2) and "bit_flip" (O3).
        approaches: Who the mate is: "any_mate" (A1), "same_ring_mate" (A2), "fittest_mate" (A3), or
            "row_mate", a badly fitted row nearby.
        strategy: How an approach is picked: "roulette" (G3), "in_turn" or "random" (G2), or the name of
            the one approach to use always (G1).
        fitness: "error_removed" scores a child by the error it removes, less the adjacency it breaks.
            "nearness" is the paper's 1 / distance with two child maps; it needs `algorithm="online"`.
        brood: Children for each neuron under "error_removed".
        mutated_share: The least fit share of the pool, which A3 mutates instead of crossing.
        after_each_row: Whether "nearness" breeds after every row as well as after every epoch.
    """

    operators: tuple[str, ...] = OPERATORS
    approaches: tuple[str, ...] = APPROACHES
    strategy: str = "roulette"
    fitness: str = "error_removed"
    brood: int = 16
    mutated_share: float = 0.3
    after_each_row: bool = True

    def __post_init__(self) -> None:
        require_choice("fitness", self.fitness, FITNESSES)
        approaches = PUBLISHED_APPROACHES if self.fitness == "nearness" else APPROACHES
        for field, known in (("operators", OPERATORS), ("approaches", approaches)):
            names = getattr(self, field)
            if not isinstance(names, tuple | list) or not names:
                raise SettingError(f"{field} must be a non-empty tuple of names, not {names!r}")
            for name in names:
                require_choice(f"each of {field}", name, known)
            object.__setattr__(self, field, tuple(dict.fromkeys(names)))
        require_choice("strategy", self.strategy, (*STRATEGIES, *self.approaches))
        require_count("brood", self.brood, 1, 1024)
        require_number("mutated_share", self.mutated_share, 0, 1)

    @classmethod
    def published(cls, strategy: str = "roulette", *, after_each_row: bool = True) -> "Genetics":
        """The genetic step of Mahdi, Shyshatskyi et al. (2022)."""
        return cls(
            approaches=PUBLISHED_APPROACHES,
            strategy=strategy,
            fitness="nearness",
            after_each_row=after_each_row,
        )
