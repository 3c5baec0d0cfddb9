"""The words that mark a group of documents."""

from typing import Any

import numpy as np
from scipy import sparse

from gsom.features.columns import Column
from gsom.grid import Grid

_MOST_TERMS = 20_000
_READ_CHARACTERS = 2000  # of each document
_WORD = r"(?u)\b[^\W\d_]{3,}\b"
_IN_A_NAME, _IN_A_DESCRIPTION = 3, 10
_FEWEST_DOCUMENTS = 3


class Words:
    """Which words each document uses."""

    def __init__(self, column: Column) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        counter = CountVectorizer(
            stop_words="english", token_pattern=_WORD, binary=True, max_features=_MOST_TERMS, dtype=np.int32
        )
        try:
            used = counter.fit_transform([text[:_READ_CHARACTERS] for text in column.labels()])
            terms = counter.get_feature_names_out()
        except ValueError:  # no word at all
            used, terms = sparse.csr_matrix((len(column), 0), dtype=np.int32), np.empty(0, object)
        counts = np.bincount(used.indices, minlength=len(terms))
        common = counts >= _FEWEST_DOCUMENTS
        self.used, self.terms, self.counts = used[:, common], terms[common], counts[common]

    def marking(self, group: np.ndarray, count: int) -> list[list[str]]:
        """The words of each of `count` groups, strongest first, from each document's `group` or -1."""
        members = _members(group, count)
        found = self._strongest(members @ self.used, members.sum(1), _IN_A_DESCRIPTION)
        return [_distinct([term for term, _ in own]) for own in found]

    def regions(self, grid: Grid, bmus: np.ndarray) -> list[tuple[int, str]]:
        """A word for each neuron, from its documents and its neighbours'. The strongest come first."""
        around = grid.neighbours().numpy()
        own, slot = np.nonzero(around >= 0)
        near = sparse.csr_array((np.full(len(own), 0.25), (own, around[own, slot])), (grid.size, grid.size))
        members = _members(bmus, grid.size)
        patches = members + near @ members
        found = self._strongest(patches @ self.used, patches.sum(1), 1)
        order = sorted(np.unique(bmus[bmus >= 0]), key=lambda neuron: -sum(s for _, s in found[neuron]))
        return [(int(neuron), term) for neuron in order for term, _ in found[neuron]]

    def for_selections(self) -> dict[str, Any]:
        """What the script needs to find the words of any rows."""
        used = {"used": self.used.indices, "starts": self.used.indptr}
        return {"terms": self.terms.tolist(), "counts": self.counts, **used}

    def _strongest(self, counts: Any, sizes: np.ndarray, most: int) -> list[list[tuple[str, float]]]:
        """A word's score is its term in the Kullback-Leibler divergence of the group from the rest."""
        counts, found = sparse.csr_array(counts), []
        for group, size in enumerate(sizes):
            own = slice(*counts.indptr[group : group + 2])
            term, count = counts.indices[own], counts.data[own]
            inside, outside = count / size, (self.counts[term] - count + 1) / (self.used.shape[0] - size + 1)
            score = np.where(count >= _FEWEST_DOCUMENTS, inside * np.log(inside / outside), 0)
            best = [place for place in np.argsort(-score, kind="stable")[:most] if score[place] > 0]
            found.append([(self.terms[term[place]], float(score[place])) for place in best])
        return found


def name_from(words: list[str]) -> str:
    return ", ".join(words[:_IN_A_NAME]) or "no word stands out"


def _members(group: np.ndarray, count: int) -> Any:
    rows = np.flatnonzero(group >= 0)
    return sparse.csr_array((np.ones(len(rows)), (group[rows], rows)), (count, len(group)))


def _distinct(words: list[str]) -> list[str]:
    """Without the plural of an earlier word, or its singular."""
    first: dict[str, str] = {}
    for word in words:
        first.setdefault(word.removesuffix("s"), word)
    return list(first.values())
