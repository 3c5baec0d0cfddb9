"""The compiled row loops against the torch definition, fed the same draws."""

import os
from dataclasses import replace
from functools import partial

import pytest
import torch
from reference import metric_of

from gsom.devices import make_generator
from gsom.grid import Grid
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.settings import Genetics
from gsom.maps.train import online, published
from gsom.maps.train.online import Chunk, Stage

ROULETTE, IN_TURN = Genetics.published(), Genetics.published("in_turn")
CASES = {
    "paper": (Grid(3, 4), "euclidean", True, IN_TURN),
    "roulette": (Grid(4, 3, "hexagonal", toroidal=True), "cosine", False, ROULETTE),
    "crossover": (Grid(3, 3, "hexagonal"), "manhattan", False, replace(IN_TURN, operators=("crossover",))),
    "flip": (Grid(1, 9), "chebyshev", False, replace(ROULETTE, operators=("bit_flip",), strategy="any_mate")),
    "plain": (Grid(7, 3, toroidal=True), "euclidean", False, None),
}


def hat(squared_distance):
    return (1 - squared_distance / 2) * (squared_distance / -0.5).exp() * (1 + 9 * (squared_distance > 2))


def one_epoch(device, grid, metric, unit_length, genetics, maps, rows, features, seed=0):
    generator = make_generator(seed, torch.device("cpu"))
    draw = partial(torch.rand, dtype=torch.float64, generator=generator)
    weights, values, multipliers = (
        draw(maps, grid.size, features) - 0.5,
        draw(rows, features) - 0.5,
        draw(features),
    )
    values[1::3, 0] = torch.nan
    sample_weight = 2 * draw(rows) * (torch.arange(rows) != 2)
    chunks = [Chunk(values[:2], sample_weight[:2]), Chunk(values[2:], sample_weight[2:])]
    stages = [Stage(partial(published.cut_off_gaussian, sigma=max(grid.shape) / 1.5), 0.5), Stage(hat, 0.3)]
    arguments = (
        weights.to(device),
        chunks,
        rows,
        grid,
        stages,
        metric_of(metric, multipliers, None, unit_length),
    )
    if genetics is None:
        return [online.train_epoch(*arguments)]
    selector = OperatorSelector.start(genetics, device, maps)
    return [published.train_epoch(*arguments, selector, generator), selector.slots, selector.tally]


def assert_equals_definition(monkeypatch, device, *case, **sizes):
    found = one_epoch(device, *case, **sizes)
    with monkeypatch.context() as patch:
        patch.setenv("GSOM_BACKEND", "torch")
        for part, expected in zip(found, one_epoch(device, *case, **sizes), strict=True):
            torch.testing.assert_close(part, expected, rtol=0, atol=0)


def interpreted():
    return os.environ["GSOM_BACKEND"] == "triton" and os.environ.get("TRITON_INTERPRET") == "1"


@pytest.mark.parametrize("backend_device", ["numba", "triton"], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_compiled_loops_equal_the_definition_to_the_bit(monkeypatch, backend_device, name):
    if interpreted():  # which is slow, so small blocks stand in for large maps
        monkeypatch.setattr(
            "gsom.kernels.online.triton_backend.BLOCK", 8 if name in ("paper", "plain") else 16
        )
        maps = 2 if name in ("crossover", "plain") else 1
        sizes = {"maps": maps, "rows": 5, "features": 9 if name == "plain" else 3}
    else:
        sizes = {"maps": 3, "rows": 30, "features": 11}
    assert_equals_definition(monkeypatch, backend_device, *CASES[name], **sizes)


@pytest.mark.parametrize("backend_device", ["numba", "triton"], indirect=True)
@pytest.mark.parametrize(("grid", "features"), [(Grid(1, 1), 1), (Grid(2, 1), 2), (Grid(37, 31), 21)])
def test_the_smallest_maps_and_one_of_several_blocks(monkeypatch, backend_device, grid, features):
    if interpreted() and grid.size > 1:
        pytest.skip("too slow in the interpreter")
    sizes = {"maps": 2, "rows": 4 if interpreted() else 24, "features": features}
    assert_equals_definition(monkeypatch, backend_device, grid, "euclidean", True, IN_TURN, **sizes)
