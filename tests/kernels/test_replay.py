"""A step that is replayed as a CUDA graph does what the step does."""

import pytest
import torch

from gsom import grid
from gsom.kernels.replay import Replay
from gsom.kernels.search import Codebook, PackedMetric, Query


def test_replays_add_up_as_calls_do(cuda):
    total, replay = torch.zeros(2, device=cuda), Replay()

    def step(values):
        total.mul_(2).add_(values.square())

    for number in range(4):
        replay(step, torch.full((2,), float(number), device=cuda))
    assert total.tolist() == [1 * 4 + 4 * 2 + 9] * 2


def test_a_step_that_waits_is_launched_call_by_call(stand_in, monkeypatch):
    monkeypatch.setattr(Replay, "_refused", False)
    total, replay = torch.zeros(1, device="cuda"), Replay()
    with pytest.warns(RuntimeWarning, match="cannot record"):
        for _ in range(3):
            replay(lambda values: total.add_(values).item(), torch.ones(1, device="cuda"))
    assert total.item() == 3


def test_a_recorded_search_outlives_the_cache_of_neighbours(stand_in, monkeypatch):
    pytest.importorskip("triton")
    from gsom.kernels.search import triton_backend

    class Kernel:
        launches = 0

        def run(self, *_):
            self.launches += 1

        def __getitem__(self, blocks):
            def launch(*arguments, **_):
                with torch._C.DisableTorchFunction():
                    stand_in.launch("kernel", self.run, arguments, {}, torch.device("cuda", 0))

            return launch

    monkeypatch.setattr(triton_backend, "pack_kernel", Kernel())
    monkeypatch.setattr(triton_backend, "search_kernel", Kernel())
    weights, replay = torch.eye(6, dtype=torch.float64, device="cuda"), Replay()
    codebook = Codebook(weights, grid.Grid(2, 3), PackedMetric.around(weights, "euclidean", weights.sum(0)))
    for number in range(3):
        if number == 2:
            grid._neighbour_table.cache_clear()
        replay(lambda rows: triton_backend.search(rows, codebook, Query.RIVALS, False), weights)
    assert triton_backend.search_kernel.launches == 4  # the stand-in runs a step to record it, and undoes it
