"""The settings of the genetic step. The published method and the default are two values of one class."""

from dataclasses import dataclass
from typing import Any

from gsom.errors import SettingError, require_choice, require_count, require_flag, require_number

OPERATORS = ("crossover", "bit_swap", "bit_flip")
PUBLISHED_APPROACHES = ("any_mate", "same_ring_mate", "fittest_mate")
APPROACHES = (*PUBLISHED_APPROACHES, "row_mate")
STRATEGIES = ("roulette", "in_turn", "random")
FITNESSES = ("error_removed", "nearness")

# G3: a success multiplies an approach's slot on the roulette wheel by this, and a failure divides it.
ROULETTE_FACTOR = 1.1
ROULETTE_LIMITS = (0.1, 10.0)
_LEFT_TO_US: Any = None  # always a tuple once the settings are made


@dataclass(frozen=True)
class Genetics:
    """How dead neurons breed. Pass one as the `genetic` setting of a map.

    The symbols in brackets are those of Mahdi, Shyshatskyi et al. (2022), whose method is `published()`.

    Args:
        operators: Any of "crossover" (O1), "bit_swap" (O2) and "bit_flip" (O3). None is all three if one of
            the published approaches is in use, and otherwise none.
        approaches: Who the mate is: "any_mate" (A1), "same_ring_mate" (A2), "fittest_mate" (A3), or
            "row_mate", a row nearby. None is "row_mate" alone, unless another setting needs the others.
        strategy: How an approach is picked: "roulette" (G3), "in_turn" or "random" (G2), or the name of
            the one approach to use always (G1).
        fitness: "error_removed" scores a child by the error that it removes, less a penalty for the adjacency
            that it breaks. "nearness" is the published 1 / distance; it needs `algorithm="online"`.
        brood: Children for each neuron under "error_removed".
        mutated_share: Under "nearness", the least fit share of the pool, which A3 mutates and does not cross.
        after_each_row: Whether "nearness" breeds after every row as well as after every epoch.

    Examples:
        >>> Genetics().approaches, Genetics().operators
        (('row_mate',), ())
        >>> Genetics(approaches=("fittest_mate", "row_mate")).operators
        ('crossover', 'bit_swap', 'bit_flip')
    """

    operators: tuple[str, ...] = _LEFT_TO_US
    approaches: tuple[str, ...] = _LEFT_TO_US
    strategy: str = "roulette"
    fitness: str = "error_removed"
    brood: int = 16
    mutated_share: float = 0.3
    after_each_row: bool = True

    def __post_init__(self) -> None:
        require_choice("fitness", self.fitness, FITNESSES)
        known = PUBLISHED_APPROACHES if self.fitness == "nearness" else APPROACHES
        chooses = self.fitness == "nearness" or self.strategy not in ("roulette", "row_mate")
        self._settle("approaches", known, known if chooses or self.operators else ("row_mate",))
        needed = self.approaches != ("row_mate",)
        self._settle("operators", OPERATORS, OPERATORS if needed else ())
        if not self.approaches or (needed and not self.operators):
            raise SettingError("approaches must not be empty, and all but 'row_mate' need operators")
        require_choice("strategy", self.strategy, (*STRATEGIES, *self.approaches))
        require_count("brood", self.brood, 1, 1024)
        require_number("mutated_share", self.mutated_share, 0, 1)
        require_flag("after_each_row", self.after_each_row)
        object.__setattr__(self, "after_each_row", bool(self.after_each_row))

    def _settle(self, field: str, known: tuple[str, ...], default: tuple[str, ...]) -> None:
        names = default if getattr(self, field) is None else getattr(self, field)
        if not isinstance(names, tuple | list):
            raise SettingError(f"{field} must be a tuple of names, not {names!r}")
        for name in names:
            require_choice(f"each of {field}", name, known)
        object.__setattr__(self, field, tuple(dict.fromkeys(names)))

    @classmethod
    def published(cls, strategy: str = "roulette", *, after_each_row: bool = True) -> Genetics:
        """The genetic step of Mahdi, Shyshatskyi et al. (2022).

        Args:
            strategy: How an approach is picked.
            after_each_row: Whether to breed after every row as well as after every epoch.

        Returns:
            The settings, for a map with `algorithm="online"`.
        """
        return cls(
            approaches=PUBLISHED_APPROACHES,
            strategy=strategy,
            fitness="nearness",
            after_each_row=after_each_row,
        )
