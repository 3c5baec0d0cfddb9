"""A genetic search over any estimator's settings."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection._search import BaseSearchCV

from gsom import ga
from gsom.devices import Seed
from gsom.errors import SettingError

# A distribution with no end has infinite quantiles at 0 and 1.
_OUTERMOST_QUANTILE = 1e-4

_GENERATIONS = 8

Candidate = tuple[float, ...]
Score = str | Callable[..., float | Mapping[str, float]]


class Distribution(Protocol):
    def ppf(self, quantile: float, /) -> object: ...


class Splitter(Protocol):
    def split(self, *arguments: Any, **options: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


class GeneticSearchCV(BaseSearchCV):
    """Breeds settings for a map, a network or a pipeline, with the cross-validated score as fitness.

    It has the attributes and methods of scikit-learn's `RandomizedSearchCV`. A candidate that comes up again
    is not fitted again, and all are judged on the same folds.

    Args:
        estimator: The estimator whose settings are searched.
        param_distributions: For each setting a list of choices, best given in order, or a SciPy
            distribution such as `loguniform(0.01, 1)`.
        population: Candidates in a generation.
        generations: The most generations. None: 8, or no limit if `patience` is given.
        patience: Stop after this many generations with no better score.
        scoring: A score's name or function, or several. None: the estimator's `score`.
        n_jobs: Fits that run at once.
        refit: Whether to fit the best candidate on all rows. With several scores, the one to breed for.
        cv: The number of folds, a splitter, or pairs of training and test rows. None: 5 folds.
        verbose: How much scikit-learn prints.
        pre_dispatch: How many fits are handed to the workers ahead.
        error_score: The score of a fit that fails, or "raise".
        return_train_score: Whether `cv_results_` also has the scores on the training folds.
        random_state: The seed of the search. None takes a fresh one.

    Attributes:
        history_: `(generations,)`: the best score after each generation.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> search = GeneticSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 3]}, cv=2)
        >>> search.fit(*load_iris(return_X_y=True)).best_params_
        {'max_depth': 3}
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        param_distributions: Mapping[str, Sequence[object] | np.ndarray | Distribution],
        *,
        population: int = 12,
        generations: int | None = None,
        patience: int | None = None,
        scoring: Score | Sequence[str] | Mapping[str, Score] | None = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.param_distributions = param_distributions
        self.population = population
        self.generations = generations
        self.patience = patience
        self.random_state = random_state

    def _run_search(self, evaluate_candidates: Callable[..., dict[str, Any]]) -> None:
        space = _checked_space(self.param_distributions)
        splits = _SameSplits(self.cv) if hasattr(self.cv, "split") else None
        scores: dict[Candidate, float] = {}

        def evaluate(candidates: list[Candidate]) -> Sequence[float]:
            settings = [
                {
                    name: _setting(options, code)
                    for (name, options), code in zip(space.items(), codes, strict=True)
                }
                for codes in candidates
            ]
            try:
                return self._bred_for(evaluate_candidates(settings, cv=splits))[-len(candidates) :]
            except ValueError as error:
                # scikit-learn gives up on a batch with no good fit, but earlier generations had some.
                if not scores or "fits failed" not in str(error):
                    raise
                warnings.warn(str(error), FitFailedWarning, stacklevel=2)
                return [math.nan] * len(candidates)

        def fitness(quantiles: torch.Tensor) -> torch.Tensor:
            candidates = [tuple(map(_code, space.values(), row, strict=True)) for row in quantiles.tolist()]
            if new := [candidate for candidate in dict.fromkeys(candidates) if candidate not in scores]:
                scores.update(zip(new, evaluate(new), strict=True))
            return torch.tensor(
                [scores[candidate] for candidate in candidates], dtype=torch.float64, device="cpu"
            )

        result = ga.evolve(
            fitness,
            ga.Reals(len(space), _OUTERMOST_QUANTILE, 1 - _OUTERMOST_QUANTILE, dtype=torch.float64),
            population=self.population,
            generations=_GENERATIONS if self.generations is self.patience is None else self.generations,
            patience=self.patience,
            tournament_size=3,
            mutation_scale=(0.02, 0.3),
            random_state=self.random_state,
        )
        self.history_ = result.history["best"].numpy()

    def _bred_for(self, results: dict[str, Any]) -> Sequence[float]:
        for name in ("mean_test_score", f"mean_test_{self.refit}"):
            if name in results:
                return results[name]
        raise SettingError("with several scores, refit must name the one to breed for")


class _SameSplits:
    """A splitter that shuffles afresh would judge each generation on other folds."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._splits: list[Any] = []

    def split(self, *arguments: Any, **options: Any) -> list[Any]:
        self._splits = self._splits or list(self._splitter.split(*arguments, **options))
        return self._splits


def _checked_space(space: Any) -> dict[str, Any]:
    if not isinstance(space, Mapping) or not space:
        raise SettingError("param_distributions must be a dict with at least one setting")
    for name, options in space.items():
        listed = isinstance(options, list | tuple | range | np.ndarray) and len(options) > 0
        if not (listed or hasattr(options, "ppf")):
            raise SettingError(f"{name!r} needs a list of choices or a SciPy distribution, not {options!r}")
    return dict(space)


def _code(options: Any, quantile: float) -> float:
    """A number that stands for the setting at `quantile`: the place of a choice, or else the value."""
    return float(options.ppf(quantile)) if hasattr(options, "ppf") else int(quantile * len(options))


def _setting(options: Any, code: float) -> Any:
    if hasattr(options, "ppf"):
        return int(code) if hasattr(options, "pmf") else code
    return options[int(code)]
