"""Batch fuzzy and possibilistic c-means. A pass gives sums that add up, so memory does not grow with rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsom.callbacks import Record
from gsom.fuzzy.membership import MembershipFunction
from gsom.fuzzy.micro_clusters import partition
from gsom.kernels.fuzzy import Sums, c_means_sums, graded_sums, squared_distances
from gsom.kernels.stream import CENTRE

FUZZIFIER_LADDER = (2.0, 1.7, 1.5, 1.35, 1.25, 1.17, 1.1, 1.05, 1.02)
_SEED_ROWS, _TRIAL_ROWS = 1024, 8192


class Validity(NamedTuple):
    """How good a fuzzy partition is."""

    objective: float  # Σ u^β·d²
    partition_coefficient: float  # mean Σ u²: from 1 / clusters (no structure) to 1 (crisp)
    modified_partition_coefficient: float  # the same, from 0 to 1
    xie_beni: float  # objective / (rows · least squared distance between centres): lower is better


class Solution(NamedTuple):
    centres: Tensor  # (clusters, features)
    widths: Tensor  # (clusters,): μ = Σ u^β·d² / Σ u^β
    validity: Validity
    steps: int
    converged: bool


class Fit(NamedTuple):
    solution: Solution
    fuzzifier: float
    passes: int


def fit(
    rows: Tensor,
    weight: Tensor | None,
    centres: Tensor,
    fuzzifier: float | None,
    generator: torch.Generator,
    *,
    steps: int,
    tolerance: float,
    possibilistic: bool,
    tell: Callable[[Record], None],
) -> Fit:
    """Fuzzy c-means from `centres`, then equation 9 if `possibilistic`. A fuzzifier of None is chosen."""
    fuzzifier, passes = fuzzifier or safe_fuzzifier(rows, weight, centres, generator), 0

    def after_step(objective: float, move: float) -> None:
        nonlocal passes
        tell(Record(passes, {"objective": objective, "centre_move": move}))
        passes += 1

    settle = partial(solve, rows, weight, steps=steps, tolerance=tolerance, after_step=after_step)
    solution = settle(centres, fuzzifier)
    if possibilistic:
        solution = settle(solution.centres, fuzzifier, widths=solution.widths)
    return Fit(solution, fuzzifier, passes)


def solve(
    rows: Tensor,
    weight: Tensor | None,
    centres: Tensor,
    fuzzifier: float,
    *,
    steps: int,
    tolerance: float = 0.0,
    widths: Tensor | None = None,
    moving: int | None = None,
    after_step: Callable[[float, float], None] | None = None,
) -> Solution:
    """Step until no centre moves by `tolerance` of the clusters' radius. With `steps=0`, only measure.

    Rows that are not on the centres' device go there a chunk at a time.
    With `widths`, the steps are the possibilistic ones of equation 9; validity is that of c-means either
    way. Only the first `moving` features of a centre move. `after_step` gets the objective and the move.
    """
    taken, converged = 0, False
    while taken < steps and not converged:
        sums = _sums(rows, weight, centres, fuzzifier, widths)
        step = torch.where(sums.mass > 0, sums.pull / sums.mass, 0)
        step[:, step.shape[1] if moving is None else moving :] = 0
        stepped = centres + step
        travel = (stepped - centres).square().sum(1)
        if widths is not None:
            widths = (_widths(sums) - travel).clamp(min=0)  # the scatter about the new centre
        figures = torch.stack((sums.error.sum(), sums.totals.sum(), travel.max())).tolist()
        move = math.sqrt(figures[2] * figures[1] / figures[0]) if figures[0] else 0.0
        centres, taken, converged = stepped, taken + 1, move < tolerance
        if after_step:
            after_step(figures[0], move)
    sums, count = _sums(rows, weight, centres, fuzzifier, None), len(centres)
    objective, total = float(sums.error.sum()), float(len(rows) if weight is None else weight.sum())
    crispness, closest = float(sums.crispness) / total, float(separations(centres).min())
    validity = Validity(
        objective,
        crispness,
        1 - count * (1 - crispness) / (count - 1) if count > 1 else 1.0,
        math.nan if count == 1 else objective / total / closest if closest else math.inf,
    )
    return Solution(centres, _widths(sums) if widths is None else widths, validity, taken, converged)


def separations(centres: Tensor) -> Tensor:
    """`(clusters,)`: the squared distance from each centre to the next."""
    return squared_distances(centres, centres).fill_diagonal_(torch.inf).amin(1)


def collapsed(solution: Solution) -> int:
    """How many centres all but lie on another. Real neighbours are at least width / features apart."""
    return int(
        (separations(solution.centres) <= solution.widths * 0.1 / max(solution.centres.shape[1], 10)).sum()
    )


def crowded(start: Tensor, centres: Tensor) -> bool:
    """Whether the closest centres have come within half of their first distance: a collapse has begun."""
    return bool(separations(centres).min() < separations(start).min() / 4)


def seeds(rows: Tensor, weight: Tensor | None, count: int, generator: torch.Generator) -> Tensor:
    """Centres, on the CPU, from a Ward tree over a sample, in an order that is not the rows'."""
    sample, shares = _sample(rows, weight, max(_SEED_ROWS, 8 * count), generator)
    points = sample.double().numpy(force=True)
    present = ~np.isnan(points)
    points = np.where(present, points, np.nansum(points, 0) / np.maximum(present.sum(0), 1))
    mass = np.ones_like(points) * (
        1 if shares is None else (shares / shares.max()).numpy(force=True)[:, None]
    )
    centres = partition(np.stack((mass, points, np.zeros_like(points)), 1), count)[1][:, CENTRE]
    return torch.from_numpy(centres[np.lexsort(centres.T[::-1])])


def safe_fuzzifier(rows: Tensor, weight: Tensor | None, centres: Tensor, generator: torch.Generator) -> float:
    """The first of `FUZZIFIER_LADDER` at which a sample keeps the centres apart."""
    sample, shares = _sample(rows, weight, max(_TRIAL_ROWS, 64 * len(centres)), generator)
    sample, shares = sample.to(centres.device), shares if shares is None else shares.to(centres.device)
    start = solve(sample, shares, centres, FUZZIFIER_LADDER[-1], steps=20, tolerance=1e-2).centres
    for fuzzifier in FUZZIFIER_LADDER[:-1]:
        trial = start
        for _ in range(10):
            trial, *_, converged = solve(sample, shares, trial, fuzzifier, steps=20, tolerance=1e-4)
            if converged or crowded(start, trial):
                break
        if not crowded(start, trial):
            return fuzzifier
    return FUZZIFIER_LADDER[-1]


def _sample(
    rows: Tensor, weight: Tensor | None, size: int, generator: torch.Generator
) -> tuple[Tensor, Tensor | None]:
    """One row from each of `size` equal runs, drawn on the CPU so that every device gets the same."""
    usable = None if weight is None else weight.nonzero()[:, 0]
    total = len(rows if usable is None else usable)
    edges = torch.arange(min(size, total) + 1) * total // min(size, total)
    offsets = torch.rand(len(edges) - 1, generator=generator, dtype=torch.float64) * edges.diff()
    picks = (edges[:-1] + offsets.long()).to(rows.device)
    picks = picks if usable is None else usable[picks]
    return rows[picks], None if weight is None else weight[picks]


def _sums(
    rows: Tensor, weight: Tensor | None, centres: Tensor, fuzzifier: float, widths: Tensor | None
) -> Sums:
    if widths is None:
        return c_means_sums(rows, weight, centres, fuzzifier)
    function = MembershipFunction("cauchy", fuzzifier)
    return graded_sums(rows, weight, centres, fuzzifier, lambda d: function.of_distances(d, widths))


def _widths(sums: Sums) -> Tensor:
    return torch.where(sums.totals > 0, sums.error / sums.totals, 0)
