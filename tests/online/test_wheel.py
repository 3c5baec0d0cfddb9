import pytest
import torch

from gsom.devices import make_generator
from gsom.maps.genetics import Genetics
from gsom.maps.wheel import Wheel


def test_one_named_approach_is_always_drawn(device):
    wheel = Wheel.start(Genetics(strategy="same_ring_mate"), device)
    drawn = wheel.draw(500, make_generator(0, device))
    wheel.reward(drawn, drawn < 0)
    assert (drawn == 1).all()
    assert wheel.scalars()["genetic/share/same_ring_mate"] == 1


def test_turns_go_on_across_batches(device):
    wheel, generator = Wheel.start(Genetics(strategy="in_turn"), device), make_generator(0, device)
    first = wheel.draw(6, generator)
    wheel.reward(first, first == 0)
    assert first.tolist() + wheel.draw(3, generator).tolist() == [[0, 1, 2, 3, 0, 1], [2, 3, 0]]


def test_draws_follow_each_maps_slots(device):
    wheel = Wheel.start(Genetics(), device, maps=2)
    wheel.slots[1] = torch.tensor([1.0, 2, 3, 4])
    drawn = wheel.draw(20_000, make_generator(0, device)).cpu()
    assert (drawn[0].bincount() / 20_000).tolist() == pytest.approx([0.25] * 4, abs=0.015)
    assert (drawn[1].bincount() / 20_000).tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.015)


@pytest.mark.parametrize(
    ("strategy", "slots"), [("roulette", [1 / 1.1, 1.1**0.5, 1.1**0.5, 1]), ("random", [1] * 4)]
)
def test_a_large_batch_moves_slots_by_success_rate(device, strategy, slots):
    wheel = Wheel.start(Genetics(strategy=strategy), device)
    approaches = torch.tensor([0, 1, 2, -1], device=device).repeat_interleave(1000)
    wheel.reward(approaches, (approaches != 0) & (torch.arange(4000, device=device) % 100 == 0))
    assert wheel.slots[0].tolist() == pytest.approx(slots)
    assert wheel.tally[0].tolist() == [[1000, 1000, 1000, 0], [0, 10, 10, 0]]
    assert wheel.scalars()["genetic/success/same_ring_mate"] == 0.01


def test_slots_stay_within_their_limits(device):
    wheel, approaches = Wheel.start(Genetics(), device), torch.arange(4, device=device)
    wheel.reward(approaches, approaches < 0)
    assert wheel.slots[0].tolist() == [1, 1, 1, 1]
    for _ in range(30):
        wheel.reward(approaches, approaches == 2)
    assert wheel.slots[0].tolist() == [0.1, 0.1, 10, 0.1]
