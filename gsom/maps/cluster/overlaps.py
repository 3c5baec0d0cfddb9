"""Finds groups that overlap, as topics do.

They have no cheap cut, so the links peel them from a mixed core one by one, and no valley shows. Compact
cells, from k-means, show the valleys between them.
"""

import numpy as np

from gsom.maps.cluster.borders import CHANCE, CLEAR, LEAST_POINTS, NO_BORDER, SHALLOW, SPARSER
from gsom.maps.cluster.graph import join_all
from gsom.maps.cluster.patches import Patches, PatchTree
from gsom.maps.cluster.points import group_means
from gsom.maps.cluster.segments import k_means
from gsom.maps.cluster.tree import supported
from gsom.maps.cluster.valleys import Side, along_a_line

_CELL_COUNTS, _POINTS_A_CELL = (3, 5, 8, 12, 16, 24), 50
_HOPELESS = 8  # cells; if so many show nothing, more will not
_FIRM = 1.5  # evidence that a border needs to stand as it is, and that cells need to replace weaker ones
_WIDE = 1.3  # the share of a cell's links that go out, times √points; part of a plane figure has less
_WIDE_CHANCE = 2.65  # lower than for the links' tree, which tries hundreds of joins
_FEW_DIMENSIONS = 9  # uniform clouds of up to 7 showed false valleys; sentence embeddings have over 14
_ROUND = 0.45  # a cell's second deviation over its first; an arc has less


def part_overlaps(tree: PatchTree, patches: Patches) -> None:
    """Between firm borders, replace each branch of `tree` by a tree of cells if that has more evidence."""
    size, under = len(patches.mass), tree.leaves()
    firm = supported(tree.children, tree.evidence - _FIRM * (tree.evidence > 0))
    kept = tree.evidence * supported(*tree)
    tops = [node for node in tree.children[firm].ravel() if node < size or not firm[node - size]]
    for top in tops or [len(under) - 1]:
        some, inside = np.array(under[top]), set(under[top])
        slots = np.array([node for node in range(size, top + 1) if under[node][0] in inside], np.int64)
        if (better := _best_cells(patches, some, kept[slots - size].sum() + _FIRM)) is not None:
            tree.children[slots - size] = np.concatenate([some, slots])[better.children]
            tree.evidence[slots - size] = better.evidence


def _best_cells(patches: Patches, some: np.ndarray, to_beat: float) -> PatchTree | None:
    most, best, hope = min(patches.members[some].sum() // _POINTS_A_CELL, len(some) // 2), None, False
    for count in _CELL_COUNTS:
        if count > most or (count > _HOPELESS and not hope):
            break
        cell = np.unique(k_means(patches.centres[some], patches.mass[some], count), return_inverse=True)[1]
        top = _cell_tree(patches, some, cell)
        total = top.evidence[supported(*top)].sum()
        hope |= bool(total > 0)
        if total > to_beat:
            to_beat, best = total, (cell, top)
    return None if best is None else _grafted(patches, some, *best)


def _cell_tree(patches: Patches, some: np.ndarray, cell: np.ndarray) -> PatchTree:
    """Each join's evidence is the valley between the two cells with the firmest link across it."""
    member = np.eye(cell.max() + 1)[cell]
    links, members = member.T @ patches.links[some][:, some] @ member, patches.members[some] @ member
    volume = patches.volume[some] @ member
    children, _ = join_all(links, volume, group_means(patches.centres[some], patches.mass[some], cell))
    tree, leak = PatchTree(children, np.full(len(children), NO_BORDER)), 1 - links.diagonal() / volume
    strength, under = links * (1 / volume + 1 / volume[:, None]), tree.leaves()
    for join, (one, other) in enumerate(children):
        near, far = divmod(int(strength[under[one]][:, under[other]].argmax()), len(under[other]))
        pair = np.array([under[one][near], under[other][far]])
        if members[pair].min() >= LEAST_POINTS:
            sides = [patches.side(some[cell == each]) for each in pair]
            line = along_a_line(*sides)
            wide = (leak[pair] * np.sqrt(members[pair])).max() > _WIDE
            sparser = line.sparser() > SPARSER
            if wide or (sparser and all(_is_round(side.at) for side in sides)):
                # In few dimensions, two cells of a uniform cloud narrow where they meet, which looks like a
                # shallow valley although the points lie no farther apart.
                depth = SHALLOW if sparser or _dimensions(sides) > _FEW_DIMENSIONS else CLEAR
                tree.evidence[join] = max(line.valley(depth) - (_WIDE_CHANCE if wide else CHANCE), NO_BORDER)
    return tree


def _dimensions(sides: list[Side]) -> float:
    """How many directions the points spread in: the participation ratio of their variances."""
    scatter = np.atleast_2d(np.cov(np.concatenate([side.at - side.at.mean(0) for side in sides]).T))
    return float(scatter.trace() ** 2 / (np.square(scatter).sum() + 1e-300))


def _is_round(at: np.ndarray) -> bool:
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(at.T)))
    return bool(variances[-2:][0] > _ROUND**2 * variances[-1])


def _grafted(patches: Patches, some: np.ndarray, cell: np.ndarray, top: PatchTree) -> PatchTree:
    """The patches join within their cells, by their links, and then the cells join as in `top`."""
    parts, roots, made = [], [], len(some)
    for own in (np.flatnonzero(cell == each) for each in range(cell.max() + 1)):
        its = some[own]
        children, _ = join_all(patches.links[its][:, its], patches.volume[its], patches.centres[its])
        nodes = np.concatenate([own, made + np.arange(len(children))])
        parts.append(nodes[children])
        roots.append(nodes[-1])
        made += len(children)
    parts.append(np.concatenate([roots, made + np.arange(len(top.children))])[top.children])
    evidence = np.concatenate([np.full(made - len(some), NO_BORDER), top.evidence])
    return PatchTree(np.concatenate(parts), evidence)
