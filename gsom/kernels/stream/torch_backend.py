"""The definition of the stream loops."""

import numpy as np
import torch
from torch import Tensor

from gsom.kernels.fuzzy.torch_backend import memberships, squared_distances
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


def learn_rows(
    rows: np.ndarray, layer: Layer, first: int, period: int, limits: Limits
) -> tuple[np.ndarray, np.ndarray]:
    moments, starts, centres, widths, histogram, signals = map(torch.from_numpy, layer)
    bmus, readings = [], []
    for number, row in enumerate(torch.tensor(rows), first):
        known = ~row.isnan()
        cluster, distance = _lowest(squared_distances(row[None], centres)[0])
        width, used = widths[cluster], int(starts[-1])
        ratio = float(distance / width) if distance > 0 else 0.0
        outlier = float(ratio > limits.ratio)
        if width > 0:
            histogram[min(int((1 - 1 / (1 + ratio)) * len(histogram) * TIE), len(histogram) - 1)] += 1
            signals[DRIFT] += (outlier - signals[DRIFT]) / DRIFT_ROWS
        signals[CUSUM] = (signals[CUSUM] + outlier - limits.allowance).clamp(min=0)
        signals[OUTLIERS] += outlier
        bmus.append(cluster)
        readings.append((ratio, float(signals[DRIFT])))

        start, stop = (0, used) if outlier else starts[cluster : cluster + 2].tolist()
        held = moments[start:stop, MASS].mean(1)
        costs = (row - moments[start:stop, CENTRE]).square().nanmean(1) * len(row) * held / (held + 1)
        bmu, cost = _lowest(costs) if start < stop else (0, 0.0)
        if start == stop or (cost > 0 and number % period == 0) or (outlier and cost > width * TIE):
            moments[used] = torch.stack((known, row.where(known, centres[cluster]), torch.zeros_like(row)))
            starts[-1] += 1
        else:
            mass, centre, scatter = moments[start + bmu]
            step = (row - centre).nan_to_num()
            mass += known
            centre += step / mass.clamp(min=1)
            scatter += step.square() * (1 - 1 / mass.clamp(min=1))
        if starts[-1] == len(moments) or signals[CUSUM] > limits.threshold:
            break
    return np.array(bmus, np.int64), np.array(readings).T


def learn_fuzzily(
    rows: np.ndarray, layer: FuzzyLayer, rule: FuzzyRule
) -> tuple[np.ndarray, np.ndarray, bool]:
    moments, wins, counts, histogram, drift = map(torch.from_numpy, layer)
    clusters, readings, ripe = [], [], False
    for row in torch.tensor(rows):
        (shown, used), known = counts.tolist(), ~row.isnan()
        mass, centres, scatter = moments[:used].unbind(1)
        distances = squared_distances(row[None], centres)[0]
        widths, held = (scatter / mass.clamp(min=1e-300)).sum(1), mass.mean(1)
        cluster, distance = _lowest(distances[:shown])
        ratio = float(distance / widths[cluster]) if distance > 0 else 0.0
        if widths[cluster] > 0:
            histogram[min(int((1 - 1 / (1 + ratio)) * len(histogram) * TIE), len(histogram) - 1)] += 1
            drift += (float(ratio > rule.outlier) - drift) / DRIFT_ROWS
        clusters.append(cluster)
        readings.append((ratio, float(drift)))

        bmu, distance = _lowest(distances)
        usual = scatter.sum() / (held - 1).clamp(min=0).sum().clamp(min=1e-300)
        place = -1
        if used < len(moments) and distance > rule.far * max(widths[bmu], usual):
            place = used
            counts[1] += 1
        elif rule.swap and used > 1:
            costs = squared_distances(centres, centres) * held * held[:, None] / (held + held[:, None])
            costs[torch.ones(used, used, dtype=torch.bool).tril()] = torch.inf
            pair, cost = _lowest(costs.flatten())
            if cost * TIE < distance * held[bmu] / (held[bmu] + 1):
                first, place = divmod(pair, used)
                merged = pool(moments[[first, place]].numpy(), np.zeros(2, np.int64), 1)[0]
                moments[first], wins[first] = torch.from_numpy(merged), wins[first] + wins[place]
        moments[:used, MASS : SCATTER + 1 : 2] *= rule.fade
        if place >= 0:
            moments[place] = torch.stack((known, row.where(known, centres[bmu]), torch.zeros_like(row)))
            wins[place], bmu = 1, place
        else:
            steps = (row - centres).nan_to_num()
            if not rule.possibilistic:
                membership = memberships(distances[None], rule.fuzzifier)[0]
            else:
                if widths[bmu] == 0:
                    scatter[bmu], widths[bmu] = mass[bmu] * steps[bmu].square(), steps[bmu].square().sum()
                ratios = torch.where(distances == 0, 0, distances / widths)
                membership = 1 / (1 + ratios ** (1 / (rule.fuzzifier - 1)))
            pull = membership[:, None] ** rule.fuzzifier * known
            mass += pull
            shares = pull / mass.clamp(min=1e-300)
            centres += shares * steps
            scatter += pull * steps.square() * (1 - shares)
            wins[bmu] += 1
        if ripe := bool(bmu >= shown and moments[bmu, MASS].mean() >= rule.ripe):
            break
    return np.array(clusters, np.int64), np.array(readings).T, ripe


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    distances = squared_distances(torch.from_numpy(points), torch.from_numpy(centres))
    return (distances <= distances.amin(1, keepdim=True) * TIE).byte().argmax(1).numpy()


def pool(moments: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    pooled = torch.zeros(count, *moments.shape[1:], dtype=torch.float64)
    for group in np.unique(groups[groups >= 0]):
        mass, centre, scatter = torch.from_numpy(moments[groups == group]).unbind(1)
        total = mass.sum(0)
        base = centre.gather(0, mass.argmax(0, keepdim=True))[0]  # equal centres then pool to no scatter
        mean = (base + (mass * (centre - base)).sum(0) / total).where(total > 0, centre[-1])
        pooled[group] = torch.stack((total, mean, (scatter + mass * (centre - mean).square()).sum(0)))
    return pooled.numpy()


def ward(centres: np.ndarray, mass: np.ndarray, scatter: np.ndarray, groups: np.ndarray) -> Forest:
    forest, count = unmerged(mass, scatter, centres.shape[1]), len(mass)
    points, weight, nodes = torch.tensor(centres), torch.tensor(mass), list(range(count))
    leaves, leaf_mass, members = points.clone(), weight.clone(), [[p] for p in range(count)]
    for group in np.unique(groups):
        apart = np.flatnonzero(groups == group).tolist()
        chain: list[int] = []
        while len(apart) > 1:
            # Follow nearest neighbours until two are each other's: no later merge can come between them.
            chain = chain or apart[:1]
            a = chain[-1]
            others = chain[-2:-1] + [other for other in apart if other not in chain]
            pair_mass = weight[a] * weight[others] / (weight[a] + weight[others])
            place, cost = _lowest(pair_mass * (points[others] - points[a]).square().sum(1))
            if len(chain) == 1 or place > 0:
                chain.append(others[place])
                continue
            a, b = sorted((chain.pop(), chain.pop()))
            forest.lines[b] = (points[b] - points[a]).numpy()
            axis = torch.nn.functional.normalize(points[b] - points[a], dim=0, eps=1e-300)
            for side in (a, b):
                offsets = (leaves[members[side]] - points[side]) @ axis
                forest.along[b] += float(leaf_mass[members[side]] @ offsets.square())
            members[a] += members[b]
            weight[a] += weight[b]
            points[a] += weight[b] / weight[a] * (points[b] - points[a])
            forest.into[b], forest.cost[b], forest.children[:, b] = a, cost, (nodes[a], nodes[b])
            forest.mass[count + b] = weight[a]
            forest.scatter[count + b] = forest.scatter[nodes[a]] + forest.scatter[nodes[b]] + cost
            forest.hidden[count + b] = forest.hidden[nodes[a]] + forest.hidden[nodes[b]]
            nodes[a] = count + b
            apart.remove(b)
    return forest


def _lowest(values: Tensor) -> tuple[int, float]:
    least = float(values.min())
    return int((values <= least * TIE).nonzero()[0]), least
