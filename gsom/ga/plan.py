"""How a search breeds: the user's settings, with the defaults of the encoding and of the kind of problem."""

from dataclasses import dataclass
from typing import Self

from gsom.errors import SettingError, require_choice, require_count, require_number
from gsom.ga.draws import Sigma
from gsom.ga.encodings import Encoding
from gsom.ga.encodings.base import Operator, PairOperator
from gsom.ga.mutation import gene_rate, require_sigma
from gsom.ga.survival import OneToOne, Plus, Survival

_SIGMA = (1e-5, 0.3)
# A front's members compete only with their neighbours, so tiny steps gain little. With them, DTLZ1's many
# local fronts held half the runs.
_FRONT_POPULATION, _FRONT_SIGMA = 100, (0.02, 0.2)
# Measured on knapsacks whose values follow their weights: 98.7% of the optimum, and 96% with 256 and 2.
_CONSTRAINED_POPULATION, _CONSTRAINED_TOURNAMENT = 128, 4
# Measured on rotated valleys of 20 to 50 genes: with 4 chromosomes a gene, the differences soon span too few
# directions; 8 sufficed. The guide is about the best tenth.
_DIFFERENTIAL_POPULATION_A_GENE, _DIFFERENTIAL_POPULATIONS, _DIFFERENTIAL_TOURNAMENT = 12, (64, 2048), 10


@dataclass(frozen=True)
class Plan:
    """The checked settings of `evolve` that have these names. `population` is only a default."""

    selection: str | Operator
    crossover: str | PairOperator | None
    mutation: str | Operator | None
    survival: str
    tournament_size: int
    points: int
    crossover_rate: float
    mutation_rate: float
    mutation_scale: Sigma
    elites: int
    population: int

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        *,
        objectives: int,
        constrained: bool,
        selection: str | Operator,
        crossover: str | PairOperator | None,
        mutation: str | Operator | None,
        survival: str | None,
        tournament_size: int | None,
        points: int,
        crossover_rate: float | None,
        mutation_rate: float | None,
        mutation_scale: Sigma | None,
        elites: int | None,
    ) -> Self:
        require_count("objectives", objectives)
        population, contestants, survivors = encoding.population, encoding.tournament_size, encoding.survival
        if crossover is None:
            # Blending parents from far ends of a front gives children that lie behind it.
            blends_fronts = objectives > 1 and encoding.crossover == "blend"
            crossover = "simulated_binary" if blends_fronts else encoding.crossover
        if constrained:
            population = min(population, _CONSTRAINED_POPULATION)
            contestants, survivors = max(contestants, _CONSTRAINED_TOURNAMENT), "plus"
        if crossover == "differential":
            least, most = _DIFFERENTIAL_POPULATIONS
            population = min(max(_DIFFERENTIAL_POPULATION_A_GENE * encoding.length, least), most)
            contestants, survivors = _DIFFERENTIAL_TOURNAMENT, "one_to_one"
            if mutation is None and mutation_rate is None and mutation_scale is None:
                mutation_rate = 0
        if objectives > 1:
            population, contestants, survivors = _FRONT_POPULATION, 2, "plus"
        elif elites is not None:
            survivors = "generational"
        survival = _given(survival, survivors)
        return cls(
            selection,
            crossover,
            _given(mutation, encoding.mutation),
            survival,
            _given(tournament_size, contestants),
            points,
            _given(crossover_rate, encoding.crossover_rate),
            gene_rate("mutation_rate", mutation_rate, encoding.length),
            _given(mutation_scale, _SIGMA if objectives == 1 else _FRONT_SIGMA),
            _given(elites, int(survival == "generational")),
            population,
        )._checked(objectives)

    def survivors(self, encoding: Encoding) -> Survival:
        if self.survival == "generational":
            return Survival(self.elites)
        return Plus() if self.survival == "plus" else OneToOne(encoding)

    def _checked(self, objectives: int) -> Self:
        require_count("tournament_size", self.tournament_size)
        require_count("points", self.points)
        require_number("crossover_rate", self.crossover_rate, 0, 1)
        require_sigma("mutation_scale", self.mutation_scale)
        require_choice("survival", self.survival, ("generational", "plus", "one_to_one"))
        if objectives > 1 and self.survival != "plus":
            raise SettingError("with several objectives, survival must be 'plus'")
        if self.survival == "one_to_one" and self.crossover != "differential":
            raise SettingError(
                "survival='one_to_one' needs crossover='differential', where a child has one parent"
            )
        if self.elites and self.survival != "generational":
            raise SettingError(
                f"elites has no effect with survival={self.survival!r}, which keeps good parents"
            )
        return self


def _given[Setting](setting: Setting | None, default: Setting) -> Setting:
    return default if setting is None else setting
