"""The compiled stream loops. `torch_backend` is their definition."""

from typing import Any

import numpy as np

from gsom.kernels.numba_tools import jit
from gsom.kernels.stream import (
    CENTRE,
    CUSUM,
    DRIFT,
    DRIFT_ROWS,
    MASS,
    OUTLIERS,
    SCATTER,
    TIE,
    Forest,
    FuzzyLayer,
    FuzzyRule,
    Layer,
    Limits,
    unmerged,
)

_PLACES = 2**22 - 1  # these bits of a float64 are 1e-9 of it, as `TIE` is
_OFF_ROUND = 0x19E377  # keeps round numbers, which often tie, away from where those bits carry
_DEAREST = 1e300  # in place of a cost that overflows, so that a subtree is never its own nearest
_NONE = 0x7FF4 << 48  # past infinity

_reordering = jit(error_model="numpy", fastmath={"reassoc", "contract"}, forceinline=True)
_inlined = jit(error_model="numpy", forceinline=True)
_in_order = jit(nogil=True, error_model="numpy")


def learn_rows(
    rows: np.ndarray, layer: Layer, first: int, period: int, limits: Limits
) -> tuple[np.ndarray, np.ndarray]:
    bmus, readings = np.empty(len(rows), np.int64), np.empty((2, len(rows)))
    ratio, allowance, threshold = map(float, limits)
    done = _learn_rows(rows, *layer, first, period, ratio, allowance, threshold, bmus, readings)
    return bmus[:done], readings[:, :done]


def learn_fuzzily(
    rows: np.ndarray, layer: FuzzyLayer, rule: FuzzyRule
) -> tuple[np.ndarray, np.ndarray, bool]:
    clusters, readings = np.empty(len(rows), np.int64), np.empty((2, len(rows)))
    fuzzifier, possibilistic, fade, outlier, far, ripe, swap = map(float, rule)
    done, stopped = _learn_fuzzily(
        rows, *layer, fuzzifier, possibilistic > 0, fade, outlier, far, ripe, swap > 0, clusters, readings
    )
    return clusters[:done], readings[:, :done], stopped


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    bmus = np.empty(len(points), np.int64)
    _nearest(np.ascontiguousarray(points), np.ascontiguousarray(centres), bmus)
    return bmus


def pool(moments: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    pooled = np.zeros((count, *moments.shape[1:]))
    _pool(moments, groups, pooled)
    return pooled


def ward(centres: np.ndarray, mass: np.ndarray, scatter: np.ndarray, groups: np.ndarray) -> Forest:
    forest = unmerged(mass, scatter, centres.shape[1])
    order = groups.argsort(kind="stable")
    _ward(np.ascontiguousarray(centres), centres[order], mass[order], groups[order], order, *forest)
    return forest


@_reordering
def _measure(rows: np.ndarray, i: int, points: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Squared distances from one complete row. Four points at once keep the floating-point units busy."""
    row, last = np.uint64(i), np.uint64(stop - 1)
    for j in range(start, stop, 4):
        one, two = np.uint64(j), min(np.uint64(j + 1), last)
        three, four = min(np.uint64(j + 2), last), min(np.uint64(j + 3), last)
        a = b = c = d = 0.0
        for f in range(rows.shape[1]):
            value = rows[row, f]
            a += (value - points[one, f]) ** 2
            b += (value - points[two, f]) ** 2
            c += (value - points[three, f]) ** 2
            d += (value - points[four, f]) ** 2
        out[one], out[two], out[three], out[four] = a, b, c, d


@_inlined
def _measure_with_missing_values(
    rows: np.ndarray, i: int, points: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    for j in range(start, stop):
        total = present = 0.0
        for f in range(rows.shape[1]):
            if rows[i, f] == rows[i, f]:
                total += (rows[i, f] - points[j, f]) ** 2
                present += 1
        out[j] = total * (rows.shape[1] / present)


@_inlined
def _lowest(values: np.ndarray, start: int, stop: int) -> tuple[int, float]:
    """With the place in a value's low bits, one integer minimum finds it, and gives a tie to the first."""
    least: Any = _NONE | start
    for j in range(np.uint64(start), np.uint64(stop)):
        bits = np.float64(values[j]).view(np.int64)
        least = min(least, ((bits + _OFF_ROUND) & ~_PLACES) | np.int64(j))
    return least & _PLACES, values[np.uint64(least & _PLACES)]


@_reordering
def _inertia(moments: np.ndarray, p: int) -> float:
    """S / (S + 1): the share of a row's squared distance that would become scatter."""
    mass = 0.0
    for f in range(moments.shape[2]):
        mass += moments[np.uint64(p), MASS, f]
    return mass / (mass + moments.shape[2])


@_in_order
def _learn_rows(
    rows: np.ndarray,
    moments: np.ndarray,
    starts: np.ndarray,
    centres: np.ndarray,
    widths: np.ndarray,
    histogram: np.ndarray,
    signals: np.ndarray,
    first: int,
    period: int,
    limit: float,
    allowance: float,
    threshold: float,
    bmus: np.ndarray,
    readings: np.ndarray,
) -> int:
    capacity, _, features = moments.shape
    clusters, used = len(centres), starts[-1]
    zero: Any = np.int64(0)  # a literal 0 would compile each helper a second time
    points, distances = np.empty((capacity, features)), np.empty(max(capacity, clusters))
    inertia = np.empty(capacity)
    for p in range(used):
        inertia[p] = _inertia(moments, p)
        for f in range(features):
            points[p, f] = moments[p, CENTRE, f]
    birth = -first % period
    for i in range(len(rows)):
        present = 0
        for f in range(features):
            present += rows[i, f] == rows[i, f]
        if present == features:
            _measure(rows, i, centres, zero, clusters, distances)
        else:
            _measure_with_missing_values(rows, i, centres, zero, clusters, distances)
        cluster, distance = _lowest(distances, zero, clusters)
        width = widths[cluster]
        ratio = distance / width if distance > 0 else 0.0
        outlier = ratio > limit
        if width > 0:
            histogram[min(int((1 - 1 / (1 + ratio)) * len(histogram) * TIE), len(histogram) - 1)] += 1
            signals[DRIFT] += (outlier - signals[DRIFT]) * (1 / DRIFT_ROWS)
        signals[CUSUM] = max(0.0, signals[CUSUM] + outlier - allowance)
        signals[OUTLIERS] += outlier
        bmus[i], readings[0, i], readings[1, i] = cluster, ratio, signals[DRIFT]

        start, stop = (zero, used) if outlier else (starts[cluster], starts[cluster + 1])
        if present == features:
            _measure(rows, i, points, start, stop, distances)
        else:
            _measure_with_missing_values(rows, i, points, start, stop, distances)
        for j in range(np.uint64(start), np.uint64(stop)):
            distances[j] *= inertia[j]
        bmu, cost = _lowest(distances, start, stop)
        due = i == birth
        birth += period * due
        if start == stop or (cost > 0 and due) or (outlier and cost > width * TIE):
            bmu, used = used, used + 1
            starts[-1] = used
            for f in range(features):
                known = rows[i, f] == rows[i, f]
                points[bmu, f] = moments[bmu, CENTRE, f] = rows[i, f] if known else centres[cluster, f]
                moments[bmu, MASS, f], moments[bmu, SCATTER, f] = known, 0.0
        else:
            won = np.uint64(bmu)  # an unsigned index needs no test for wrapping round
            for f in range(features):
                value, centre, mass = rows[i, f], points[won, f], moments[won, MASS, f] + 1
                if value == value:
                    share = 1 / mass
                    moments[won, MASS, f] = mass
                    moments[won, SCATTER, f] += (value - centre) ** 2 * (1 - share)
                    points[won, f] = moments[won, CENTRE, f] = centre + share * (value - centre)
        inertia[bmu] = _inertia(moments, bmu)
        if used == capacity or signals[CUSUM] > threshold:
            return i + 1
    return len(rows)


@_reordering
def _describe(moments: np.ndarray, j: int, points: np.ndarray, sums: np.ndarray) -> None:
    """Cluster j's centre into `points`, and its mass, width and scatter into `sums`."""
    mass = width = scatter = 0.0
    for f in range(moments.shape[2]):
        points[j, f] = moments[j, CENTRE, f]
        mass += moments[j, MASS, f]
        width += moments[j, SCATTER, f] / max(moments[j, MASS, f], 1e-300)
        scatter += moments[j, SCATTER, f]
    sums[0, j], sums[1, j], sums[2, j] = mass / moments.shape[2], width, scatter


@_inlined
def _cheapest_merge(
    points: np.ndarray, held: np.ndarray, used: int, costs: np.ndarray
) -> tuple[int, int, float]:
    first, second, least = 0, 0, np.inf
    for a in range(used - 1):
        _measure(points, a, points, a + 1, used, costs)
        for b in range(a + 1, used):
            cost = costs[b] * held[a] * held[b] / (held[a] + held[b])
            if cost * TIE < least:
                first, second, least = a, b, cost
    return first, second, least


@_in_order
def _learn_fuzzily(
    rows: np.ndarray,
    moments: np.ndarray,
    wins: np.ndarray,
    counts: np.ndarray,
    histogram: np.ndarray,
    drift: np.ndarray,
    fuzzifier: float,
    possibilistic: bool,
    fade: float,
    outlier: float,
    far: float,
    ripe: float,
    swap: bool,
    clusters: np.ndarray,
    readings: np.ndarray,
) -> tuple[int, bool]:
    capacity, _, features = moments.shape
    shown, used, power = counts[0], counts[1], 1 / (fuzzifier - 1)
    zero: Any = np.int64(0)
    points, sums = np.empty((capacity, features)), np.empty((3, capacity))
    held, widths, scatters = sums[0], sums[1], sums[2]
    distances, pulls = np.empty(capacity), np.empty(capacity)
    for j in range(used):
        _describe(moments, j, points, sums)
    for i in range(len(rows)):
        _measure_with_missing_values(rows, i, points, zero, used, distances)
        cluster, distance = _lowest(distances, zero, shown)
        ratio = distance / widths[cluster] if distance > 0 else 0.0
        if widths[cluster] > 0:
            histogram[min(int((1 - 1 / (1 + ratio)) * len(histogram) * TIE), len(histogram) - 1)] += 1
            drift[0] += ((ratio > outlier) - drift[0]) * (1 / DRIFT_ROWS)
        clusters[i], readings[0, i], readings[1, i] = cluster, ratio, drift[0]

        bmu, distance = _lowest(distances, zero, used)
        scatter, freedom, place = 0.0, 0.0, -1
        for j in range(used):
            scatter, freedom = scatter + scatters[j], freedom + max(held[j] - 1, 0.0)
        if used < capacity and distance > far * max(widths[bmu], scatter / max(freedom, 1e-300)):
            place = used
        elif swap and used > 1:
            first, second, cost = _cheapest_merge(points, held, used, pulls)
            if cost * TIE < distance * held[bmu] / (held[bmu] + 1):
                groups = np.full(used, -1)
                groups[first], groups[second], place = 0, 0, second
                merged = np.zeros((1, 3, features))
                _pool(moments, groups, merged)
                for f in range(features):
                    for part in range(3):
                        moments[first, part, f] = merged[0, part, f]
                wins[first] += wins[second]
        for j in range(used if fade < 1 else 0):
            for f in range(features):
                moments[j, MASS, f] *= fade
                moments[j, SCATTER, f] *= fade
        if place >= 0:
            for f in range(features):
                known = rows[i, f] == rows[i, f]
                moments[place, CENTRE, f] = rows[i, f] if known else moments[bmu, CENTRE, f]
                moments[place, MASS, f], moments[place, SCATTER, f] = known, 0.0
            wins[place], bmu, used = 1, place, max(used, place + 1)
            counts[1] = used
        else:
            for f in range(features if possibilistic and widths[bmu] == 0 else 0):
                if rows[i, f] == rows[i, f]:
                    moments[bmu, SCATTER, f] = moments[bmu, MASS, f] * (rows[i, f] - points[bmu, f]) ** 2
                    widths[bmu] += (rows[i, f] - points[bmu, f]) ** 2
            total = 0.0
            for j in range(used):
                if possibilistic:
                    base = distances[j] / widths[j] if distances[j] > 0 else 0.0
                else:
                    base = distance / distances[j] if distances[j] > distance else 1.0
                pulls[j] = base if power == 1 else base**power
                total += pulls[j]
            for j in range(used):
                membership = 1 / (1 + pulls[j]) if possibilistic else pulls[j] / total
                _pull(rows, i, moments, j, membership * membership if power == 1 else membership**fuzzifier)
            wins[bmu] += 1
        for j in range(used):
            _describe(moments, j, points, sums)
        if bmu >= shown and held[bmu] >= ripe:
            return i + 1, True
    return len(rows), False


@_inlined
def _pull(rows: np.ndarray, i: int, moments: np.ndarray, j: int, weight: float) -> None:
    for f in range(rows.shape[1]):
        known = rows[i, f] == rows[i, f]
        step, pull = rows[i, f] - moments[j, CENTRE, f] if known else 0.0, weight if known else 0.0
        moments[j, MASS, f] += pull
        share = pull / max(moments[j, MASS, f], 1e-300)
        moments[j, CENTRE, f] += share * step
        moments[j, SCATTER, f] += pull * step * step * (1 - share)


@_in_order
def _nearest(points: np.ndarray, centres: np.ndarray, bmus: np.ndarray) -> None:
    zero: Any = np.int64(0)
    distances = np.empty(len(centres))
    for i in range(len(points)):
        _measure(points, i, centres, zero, len(centres), distances)
        bmus[i] = _lowest(distances, zero, len(centres))[0]


@_in_order
def _pool(moments: np.ndarray, groups: np.ndarray, pooled: np.ndarray) -> None:
    for p in range(len(groups)):
        g = groups[p]
        if g < 0:
            continue
        for f in range(moments.shape[2]):
            held, added = pooled[g, MASS, f], moments[p, MASS, f]
            share = added / (held + added) if held > 0 else 1.0
            step = moments[p, CENTRE, f] - pooled[g, CENTRE, f]
            pooled[g, MASS, f] = held + added
            pooled[g, CENTRE, f] = pooled[g, CENTRE, f] + share * step if held > 0 else moments[p, CENTRE, f]
            pooled[g, SCATTER, f] += moments[p, SCATTER, f] + held * share * step * step


@_reordering
def _project(leaves: np.ndarray, leaf: int, points: np.ndarray, own: int, other: int) -> float:
    p, a, b, total = np.uint64(leaf), np.uint64(own), np.uint64(other), 0.0
    for f in range(points.shape[1]):
        total += (leaves[p, f] - points[a, f]) * (points[b, f] - points[a, f])
    return total


@_in_order
def _ward(
    leaves: np.ndarray,
    points: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
    names: np.ndarray,
    into: np.ndarray,
    children: np.ndarray,
    cost: np.ndarray,
    along: np.ndarray,
    lines: np.ndarray,
    mass: np.ndarray,
    scatter: np.ndarray,
    hidden: np.ndarray,
) -> None:
    """The nearest-neighbour chain. The subtrees still apart stay packed in `points[start:stop]`."""
    count, features = points.shape
    nodes, chain, costs = np.empty(count, np.int64), np.empty(count + 1, np.int64), np.empty(count)
    following, last = np.empty(count, np.int64), np.empty(count, np.int64)  # each subtree's leaves, as a list
    for p in range(count):
        nodes[p], following[p], last[p] = names[p], -1, p
    end: Any = np.int64(0)
    while end < count:
        start = end
        while end < count and groups[end] == groups[start]:
            end += 1
        stop, depth = end, 0
        while stop - start > 1:
            if depth == 0:
                chain[0], depth = start, 1
            a = chain[depth - 1]
            _measure(points, a, points, start, stop, costs)
            own = weight[a]
            for j in range(np.uint64(start), np.uint64(stop)):
                added = costs[j] * (own * weight[j] / (own + weight[j]))
                costs[j] = added if added < _DEAREST else _DEAREST
            for link in range(depth):
                if link != depth - 2:
                    costs[chain[link]] = np.inf
            b, least = _lowest(costs, start, stop)
            if depth == 1 or costs[chain[depth - 2]] > least * TIE:
                chain[depth] = b
                depth += 1
                continue
            b, depth = chain[depth - 2], depth - 2
            added = costs[b]
            a, b = (a, b) if names[a] < names[b] else (b, a)
            gone, total = names[b], weight[a] + weight[b]
            into[gone], cost[gone], children[0, gone], children[1, gone] = names[a], added, nodes[a], nodes[b]
            mass[count + gone], scatter[count + gone] = total, scatter[nodes[a]] + scatter[nodes[b]] + added
            hidden[count + gone], spread = hidden[nodes[a]] + hidden[nodes[b]], 0.0
            for side in (a, b):
                leaf = names[side]
                while leaf >= 0:
                    spread += mass[leaf] * _project(leaves, leaf, points, side, a + b - side) ** 2
                    leaf = following[leaf]
            along[gone] = spread * weight[a] * weight[b] / (total * added) if added > 0 else 0.0
            following[last[names[a]]], last[names[a]] = gone, last[gone]
            share, stop = weight[b] / total, stop - 1
            for f in range(features):
                lines[gone, f] = points[b, f] - points[a, f]
                points[a, f] += share * lines[gone, f]
                points[b, f] = points[stop, f]
            weight[a], nodes[a] = total, count + gone
            weight[b], nodes[b], names[b] = weight[stop], nodes[stop], names[stop]
            for link in range(depth):
                chain[link] = b if chain[link] == stop else chain[link]
