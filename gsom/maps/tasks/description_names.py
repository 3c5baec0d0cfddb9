"""The names that a user has given to clusters."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gsom.errors import SettingError, require_count


@dataclass(frozen=True)
class ClusterNames:
    """A name belongs to a set of neurons, so it holds at every count of clusters that has that cluster."""

    by_neurons: Mapping[str, str] = field(default_factory=dict)

    def with_names(self, clusters: np.ndarray, names: Sequence[str] | Mapping[int, str]) -> ClusterNames:
        """These names and `names`, for `(neurons,)` cluster numbers."""
        count = int(clusters.max()) + 1
        if isinstance(names, str) or (not isinstance(names, Mapping) and len(names) != count):
            raise SettingError(f"names must be a list of {count} names, or a dict by cluster number")
        known = dict(self.by_neurons)
        for number, name in names.items() if isinstance(names, Mapping) else enumerate(names):
            require_count("the number of a cluster", number, 0, count - 1)
            if not isinstance(name, str):
                raise SettingError(f"the name of a cluster must be text, not {name!r}")
            known[_key(clusters == number)] = str(name)
        return ClusterNames({key: name for key, name in known.items() if name})

    def names_of(self, clusters: np.ndarray) -> dict[int, str]:
        numbers = range(int(clusters.max()) + 1) if self.by_neurons else ()
        return {n: self.by_neurons[key] for n in numbers if (key := _key(clusters == n)) in self.by_neurons}

    def to_tree(self) -> dict[str, str]:
        return dict(self.by_neurons)

    @classmethod
    def from_tree(cls, tree: Any) -> ClusterNames:
        return cls({str(key): str(name) for key, name in dict(tree).items()})


def _key(neurons: np.ndarray) -> str:
    return hashlib.sha256(np.packbits(neurons).tobytes()).hexdigest()[:24]
