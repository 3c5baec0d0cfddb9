"""How one column becomes features and comes back, and how much it counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from gsom.errors import InputError
from gsom.features import kinds
from gsom.features.cells import is_missing
from gsom.features.columns import CellError, Column, Fault, without_missing_words
from gsom.features.roles import HEAD_ROWS, Policy
from gsom.spooling import blocks_of

OTHER = "(other)"
_RARE_FLAG = 0.2  # a flag whose rarer answer has a smaller share than this counts for less
_NORMAL_QUARTILE_RANGE = 1.349


@dataclass(frozen=True, eq=False, kw_only=True)
class Code:
    """What a model knows of one column.

    Attributes:
        name: The column's name.
        kind: "number", "date", "time", "category" or "vector".
        levels: A category's levels. The last is "(other)" if rare ones were pooled.
        features: Where its features lie among all.
    """

    kind: ClassVar[str]
    name: str
    levels: tuple[str, ...] = ()
    start: int = 0

    @property
    def width(self) -> int:
        return 1

    @property
    def features(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def read(self, column: Column, decimal: str | None) -> Column:
        """The column, however it came, in the form that `write` takes."""
        raise NotImplementedError

    def write(self, values: np.ndarray, features: np.ndarray) -> None:
        """Fill `(rows, width)` zeros from some of the values that `read` gave."""
        features[:, 0] = values

    def decode(self, features: np.ndarray) -> Column:
        """The column that `(rows, width)` features stand for."""
        raise NotImplementedError

    def rescale(self, centre: np.ndarray, spread: np.ndarray, scaled: bool) -> None:
        """Overrule, in place, the `(width,)` scaling that was found for each feature alone."""

    def to_tree(self) -> dict[str, Any]:
        own = {part.name: getattr(self, part.name) for part in fields(self) if part.name != "start"}
        return {"kind": self.kind, **own}

    @property
    def is_rare_flag(self) -> bool:
        return self.kind in ("number", "category") and (getattr(self, "spread", None) or 0) > 1

    def require_sound(self) -> None:
        """Refuse what a damaged model file could hold."""
        texts = (self.name, *self.levels, getattr(self, "unit", ""))
        spread, centre = getattr(self, "spread", 1.0), getattr(self, "centre", 0.0)
        if not (
            all(isinstance(text, str) for text in texts)
            and (spread is None or 0 < spread < math.inf)
            and math.isfinite(centre)
            and getattr(self, "style", None) in (None, ".", ",", "dmy", "mdy")
            and self.width > 0
        ):
            raise InputError(f"its column {self.name!r} is not described as a {self.kind}")


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberCode(Code):
    """A number as it is. `spread` is set for one that is only ever 0 or 1, which is scaled as a flag."""

    kind = "number"
    unit: str = ""
    style: str | None = None
    spread: float | None = None

    @classmethod
    def learn(cls, column: Column, policy: Policy) -> Self:
        spread = None
        if _is_flag(column.values[:HEAD_ROWS]) and _is_flag(column.values):
            spread = _flag_spread(float(np.nanmean(column.values)), policy)
        return cls(name=column.name, unit=column.unit, style=column.style, spread=spread)

    def read(self, column: Column, decimal: str | None) -> Column:
        return kinds.as_numbers(column, decimal or self.style)

    def decode(self, features: np.ndarray) -> Column:
        return Column(self.name, "number", features[:, 0], unit=self.unit)

    def rescale(self, centre: np.ndarray, spread: np.ndarray, scaled: bool) -> None:
        if scaled and self.spread is not None:
            spread[:] = self.spread


@dataclass(frozen=True, eq=False, kw_only=True)
class DateCode(Code):
    """Days since 1970. A day is no unit of the user's choosing, so dates are always scaled."""

    kind = "date"
    style: str | None = None
    centre: float
    spread: float
    whole_days: bool

    @classmethod
    def learn(cls, column: Column, policy: Policy) -> Self:
        days = column.values[~np.isnan(column.values)]
        low, centre, high = np.quantile(days, [0.25, 0.5, 0.75]).tolist()
        # A placeholder such as 9999-12-31 must not set the scale.
        spread = min(float(days.std()), 2 * (high - low) / _NORMAL_QUARTILE_RANGE or math.inf) or 1.0
        whole = bool((days % 1 == 0).all())
        return cls(name=column.name, style=column.style, centre=centre, spread=spread, whole_days=whole)

    def read(self, column: Column, decimal: str | None) -> Column:
        return kinds.as_dates(column, self.style)

    def decode(self, features: np.ndarray) -> Column:
        return Column(self.name, "date", features[:, 0].round() if self.whole_days else features[:, 0])

    def rescale(self, centre: np.ndarray, spread: np.ndarray, scaled: bool) -> None:
        centre[:], spread[:] = self.centre, self.spread


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeCode(Code):
    """A time of day as a point on a circle, so that 23:59 lies beside 00:01."""

    kind = "time"
    spread: float

    @classmethod
    def learn(cls, column: Column, policy: Policy) -> Self:
        mean = np.nanmean(np.exp(1j * math.tau / 24 * column.values))
        return cls(name=column.name, spread=math.sqrt(max(1 - abs(mean) ** 2, 1e-10)))

    @property
    def width(self) -> int:
        return 2

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name} (cos)", f"{self.name} (sin)"]

    def read(self, column: Column, decimal: str | None) -> Column:
        return kinds.as_times(column)

    def write(self, values: np.ndarray, features: np.ndarray) -> None:
        features[:, 0], features[:, 1] = np.cos(math.tau / 24 * values), np.sin(math.tau / 24 * values)

    def decode(self, features: np.ndarray) -> Column:
        return Column(self.name, "time", np.arctan2(features[:, 1], features[:, 0]) * 24 / math.tau % 24)

    def rescale(self, centre: np.ndarray, spread: np.ndarray, scaled: bool) -> None:
        spread[:] = self.spread


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoryCode(Code):
    """A 0 or 1 for each level, or a single one for two levels. So a neuron's weights are shares of levels.

    A level that is not known is "(other)" if there is such a level, and else a missing value.
    """

    kind = "category"
    pooled: bool
    spread: float

    @classmethod
    def learn(cls, column: Column, policy: Policy) -> Self:
        counts = column.counts()
        kept = kinds.common_levels(counts)
        if len(kept) + 1 >= len(counts) or not len(kept):  # pooling one level would only hide its name
            kept = np.sort(np.argsort(-counts, kind="stable")[: kinds.MOST_LEVELS + 1])
        pooled = len(kept) < len(counts) or policy.open_ended
        shares = np.append(counts[kept], [counts.sum() - counts[kept].sum()] * pooled) / counts.sum()
        # The features' variances add up to the Gini impurity. Dividing by its root gives the column the
        # variance of one scaled number, unless that would put two levels more than 2 apart.
        spread = math.sqrt(max(1 - float(np.square(shares).sum()), 0.5))
        if len(shares) == 2 or shares.max() > 1 - _RARE_FLAG:
            spread = _flag_spread(float(shares.max()), policy) * (1 if len(shares) == 2 else math.sqrt(2))
        levels = (*column.levels[kept].tolist(), *[OTHER] * pooled)
        return cls(name=column.name, levels=levels, pooled=pooled, spread=spread)

    @property
    def width(self) -> int:
        return 1 if len(self.levels) == 2 else len(self.levels)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[-self.width :]]

    def read(self, column: Column, decimal: str | None) -> Column:
        if column.kind == "vector":
            raise CellError(self.name, Fault(0, "holds a list, where a category is needed"))
        column = column.as_text()
        named = self.levels[: len(self.levels) - self.pooled]
        places, unknown = _matches(column.levels.tolist(), named), len(named) if self.pooled else -1
        codes = [
            place if place is not None else -1 if is_missing(text) else unknown
            for text, place in zip(column.levels, places, strict=True)
        ]
        values = np.array([*codes, -1], np.int8)[column.values]
        return Column(self.name, "category", values, np.array(self.levels, object))

    def write(self, values: np.ndarray, features: np.ndarray) -> None:
        if self.width == 1:
            features[:, 0] = values
        else:
            features[np.arange(len(values)), values] = 1
        features[values < 0] = np.nan

    def shares(self, features: np.ndarray) -> np.ndarray:
        """`(rows, levels)` share of each level."""
        shares = np.hstack([1 - features, features]) if self.width < len(self.levels) else features
        shares = shares.clip(0, None)  # fine-tuning may overshoot a little
        return shares / np.maximum(shares.sum(1, keepdims=True), 1e-30)

    def decode(self, features: np.ndarray) -> Column:
        shares = self.shares(features)[:, : len(self.levels) - self.pooled]
        likeliest = np.where(np.isnan(features[:, 0]), -1, shares.argmax(1))
        return Column(self.name, "category", likeliest, np.array(self.levels, object))

    def rescale(self, centre: np.ndarray, spread: np.ndarray, scaled: bool) -> None:
        spread[:] = self.spread


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorCode(Code):
    """A list of numbers in each row, such as an embedding. All its values share one scale.

    `kept` has the shape of one row's list, and is False where no training row had a value.
    """

    kind = "vector"
    kept: np.ndarray = field(repr=False)

    @classmethod
    def learn(cls, column: Column, policy: Policy) -> Self:
        return cls(name=column.name, kept=cells_with_values(column.values))

    @property
    def width(self) -> int:
        return int(np.count_nonzero(self.kept))

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}{place}" for place in np.argwhere(self.kept).tolist()]

    def read(self, column: Column, decimal: str | None) -> Column:
        column = without_missing_words(column) if column.has_levels else column
        if column.values.shape[1:] == self.kept.shape:
            return column
        if (known := ~column.missing()).any():
            shape = " x ".join(map(str, self.kept.shape))
            raise CellError(self.name, Fault(int(known.argmax()), f"should hold {shape} numbers in each row"))
        return Column(self.name, "vector", np.full((len(column), *self.kept.shape), np.nan))

    def write(self, values: np.ndarray, features: np.ndarray) -> None:
        features[:] = values[:, self.kept]

    def decode(self, features: np.ndarray) -> Column:
        return Column(self.name, "vector", in_shape(features, self.kept))

    def rescale(self, centre: np.ndarray, spread: np.ndarray, scaled: bool) -> None:
        if scaled:
            varying = spread[spread != 1]  # a constant was given 1
            centre[:], spread[:] = 0, math.sqrt(np.square(varying).sum() / len(spread)) or 1

    def require_sound(self) -> None:
        if not (isinstance(self.kept, np.ndarray) and self.kept.dtype == bool and self.kept.ndim):
            raise InputError(f"its column {self.name!r} has no shape")
        super().require_sound()


CODES: dict[str, Any] = {
    code.kind: code for code in (NumberCode, DateCode, TimeCode, CategoryCode, VectorCode)
}


def code_from_tree(tree: dict[str, Any]) -> Code:
    code = CODES[tree["kind"]](**{name: value for name, value in tree.items() if name != "kind"})
    code.require_sound()
    if code.kind == "category" and not 1 < len(code.levels) <= kinds.MOST_LEVELS + 2:
        raise InputError(f"its column {code.name!r} has {len(code.levels)} levels")
    return replace(code, levels=tuple(code.levels))


def cells_with_values(rows: np.ndarray) -> np.ndarray:
    """For `(rows, ...)` numbers, a `(...)` mask of the cells that are not missing in every row."""
    seen = np.zeros(math.prod(rows.shape[1:]), bool)
    for block in blocks_of(rows.reshape(len(rows), -1)):
        seen |= ~np.isnan(block).all(0)
        if seen.all():
            break
    return seen.reshape(rows.shape[1:])


def in_shape(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`(rows, *kept.shape)` from the features of the cells kept. The others are NaN."""
    rows = np.full((len(features), *kept.shape), np.nan, np.result_type(features, np.float32))
    rows[:, kept] = features
    return rows


def _is_flag(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _flag_spread(share: float, policy: Policy) -> float:
    """Yes and no lie 2 apart, as in a scaled even split; far nearer if one is rare, or it would be a cluster.

    At 5% they lie 1/8 apart, which is within the noise of tight groups.
    """
    rarer = min(share, 1 - share)
    return 0.5 / min(rarer / _RARE_FLAG, 1) ** 2 if policy.segments and rarer > 0 else 0.5


def _matches(texts: list[str], levels: Sequence[str]) -> list[int | None]:
    """Each text's place among the levels, under any spelling: `yes` or 1 for `True`, `m` for `M`."""
    known = list(enumerate(levels))
    if all(map(kinds.answer, levels)):
        answers = {kinds.answer(level): place for place, level in known}
        return [answers.get(kinds.answer(text)) for text in texts]
    keys = kinds.level_keys([*levels, *texts])
    exact = {keys[place]: place for place, _ in known}
    folded = {keys[place].casefold(): place for place, _ in known}
    folded = folded if len(folded) == len(exact) else {}
    return [exact.get(key, folded.get(key.casefold())) for key in keys[len(levels) :]]
