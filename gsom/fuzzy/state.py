"""All that the evolving layer remembers. Its size depends on the budget and the features, not the rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gsom.fuzzy.history import History
from gsom.fuzzy.membership import BINS, MembershipFunction, fittest
from gsom.fuzzy.micro_clusters import mass_of, variances_of
from gsom.fuzzy.structure import MIN_ROWS
from gsom.fuzzy.units import in_new_units, units_for
from gsom.kernels.stream import CENTRE, CUSUM, DRIFT, MASS, Layer, Limits, pool

ROOM = 128  # micro-clusters that may be born between two reclusterings
ALLOWANCE = 0.03  # the share of outliers that is usual
CUSUM_THRESHOLD = 24.0  # how many beyond that share call for reclustering
_SETTLED_ROWS = 128  # until then, too few rows are in clusters to tell noise from the rest
_FILE_KEYS = {"reclustered": "reviewed", "signals": "gauges"}


class Settings(NamedTuple):
    """See `EvolvingFuzzyKohonen`. None leaves the choice to the layer."""

    n_clusters: int | None
    budget: int
    detail: float
    half_life: float | None
    kind: str | None
    fuzzifier: float | None
    scale: str | None
    published: bool = False
    possibilistic: bool = False


@dataclass
class State:
    """Places and widths are in the layer's own units: the input's, divided by `units`."""

    layer: Layer
    units: np.ndarray  # (features,)
    known: np.ndarray  # (known, features): the user's centres, which have the first IDs
    before: np.ndarray  # the moments as the last reclustering left them
    ids: np.ndarray  # (clusters,), rising
    silence: np.ndarray  # (clusters,): rows since each last won any, or between its wins
    next_id: int
    function: MembershipFunction
    history: History
    rows: int = 0
    reclustered: int = 0  # `rows` at the last reclustering
    due: int = 16  # and at the next, unless something calls for it sooner
    limit: float = 10.0  # a row whose distance² / width is past this is an outlier
    allowance: float = ALLOWANCE
    variance: float = 0.0  # of all rows in clusters, summed over features

    @classmethod
    def starting(cls, first_row: np.ndarray, known: np.ndarray, settings: Settings) -> State:
        """One cluster on the first row, or one on each known centre, held there as if by a few rows."""
        centres = known.copy() if len(known) else np.nan_to_num(first_row)[None]
        count, features = centres.shape
        anchors = np.zeros((len(known), 3, features))
        anchors[:, MASS], anchors[:, CENTRE] = MIN_ROWS, known
        starts = np.minimum(np.arange(count + 2), len(known))
        layer = Layer(with_room(anchors), starts, centres, np.zeros(count), np.zeros(BINS), np.zeros(3))
        function = fittest(layer.histogram, settings.kind, settings.fuzzifier)
        ids, history = np.arange(count), History.of(anchors[:0])
        return cls(layer, np.ones(features), known, anchors, ids, np.zeros(count), count, function, history)

    @property
    def moments(self) -> np.ndarray:
        return self.layer.moments[: self.layer.starts[-1]]

    @property
    def limits(self) -> Limits:
        """Early in a stream a few rows are a large part of it, so fewer outliers pass the threshold."""
        threshold = (
            min(max(self.reclustered / 32, 6), CUSUM_THRESHOLD) if self.reclustered else CUSUM_THRESHOLD
        )
        return Limits(self.limit, self.allowance, threshold)

    @property
    def disturbed(self) -> bool:
        """Whether a run of outliers calls for reclustering now."""
        return self.layer.signals[CUSUM] > self.limits.threshold

    @property
    def drift(self) -> float:
        return float(self.layer.signals[DRIFT])

    @property
    def fresh(self) -> np.ndarray:
        """The rows that each micro-cluster has won since the last reclustering."""
        fresh = mass_of(self.moments)
        fresh[: len(self.before)] -= mass_of(self.before)
        return fresh

    def rescaled(self, scale: str | None) -> State:
        """The same state in the units that `scale` asks for."""
        if scale is None:
            return self
        layer, sizes = self.layer, np.diff(self.layer.starts[:-1])
        members = self.moments[: sizes.sum()] if self.reclustered >= _SETTLED_ROWS else self.moments
        clusters = pool(self.before[: sizes.sum()], np.arange(len(sizes)).repeat(sizes), len(sizes))
        units = units_for(members, clusters, self.units, scale)
        if ((change := units / self.units) == 1).all():
            return self
        census, retired = (in_new_units(part, change) for part in self.history[:2])
        everything = in_new_units(pool(members, np.zeros(len(members), np.int64), 1), change)
        return replace(
            self,
            layer=layer._replace(moments=in_new_units(layer.moments, change), centres=layer.centres / change),
            units=units,
            known=self.known / change,
            before=in_new_units(self.before, change),
            history=self.history._replace(census=census, retired=retired),
            variance=float(variances_of(everything).sum()),
        )

    def copy(self) -> State:
        """Only the layer is ever changed in place."""
        return replace(self, layer=Layer(*(part.copy() for part in self.layer)))

    def to_tree(self) -> dict[str, Any]:
        parts = {"function": self.function._asdict(), "history": self.history._asdict()}
        return (
            _renamed(vars(self), _FILE_KEYS) | parts | {"layer": _renamed(self.layer._asdict(), _FILE_KEYS)}
        )

    @classmethod
    def from_tree(cls, tree: dict[str, Any], features: int) -> State:
        """The compiled loop trusts the layer's shapes and places, so each is checked here."""
        names = {key: name for name, key in _FILE_KEYS.items()}
        parts: dict[str, Any] = {
            "layer": Layer(**_renamed(tree["layer"], names)),
            "function": MembershipFunction.from_tree(tree["function"]),
            # Format version 1 kept no history: the rows that it still holds stand in for all.
            "history": History(**tree["history"]) if "history" in tree else History.of(tree["before"]),
        }
        state = cls(**_renamed(tree, names) | parts)
        layer, count, kept = state.layer, len(state.ids), len(state.before)
        census, _, retired = state.history
        numbers = [
            (census, (len(census), 3, features)),
            (state.history.retired, (len(retired), 3, features)),
            (layer.moments, (kept + ROOM, 3, features)),
            (layer.centres, (count, features)),
            (layer.widths, (count,)),
            (layer.histogram, (BINS,)),
            (layer.signals, (3,)),
            (state.units, (features,)),
            (state.known, (len(state.known), features)),
            (state.before, (kept, 3, features)),
            (state.silence, (count,)),
        ]
        counters = (state.next_id, state.rows, state.reclustered, state.due)
        if not (
            all(part.dtype == np.float64 and part.shape == shape for part, shape in numbers)
            and all(np.abs(part).max(initial=0) < 1e250 for part, _ in numbers)
            and min(layer.moments[:, ::2].min(), layer.widths.min(), layer.histogram.min()) >= 0
            and (layer.starts.dtype, state.ids.dtype) == (np.int64, np.int64)
            and (layer.starts.shape, state.ids.shape) == ((count + 2,), (count,))
            and (np.diff([0, *layer.starts[:-1], kept, layer.starts[-1], kept + ROOM - 1]) >= 0).all()
            and layer.starts[0] == 0
            and all(isinstance(counter, int) for counter in counters)
            and 0 <= state.reclustered <= state.rows < state.due < 2**62
            and (np.diff([-1, *state.ids, state.next_id]) > 0).all()
            and state.units.min() > 0
            and max(state.next_id, layer.moments[:, MASS].max()) < 2**62
            and (state.moments[:, MASS].sum(1) > 0).all()
            and (layer.moments[:kept, MASS] >= state.before[:, MASS]).all()
            and state.before[:, ::2].min(initial=0) >= 0
            and 0 < state.limit < 1e9
            and all(0 <= number < np.inf for number in (state.allowance, state.variance))
            and (retired.dtype, retired.ndim) == (np.int64, 1)
            and len({*retired, *state.ids}) == len(retired) + count
            and 0 <= retired.min(initial=0) <= retired.max(initial=0) < state.next_id
            and min(part[:, ::2].min(initial=0) for part in state.history[:2]) >= 0
        ):
            raise ValueError("the parts of its layer do not fit together")
        return state


def _renamed(parts: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(name, name): part for name, part in parts.items()}


def with_room(moments: np.ndarray) -> np.ndarray:
    return np.concatenate((moments, np.zeros((ROOM, *moments.shape[1:]))))
