"""The clusters of a map in the columns of any table: sizes, traits, names, rates, groups and transitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from gsom.errors import InputError, SettingError
from gsom.features.columns import Column, listed, place_of
from gsom.features.groups import groups_of
from gsom.maps.tasks import description_columns
from gsom.maps.tasks.description_columns import Levels, Members, Numbers, Trait

_TRAITS_IN_A_NAME = 2
_PROFILED = ("number", "date", "time", "category")
_MOST_CELLS = 2**24  # of groups x clusters, and of clusters x clusters


@dataclass(frozen=True)
class Findings:
    """The fields of `gsom.Description`, which says what each holds."""

    sizes: np.ndarray
    unassigned: int
    names: list[str]
    traits: list[list[str]]
    effects: dict[str, np.ndarray]
    stability: np.ndarray | None
    columns: dict[str, Numbers | Levels]
    rates: dict[str, np.ndarray]
    by: str | None
    groups: list[str]
    counts: np.ndarray | None
    transitions: np.ndarray

    @property
    def shares(self) -> np.ndarray | None:
        """`(groups, clusters)` share of each group's rows that lies in each cluster, or None."""
        return None if self.counts is None else self.counts / self.counts.sum(1, keepdims=True)


def describe(
    columns: Mapping[str, Column], cluster: np.ndarray, count: int, *, trained_on: Sequence[str],
    weight: np.ndarray | None = None, by: str | None = None, outcome: str | None = None,
    names: Mapping[int, str] | None = None,
) -> Findings:  # fmt: skip
    """Describe `count` clusters from each row's `cluster`, or -1. `names` are those that the user has set."""
    weight = np.ones(len(cluster)) if weight is None else weight
    if count**2 > _MOST_CELLS:
        raise SettingError(
            f"{count:,} clusters are too many to describe: the limit is {_MOST_CELLS**0.5:,.0f}"
        )
    if not (counted := (cluster >= 0) & (weight > 0)).any():
        raise InputError("no row of the table has a value to compare with the map")
    members = Members(cluster, weight, count).among(counted)
    asked = None if outcome is None else _named(columns, outcome)
    described = {name: column.take(counted) for name, column in columns.items() if column.kind in _PROFILED}
    profiles = {name: description_columns.profile(column, members) for name, column in described.items()}

    # A cluster is named by what the map saw. The other columns are what it may predict.
    seen = [name for name in described if name in trained_on and columns[name] is not asked]
    others = [column for name, column in described.items() if name not in trained_on]
    naming = seen or list(described)
    traits = description_columns.traits(
        [described[name] for name in naming], [profiles[name] for name in naming], count
    )
    words = [[_words(trait, columns, profiles, number) for trait in own] for number, own in enumerate(traits)]
    sizes = members.add_up()
    made = _short_names([[short for short, _ in own] for own in words], sizes)
    rates: dict[str, np.ndarray] = {}
    for column in others if asked is None else [asked.take(counted)]:
        rates |= _rates(column, members, asked is not None)

    group, groups, counts = None, list[str](), None
    if by is not None:
        group, groups = groups_of(_named(columns, by))
        if len(groups) * count > _MOST_CELLS:
            raise SettingError(f"{len(groups):,} groups x {count:,} clusters are past {_MOST_CELLS:,} cells")
        counts = members.cross(group[counted], len(groups))
        groups, counts = (
            [name for name, row in zip(groups, counts, strict=True) if row.any()],
            counts[counts.any(1)],
        )
    return Findings(
        sizes=sizes,
        unassigned=int((cluster < 0).sum()),
        names=[(names or {}).get(number, name) for number, name in enumerate(made)],
        traits=[[long for _, long in own] for own in words],
        effects=dict(_effects(trait, profiles) for rank in zip_longest(*traits) for trait in rank if trait),
        stability=None,
        columns=profiles,
        rates=rates,
        by=by,
        groups=groups,
        counts=counts,
        transitions=description_columns.transitions(np.where(counted, cluster, -1), count, group),
    )


def weights_in(columns: Mapping[str, Column], name: str) -> np.ndarray:
    if (column := _named(columns, name)).kind != "number":
        raise InputError(f"the weights in column {column.name!r} are not numbers")
    return column.values


def _named(columns: Mapping[str, Column], name: str) -> Column:
    if not isinstance(name, str) or (place := place_of(list(columns), name)) is None:
        raise SettingError(f"the table has no column {name!r}; it has {listed(list(columns))}")
    return list(columns.values())[place]


def _words(
    trait: Trait, columns: Mapping[str, Column], profiles: Mapping[str, Numbers | Levels], cluster: int
) -> tuple[str, str]:
    """A trait in short, and with its figure."""
    column, found = columns[trait.column], profiles[trait.column]
    if isinstance(found, Levels):
        assert trait.level is not None
        short, share = f"{column.name} = {found.levels[trait.level]}", found.share[cluster, trait.level]
        return short, f"{short} ({share:.0%}; others {share - trait.effect:.0%})"
    low, high = ("low", "high") if column.kind == "number" else ("early", "late")
    short = f"{high if trait.effect > 0 else low} {column.name}"
    return short, f"{short} (median {column.show(found.median[cluster])})"


def _effects(trait: Trait, profiles: Mapping[str, Numbers | Levels]) -> tuple[str, np.ndarray]:
    if isinstance(found := profiles[trait.column], Levels):
        assert trait.level is not None
        return f"{trait.column} = {found.levels[trait.level]}", found.effect[:, trait.level]
    return trait.column, found.effect


def as_outcome(column: Column) -> Column:
    """The column as levels, which 0 and 1 are too."""
    if not _is_outcome(column):
        raise SettingError(f"an outcome needs categories, or 0 and 1, but {column.name!r} holds other values")
    return column.as_text()


def _is_outcome(column: Column) -> bool:
    is_flag = column.kind == "number" and np.isin(column.values[~column.missing()], (0, 1)).all()
    return bool(column.has_levels or is_flag)


def _rates(column: Column, members: Members, asked: bool) -> dict[str, np.ndarray]:
    """A column of two values gives the rate of the later: yes, true or 1. If `asked`, it may have more."""
    found = description_columns.profile(as_outcome(column), members) if asked or _is_outcome(column) else None
    if not isinstance(found, Levels):
        return {}
    order = sorted(range(len(found.levels)), key=lambda level: found.levels[level].casefold())
    return {
        f"{column.name} = {found.levels[level]}": np.stack([found.share, found.low, found.high], 2)[:, level]
        for level in (order[1:] if len(order) == 2 else order if asked else ())
    }


def _short_names(traits: Sequence[Sequence[str]], sizes: np.ndarray) -> list[str]:
    """Each cluster's first traits, and more of them where two clusters would have one name."""
    plain = ["typical" if size else "empty" for size in sizes]
    names = [", ".join(own[:_TRAITS_IN_A_NAME]) or plain[number] for number, own in enumerate(traits)]
    for count in range(_TRAITS_IN_A_NAME + 1, max(map(len, traits)) + 1):
        names = [
            ", ".join(own[:count]) if own and names.count(name) > 1 else name
            for name, own in zip(names, traits, strict=True)
        ]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names)]
