"""Reclustering: group the micro-clusters into clusters, match the IDs, forget, and make room."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from gsom.fuzzy import structure
from gsom.fuzzy.history import History
from gsom.fuzzy.membership import BINS, dimensions, fittest, outlier_ratio
from gsom.fuzzy.micro_clusters import (
    cheapest,
    k_means,
    mass_of,
    partition,
    pool_in_place,
    squared_distances,
    subtrees,
    variances_of,
    ward,
)
from gsom.fuzzy.state import ALLOWANCE, Settings, State, with_room
from gsom.kernels.stream import CENTRE, DRIFT, MASS, OUTLIERS, SCATTER, Forest, Layer, nearest, pool

SHORT_STRETCH, LONG_STRETCH = 128, 32768  # rows between reclusterings, after a run of outliers and at most
_SETTLED_STRETCH = 4096
BASE_MICRO_CLUSTERS, MORE_A_CLUSTER, MAX_NOISE = 96, 5, 48
_PROBATION_MASS, _PROBATION_SILENCE = 32, 1000  # so light a cluster retires after so short a silence
_SILENCE_A_ROW = 150  # a heavier one may be silent this long for each row it holds
_MOVED = 12.0  # a squared shift this many times its sampling variance is drift, not chance
_JUMPED = 4.0  # and one past this many widths is another cluster, not drift
_LEAST_MASS = 1e-6


def recluster(state: State, settings: Settings) -> State:
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):  # groups with no scatter
        return _Reclustering(state.rescaled(settings.scale), settings).outcome()


class _Reclustering:
    """A micro-cluster's owner is an index into the clusters, or -1 for noise."""

    def __init__(self, state: State, settings: Settings) -> None:
        self.state, self.settings, self.moments = state, settings, _missing_values_guessed(state.moments)
        self.mass, starts = mass_of(self.moments), state.layer.starts
        self.stretch, self.disturbed = state.rows - state.reclustered, state.disturbed
        self.fresh = state.fresh
        self.old_mass = self.mass - self.fresh
        self.old_owners = np.repeat(np.append(np.arange(len(state.ids)), -1), starts[1:] - starts[:-1])
        self.known = int(state.ids.searchsorted(len(state.known)))  # how many of the user's clusters live

    def outcome(self) -> State:
        state, settings = self.state, self.settings
        forest, split, owners, anchors = self._regroup()
        centres = pool(self.moments, owners, owners.max() + 1)[:, CENTRE]
        if settings.n_clusters:
            centres, anchors = self._exactly(settings.n_clusters, self.moments[owners >= 0]), anchors[:0]
        owners = np.where(owners >= 0, nearest(self.moments[:, CENTRE], centres), -1)
        clusters = pool_in_place(self.moments, owners, centres)
        matched = self._match_ids(owners, len(centres), anchors)
        fresh = np.bincount(owners + 1, self.fresh, len(centres) + 1)
        heard, pause = (fresh[1:] > 1e-6) | (matched < 0), self.stretch / np.maximum(fresh[1:], 1)
        silence = np.where(heard, pause, state.silence[matched] + self.stretch)
        trust = self._trust(owners, clusters, fresh[1:])
        alive = self._survivors(matched, silence, mass_of(clusters))
        history, ids, next_id = self._name(clusters, matched, alive)
        young = fresh[1:] > 0.8 * mass_of(clusters)  # not the halves of a split, which explain no outlier
        order = alive.nonzero()[0][ids[alive].argsort()]

        moments, inside = self._compacted(forest, split, owners, trust, alive)
        owners = np.where(inside, nearest(moments[:, CENTRE], clusters[order, CENTRE]), -1)
        clusters = pool_in_place(moments, owners, clusters[order, CENTRE])
        owners[~inside] = len(order)
        grouped = owners.argsort(kind="stable")
        moments, starts = moments[grouped], owners[grouped].searchsorted(np.arange(len(order) + 2))

        # Outliers that turned out to be new clusters or noise say nothing about the shape of a cluster.
        histogram, outliers = state.layer.histogram.copy(), state.layer.signals[OUTLIERS]
        limit, explained = state.limit, fresh[0] + fresh[1:][young].sum()
        histogram[int(BINS * limit / (1 + limit)) :] *= max(0, 1 - explained / max(outliers, 1))
        mass = mass_of(clusters)
        widths = variances_of(clusters).sum(1) * (mass + 1) / np.maximum(mass - 1, 1)  # for rows yet unseen
        signals = np.array([state.layer.signals[DRIFT], 0, 0])
        return replace(
            state,
            layer=Layer(
                with_room(moments), starts, clusters[:, CENTRE].copy(), widths, histogram / 2, signals
            ),
            before=moments,
            ids=ids[order],
            silence=silence[order],
            next_id=next_id,
            history=history.counting(self.moments, self.fresh, centres),
            function=fittest(histogram, settings.kind, settings.fuzzifier),
            reclustered=state.rows,
            due=state.rows
            + self._next_stretch(
                changed=ids[order].tolist() != state.ids.tolist(), drifting=trust.min() < 0.5
            ),
            limit=outlier_ratio(histogram),
            allowance=ALLOWANCE if young.any() else min(0.3, ALLOWANCE + 1.5 * outliers / self.stretch),
            variance=float(variances_of(pool(clusters, np.zeros(len(order), np.int64), 1)).sum()),
        )

    def _regroup(self) -> tuple[Forest, np.ndarray, np.ndarray, np.ndarray]:
        """The trees, the merges undone, each micro-cluster's owner, and the owner of each known centre."""
        state, moments, features = self.state, self.moments, self.moments.shape[2]
        groups = np.where(
            self.old_owners < 0, nearest(moments[:, CENTRE], state.layer.centres), self.old_owners
        )
        # A new cluster's rows are spread over the old clusters, and only one tree over all can gather them.
        if self.disturbed or state.due - state.reclustered < min(state.reclustered, _SETTLED_STRETCH):
            groups = np.minimum(groups, self.known)
        forest = ward(moments, groups)
        worthwhile = self.settings.detail * state.variance * self.mass.sum() or np.inf
        # Heavy tails make distances vary as few dimensions do, so the angles get a say too.
        members = slice(state.layer.starts[-2])
        spread = max(
            dimensions(state.layer.histogram, features),
            structure.directions(moments[members, CENTRE], self.old_owners[members], state.layer.centres),
        )
        standards = structure.Standards.of(forest, moments, spread, worthwhile)
        split = structure.splits(forest, standards)
        homes, firsts = subtrees(forest.into, ~split)
        pieces = pool(moments, homes, len(firsts))

        established = np.bincount(homes, self.old_mass * (self.old_owners >= 0)) > 0.05 * self.mass.sum()
        # Runs of outliers keep stretches short, so a busy group may show itself over two of them.
        rows = np.bincount(homes, self.fresh)
        busy = (rows > 0.2 * self.stretch) & ((mass_of(pieces) if self.disturbed else rows) > 64)
        solid, kept = (
            structure.are_clusters(
                pieces, moments, homes, established | busy | bool(self.settings.n_clusters)
            ),
            np.zeros(len(pieces), bool),
        )
        anchors = np.full(self.known, -1)
        for cluster in set(self.old_owners.tolist()) & set(range(self.known)) if self.known else ():
            own = np.unique(homes[self.old_owners == cluster])
            anchors[cluster] = own[nearest(state.known[None, state.ids[cluster]], pieces[own, CENTRE])[0]]
            solid[anchors[cluster]] = kept[anchors[cluster]] = True
        labels, inside = np.full(len(pieces) + 1, -1), solid[homes]
        if self.settings.n_clusters:
            labels[:-1][solid] = 0
        else:
            homes_inside = (solid.cumsum() - 1)[homes[inside]]
            labels[:-1][solid] = structure.merged(
                pieces[solid], moments[inside], homes_inside, kept[solid], standards, self.settings.budget
            )
        return forest, split, labels[homes], labels[anchors]

    def _exactly(self, count: int, moments: np.ndarray) -> np.ndarray:
        """`count` centres: the present ones moved, unless a fresh start is clearly better."""
        centres = self.state.layer.centres
        moments = moments if len(moments) >= count else self.moments
        moved = k_means(moments, centres)[1]
        if self.known == count:
            return moved[:, CENTRE]
        afresh = partition(moments, count)[1]
        settled = len(centres) == count and moved[:, SCATTER].sum() <= 1.01 * afresh[:, SCATTER].sum()
        return (moved if settled or len(afresh) < len(centres) <= count else afresh)[:, CENTRE]

    def _match_ids(self, owners: np.ndarray, count: int, anchors: np.ndarray) -> np.ndarray:
        """For each cluster, the old one whose ID it takes, or -1. An ID goes where its rows went."""
        old_count = len(self.state.ids)
        cells = (self.old_owners + 1) * (count + 1) + owners + 1
        flow = np.bincount(cells, self.old_mass, (old_count + 1) * (count + 1)).reshape(-1, count + 1)[1:]
        if not len(self.state.before):
            flow[0, owners[0] + 1 or 1] = 1  # the first row's cluster
        claims = flow[:, 1:] * (flow[:, 1:] > 0.25 * flow.sum(1, keepdims=True))
        # Of clusters that merge on like terms, the oldest keeps its ID.
        eldest = (claims >= claims.max(0) / 2).argmax(0)
        claims[eldest, np.arange(count)] = 1.01 * claims.max(0)
        claims[(anchors >= 0).nonzero()[0], anchors[anchors >= 0]] = 2 * flow.sum() + 1
        old, new = linear_sum_assignment(claims, maximize=True)
        matched = np.full(count, -1)
        matched[new] = old if self.settings.n_clusters else np.where(claims[old, new] > 0, old, -1)
        return matched

    def _name(
        self, clusters: np.ndarray, matched: np.ndarray, alive: np.ndarray
    ) -> tuple[History, np.ndarray, int]:
        """The history, each cluster's ID, and the next free one. A cluster that returns gets its ID back."""
        state, born = self.state, alive & (matched < 0)
        history, ids, gone = state.history, state.ids[matched], np.ones(len(state.ids), bool)
        gone[matched[alive & ~born]] = False
        if gone.any():
            last = pool(self.moments, self.old_owners, len(gone))
            gone &= mass_of(last) > 0
            history = history.retiring(last[gone], state.ids[gone])
        history, ids[born] = history.returning(clusters[born])
        new = born & (ids < 0)
        ids[new] = state.next_id + np.arange(new.sum())
        return history, ids, state.next_id + int(new.sum())

    def _trust(self, owners: np.ndarray, clusters: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """How much of each cluster's past to keep: less than all if its new rows lie somewhere else."""
        if self.settings.half_life is None:
            return np.ones(len(clusters))
        past = pool(self.state.before, owners[: len(self.state.before)], len(clusters))
        old = mass_of(past)
        shift = np.square(clusters[:, CENTRE] - past[:, CENTRE]).sum(1) * np.square(1 + old / fresh)
        chance = variances_of(clusters).sum(1) * (1 / fresh + 1 / old)
        moved = (np.minimum(fresh, old) >= 20) & (shift > _MOVED * chance)
        shares = old / old.sum()
        if self.settings.n_clusters and shares[fresh < 0.1 * shares * self.stretch].sum() > 0.25:
            moved[:] = False  # so many are silent that the stream is sorted, not drifting
        moved &= shift < _JUMPED * variances_of(past).sum(1)
        return np.where(moved, np.maximum(_MOVED * chance / shift, 0.02), 1.0)

    def _survivors(self, matched: np.ndarray, silence: np.ndarray, mass: np.ndarray) -> np.ndarray:
        if self.settings.n_clusters:
            return np.ones(len(matched), bool)
        known = (matched >= 0) & (matched < self.known)
        patience = 2 * (self.settings.half_life or np.inf)
        earned = mass * _SILENCE_A_ROW if self.settings.half_life else np.inf
        earned = np.where(known, np.inf, np.where(mass < _PROBATION_MASS, _PROBATION_SILENCE, earned))
        alive = (silence <= np.minimum(earned, patience)) & (known | (mass > 0))
        return alive if alive.any() else mass == mass.max()

    def _compacted(
        self, forest: Forest, split: np.ndarray, owners: np.ndarray, trust: np.ndarray, alive: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The micro-clusters that go on, faded and fewer, and which of them are in a cluster."""
        fade = np.append(trust, 1)[owners] * 0.5 ** (self.stretch / (self.settings.half_life or np.inf))
        left = self.fresh + fade * self.old_mass
        moments = self.moments.copy()
        moments[:, MASS : SCATTER + 1 : 2] *= (left / self.mass)[:, None, None]
        inside = (owners >= 0) & alive[owners]
        # Noise never merges, so it cannot gather into a cluster; the oldest makes way.
        going_on = inside.copy()
        going_on[(owners < 0).nonzero()[0][-MAX_NOISE:]] = True
        mergeable = ~split & inside & inside[forest.into] & (forest.into != np.arange(len(owners)))
        excess = inside.sum() - BASE_MICRO_CLUSTERS - MORE_A_CLUSTER * alive.sum()
        groups, firsts = subtrees(forest.into, cheapest(np.where(mergeable, forest.cost, np.inf), excess))
        moments = pool(moments, groups, len(firsts))
        going_on = going_on[firsts] & (mass_of(moments) > _LEAST_MASS)
        return moments[going_on], inside[firsts][going_on]

    def _next_stretch(self, *, changed: bool, drifting: bool) -> int:
        """Reclustering costs as much as several thousand rows, so it grows rare while nothing happens."""
        planned = self.state.due - self.state.reclustered
        if self.disturbed or drifting:
            stretch = SHORT_STRETCH if self.disturbed else max(SHORT_STRETCH, planned // 2)
        else:
            stretch = planned * (2 if changed else 4)
        most = self.state.rows * (1 if 64 <= self.state.rows < (np.inf if changed else 512) else 3)
        return int(min(stretch, most, LONG_STRETCH, self.settings.half_life or np.inf))


def _missing_values_guessed(moments: np.ndarray) -> np.ndarray:
    """A micro-cluster that has never seen a feature takes it, with no mass, from the nearest that has."""
    unseen = moments[:, MASS] == 0
    if not unseen.any():
        return moments
    moments = moments.copy()
    distances = squared_distances(np.where(unseen, np.nan, moments[:, CENTRE]), moments[:, CENTRE])
    for feature in (unseen.any(0) & ~unseen.all(0)).nonzero()[0]:
        blind = unseen[:, feature]
        lenders = distances[blind][:, ~blind].argmin(1)
        moments[blind, CENTRE, feature] = moments[~blind, CENTRE, feature][lenders]
    return moments
