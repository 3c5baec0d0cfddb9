"""All that the evolving layer remembers. Its size depends on the budget and the features, not the rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gsom.fuzzy.membership import BINS, KINDS, MembershipFunction, fittest
from gsom.fuzzy.structure import MIN_ROWS
from gsom.kernels.stream import CENTRE, CUSUM, MASS, Layer, Limits

ROOM = 128  # micro-clusters that may be born between two reclusterings
ALLOWANCE = 0.03  # the share of outliers that is usual
CUSUM_THRESHOLD = 24.0  # how many beyond that share call for reclustering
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
    rows: int = 0
    reclustered: int = 0  # `rows` at the last reclustering
    due: int = 16  # and at the next, unless something calls for it sooner
    limit: float = 10.0  # a row whose distance² / width is past this is an outlier
    allowance: float = ALLOWANCE
    variance: float = 0.0  # of all rows in clusters, summed over features

    @classmethod
    def starting(cls, first_row: np.ndarray, known: np.ndarray, settings: Settings) -> "State":
        """One cluster on the first row, or one on each known centre, held there as if by a few rows."""
        centres = known.copy() if len(known) else np.nan_to_num(first_row)[None]
        count, features = centres.shape
        anchors = np.zeros((len(known), 3, features))
        anchors[:, MASS], anchors[:, CENTRE] = MIN_ROWS, known
        starts = np.minimum(np.arange(count + 2), len(known))
        layer = Layer(with_room(anchors), starts, centres, np.zeros(count), np.zeros(BINS), np.zeros(3))
        function = fittest(layer.histogram, settings.kind, settings.fuzzifier)
        return cls(
            layer, np.ones(features), known, anchors, np.arange(count), np.zeros(count), count, function
        )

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

    def copy(self) -> "State":
        """Only the layer is ever changed in place."""
        return replace(self, layer=Layer(*(part.copy() for part in self.layer)))

    def to_tree(self) -> dict[str, Any]:
        layer = _renamed(self.layer._asdict(), _FILE_KEYS)
        return _renamed(vars(self), _FILE_KEYS) | {"layer": layer, "function": self.function._asdict()}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], features: int) -> "State":
        """The compiled loop trusts the layer's shapes and places, so each is checked here."""
        names = {key: name for name, key in _FILE_KEYS.items()}
        parts: dict[str, Any] = {
            "layer": Layer(**_renamed(tree["layer"], names)),
            "function": MembershipFunction(**tree["function"]),
        }
        state = cls(**_renamed(tree, names) | parts)
        layer, count, kept = state.layer, len(state.ids), len(state.before)
        numbers = [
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
            and 0 < state.function.stretch < np.inf
            and state.function.kind in KINDS
            and 1 < state.function.fuzzifier <= 100
        ):
            raise ValueError("the parts of its layer do not fit together")
        return state


def _renamed(parts: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(name, name): part for name, part in parts.items()}


def with_room(moments: np.ndarray) -> np.ndarray:
    return np.concatenate((moments, np.zeros((ROOM, *moments.shape[1:]))))
