"""The evidence that the two sides of a join are separate clusters, and not parts of one.

There are two signs of a border. At a neck, the sides have far weaker links to each other than each has
across its own weakest cut. In a valley, rows thin out between the sides by more than chance. Evidence is
counted beyond what the best cut of a single blob shows, so that above 0 it speaks for a border.
"""

import numpy as np

from gsom.maps.cluster.graph import join_all
from gsom.maps.cluster.patches import Patches, PatchTree
from gsom.maps.cluster.valleys import Side, along_a_line, from_the_border

NO_BORDER = -1.0  # the least evidence, so that one poor join cannot hide the borders below it
CHANCE = 3.0  # the deepest valley that blobs and uniform clouds of 150 to 10,000 rows showed
SHALLOW, CLEAR, _DEEP = 0.9, 0.7, 0.25  # a valley's density, as a share of the peaks'
LEAST_POINTS = 3
_LEAKY = 0.6  # a side with more than this share of its links going out is no cluster, so not worth weighing
_STRAY_LINKS = 0.2  # added to a cut, so that a few rows cannot prove a neck
# Chosen together, on two thirds of the benchmark's battery and on data with no clusters:
_NECK, _SURE_NECK = 0.75, 1.7  # logarithms of a side's own weakest cut over the cut between the sides
_NECK_WORTH, _NECK_CHANCE = 0.4, 3.5
SPARSER = 0.4


def weighed_tree(patches: Patches) -> PatchTree:
    """Join the patches by their links, and weigh the evidence at each join, from the leaves up."""
    children, cuts = join_all(patches.links, patches.volume, patches.centres)
    tree, size = PatchTree(children, np.full(len(cuts), NO_BORDER)), len(patches.mass)
    under = tree.leaves()
    totals = np.zeros((len(under), 4))
    totals[:size] = np.column_stack(
        [patches.volume, patches.links.diagonal(), patches.link_count, patches.members]
    )
    volume, inside, link_count, members = totals.T
    # What it costs to halve each node; or, if it holds borders, its most fragile cluster.
    halving, support = inside.clip(1e-300) / 4, np.zeros(len(under))
    for node, pair, cut in zip(range(size, len(under)), tree.children, cuts, strict=True):
        totals[node] = totals[pair].sum(0)
        inside[node] += 2 * cut
        leak = 1 - inside[pair] / volume[pair]
        if members[pair].min() >= LEAST_POINTS and leak.max() < _LEAKY:
            neck = np.log(halving[pair] / (cut + _STRAY_LINKS * volume[pair] / link_count[pair])).min()
            sides = patches.side(under[pair[0]]), patches.side(under[pair[1]])
            tree.evidence[node - size] = max(_evidence(*sides, neck), NO_BORDER)
            if support[pair].any() and tree.evidence[node - size] < 0:
                # A valley beside a mixture of clusters shows only against the one that it faces.
                line = along_a_line(*map(patches.side, _facing(tree, under, support, pair, patches)))
                tree.evidence[node - size] = max(
                    tree.evidence[node - size], line.valley(CLEAR) - _NECK_CHANCE
                )
        support[node] = max(0, tree.evidence[node - size] + support[pair].sum())
        evenly = cut * (volume[node] / volume[pair]).sum() / 4
        halving[node] = halving[pair].min() if support[node] else max(evenly, 1e-300)
    return tree


def _facing(
    tree: PatchTree, under: list[list[int]], support: np.ndarray, pair: np.ndarray, patches: Patches
) -> list[list[int]]:
    """The patches of one cluster from each side, found by following the strongest links across."""
    nodes = pair.tolist()
    for side in (0, 1):
        across = patches.links[under[nodes[1 - side]]].sum(0)
        while support[nodes[side]]:
            children = tree.children[nodes[side] - len(across)]
            nodes[side] = children[np.argmax([across[under[child]].sum() for child in children])]
    return [under[node] for node in nodes]


def _evidence(one: Side, other: Side, neck: float) -> float:
    """A thin, bent shape such as a ring shows shallow valleys too, so something else must confirm one."""
    line = along_a_line(one, other)
    valley = line.valley(SHALLOW)
    confirmed = valley > CHANCE + NO_BORDER and line.sparser() > SPARSER
    found = [valley * confirmed - CHANCE]
    if neck > _NECK:
        valley = max(valley, from_the_border(one, other).valley(SHALLOW))
        found += [valley + _NECK_WORTH * neck - _NECK_CHANCE, neck - _SURE_NECK]
    else:
        found.append(from_the_border(one, other).valley(_DEEP) - CHANCE)
    return max(found)
