"""The evolving layer of Mahdi, Shyshatskyi et al. (2022): each row moves every centre by its membership.

A far row starts a candidate, which learns like a cluster but gets no ID until it holds a few rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gsom.fuzzy import c_means
from gsom.fuzzy.membership import BINS, MembershipFunction, fittest, outlier_ratio
from gsom.fuzzy.micro_clusters import mass_of, separations, variances_of
from gsom.fuzzy.rounding import grain_of
from gsom.fuzzy.state import Settings
from gsom.fuzzy.stream import Clusters, Readings, settled
from gsom.fuzzy.structure import MIN_ROWS
from gsom.fuzzy.units import in_new_units, units_for
from gsom.kernels.stream import CENTRE, MASS, SCATTER, FuzzyLayer, FuzzyRule, learn_fuzzily, pool

_SEEDS = 16  # the first rows each start a candidate, since there is no width yet to call a row far by
_LONGEST_STRETCH = 4096  # rows between revisions
_FAR = 1.5  # times the ratio of an outlier
_APART = 2.0  # clusters nearer than this, in their summed deviations, merge
_LEAST_MASS = 0.2
_SEED_LIFE = 8


@dataclass(frozen=True)
class PublishedState:
    """Places and widths are in the layer's own units: the input's, divided by `units`."""

    moments: np.ndarray  # (clusters + candidates, 3, features)
    wins: np.ndarray  # (clusters + candidates,): the rows that were nearest to each
    ids: np.ndarray  # (clusters,), rising
    histogram: np.ndarray
    units: np.ndarray  # (features,)
    function: MembershipFunction
    known: int  # IDs below this are the user's centres
    next_id: int
    rows: int = 0
    due: int = 2 * _SEEDS
    limit: float = 10.0  # a row whose distance² / width is past this is an outlier
    drift: float = 0.0

    @classmethod
    def starting(cls, first_row: np.ndarray, known: np.ndarray, settings: Settings) -> PublishedState:
        """Each known centre counts as one row. With none, an empty cluster waits for the first row."""
        moments = np.zeros((max(len(known), 1), 3, len(first_row)))
        moments[: len(known), MASS], moments[: len(known), CENTRE] = 1, known
        if not len(known):
            moments[0, CENTRE] = np.nan_to_num(first_row)
        histogram, count = np.zeros(BINS), len(moments)
        function = fittest(histogram, settings.kind, settings.fuzzifier)
        units = np.ones(len(first_row))
        return cls(moments, np.zeros(count), np.arange(count), histogram, units, function, len(known), count)

    def to_tree(self) -> dict[str, Any]:
        return vars(self) | {"function": self.function._asdict()}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], features: int) -> PublishedState:
        """The compiled loop trusts the shapes, so each is checked here."""
        state = replace(cls(**tree), function=MembershipFunction.from_tree(tree["function"]))
        count = len(state.moments)
        shapes = (count, 3, features), (count,), (BINS,), (features,)
        numbers = zip((state.moments, state.wins, state.histogram, state.units), shapes, strict=True)
        if not (
            all(part.dtype == np.float64 and part.shape == shape for part, shape in numbers)
            and np.abs(state.moments).max() + state.wins.max() + state.histogram.max() < 1e250
            and min(state.moments[:, ::2].min(), state.wins.min(), state.histogram.min()) >= 0
            and 0 < state.units.min() <= state.units.max() < np.inf
            and (state.ids.dtype, state.ids.ndim) == (np.int64, 1)
            and 0 < len(state.ids) <= count
            and all(isinstance(n, int) for n in (state.known, state.next_id, state.rows, state.due))
            and (np.diff([-1, *state.ids, state.next_id, 2**62]) > 0).all()
            and 0 < state.rows < state.due < 2**62
            and 0 < state.limit < 1e9
            and 0 <= state.drift <= 1
        ):
            raise ValueError("the parts of its layer do not fit together")
        return state


def learn(
    state: PublishedState,
    rows: np.ndarray,
    settings: Settings,
    readings: list[Readings] | None = None,
    after_revision: Callable[[PublishedState], None] | None = None,
) -> PublishedState:
    """The state after float64 `rows`, none all missing."""
    fixed, fade = settings.n_clusters is not None, 0.5 ** (1 / (settings.half_life or np.inf))
    while len(rows):
        # The budget bounds the clusters; candidates have room beyond it.
        room = max(settings.budget + (0 if fixed else _SEEDS) - len(state.moments), 0)
        layer = FuzzyLayer(
            np.concatenate((state.moments, np.zeros((room, *state.moments.shape[1:])))),
            np.append(state.wins, np.zeros(room)),
            np.array([len(state.ids), len(state.moments)]),
            state.histogram.copy(),
            np.array([state.drift]),
        )
        seeding = fixed or state.rows < _SEEDS
        chunk = rows[: (_SEEDS if state.rows < _SEEDS else state.due) - state.rows] / state.units
        rule = FuzzyRule(
            state.function.fuzzifier,
            settings.possibilistic,
            fade,
            state.limit,
            0.0 if seeding else _FAR * state.limit,
            0.0 if fixed else MIN_ROWS,
            fixed and not state.known,
        )
        clusters, (ratios, drift), ripe = learn_fuzzily(chunk, layer, rule)
        if readings is not None:
            readings.append(Readings.of(state.ids[clusters], state.function, ratios, drift))
        used, rows = layer.counts[1], rows[len(clusters) :]
        state = replace(
            state,
            moments=layer.moments[:used],
            wins=layer.wins[:used],
            histogram=layer.histogram,
            rows=state.rows + len(clusters),
            drift=float(layer.drift[0]),
        )
        if ripe or state.rows == state.due:
            state = _with_new_clusters(state) if fixed else _restructured(state, settings)
        if state.rows == state.due:
            state = _revised(state, settings)
            if after_revision:
                after_revision(state)
    return state


def clusters_of(state: PublishedState) -> Clusters:
    moments = state.moments[: len(state.ids)]
    solution, variances = (
        settled(moments, moments[:, CENTRE], state.function.fuzzifier, 0)[1],
        variances_of(moments),
    )
    centres = moments[:, CENTRE] * state.units
    return Clusters(
        centres,
        centres,
        np.sqrt(variances) * state.units,
        variances.sum(1),
        mass_of(moments),
        state.wins[: len(moments)] / state.rows,
        solution.validity,
        c_means.collapsed(solution),
    )


def _with_new_clusters(state: PublishedState) -> PublishedState:
    """Every candidate becomes a cluster."""
    next_id = state.next_id + len(state.moments) - len(state.ids)
    return replace(state, ids=np.append(state.ids, np.arange(state.next_id, next_id)), next_id=next_id)


def _restructured(state: PublishedState, settings: Settings) -> PublishedState:
    """Merge what overlaps, give IDs to the candidates that hold enough rows, and keep to the budget."""
    moments, wins = state.moments.copy(), state.wins.copy()
    ids = np.append(state.ids, np.full(len(moments) - len(state.ids), -1))
    grain = grain_of(moments)
    while len(moments) > 1:
        mass, known = mass_of(moments), (ids >= 0) & (ids < state.known)
        apart = _apart(moments, grain)
        apart[np.tri(len(moments), dtype=bool) | (known & known[:, None])] = np.inf
        if apart.min() >= _APART:
            counted = (ids >= 0) | (mass >= MIN_ROWS)
            if counted.sum() <= settings.budget:
                break
            distances = np.square(moments[:, None, CENTRE] - moments[:, CENTRE]).sum(2)
            ward = distances / (1 / mass + 1 / mass[:, None])
            apart = np.where(counted & counted[:, None] & (apart < np.inf), ward, np.inf)
            if apart.min() == np.inf:
                break
        first, second = divmod(int(apart.argmin()), len(moments))
        moments[first] = pool(moments[[first, second]], np.zeros(2, np.int64), 1)[0]
        wins[first] += wins[second]
        moments, wins, ids = (np.delete(part, second, 0) for part in (moments, wins, ids))
    born = (ids < 0) & (mass_of(moments) >= MIN_ROWS)
    ids[born] = state.next_id + np.arange(born.sum())
    order = np.concatenate([group.nonzero()[0] for group in ((ids >= 0) & ~born, born, ids < 0)])
    ids, next_id = ids[order][: (ids >= 0).sum()], state.next_id + int(born.sum())
    return replace(state, moments=moments[order], wins=wins[order], ids=ids, next_id=next_id)


def _apart(moments: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """`separations`, where a light cluster borrows the usual spread, since its own says little."""
    mass = mass_of(moments)
    usual = moments[:, SCATTER].sum(0) / np.maximum(np.maximum(moments[:, MASS] - 1, 0).sum(0), 1e-300)
    steadied = moments.copy()
    variances = (moments[:, SCATTER] + 2 * usual) / (mass + 1)[:, None]
    steadied[:, SCATTER] = moments[:, MASS] * np.maximum(variances, grain)
    return np.minimum(separations(steadied, steadied), 1e300)


def _revised(state: PublishedState, settings: Settings) -> PublishedState:
    """Learn the membership function and the units, and let go of what has faded away."""
    moments, count = state.moments, len(state.ids)
    kept = (mass_of(moments) >= _LEAST_MASS) | (settings.n_clusters is not None)
    kept[count:] &= state.rows < _SEED_LIFE * _SEEDS  # later, a candidate has one stretch to gather its rows
    kept[:count] |= state.ids < state.known
    kept[0] |= not kept[:count].any()
    units = units_for(moments[kept], moments[kept], state.units, settings.scale)
    return replace(
        state,
        moments=in_new_units(moments[kept], units / state.units),
        wins=state.wins[kept],
        ids=state.ids[kept[:count]],
        histogram=state.histogram / 2,
        units=units,
        function=fittest(state.histogram, settings.kind, settings.fuzzifier),
        due=state.rows + int(min(state.rows // 2, _LONGEST_STRETCH, settings.half_life or np.inf)),
        limit=outlier_ratio(state.histogram),
    )
