import pytest
import torch

from gsom.devices import make_generator
from gsom.maps.genetic.operator_selector import OperatorSelector, named_wheel
from gsom.maps.genetic.settings import APPROACHES, Genetics


def scalars(selector):
    return named_wheel(selector.genetics, selector.slots[0].tolist(), *selector.tally[0].tolist())


def test_one_named_approach_is_always_drawn(device):
    selector = OperatorSelector.start(Genetics(strategy="same_ring_mate"), device)
    drawn = selector.draw(500, make_generator(0, device))
    selector.reward(drawn, drawn < 0)
    assert (drawn == 1).all()
    assert scalars(selector)["genetic/share/same_ring_mate"] == 1


def test_turns_go_on_across_batches(device):
    selector, generator = (
        OperatorSelector.start(Genetics(strategy="in_turn"), device),
        make_generator(0, device),
    )
    first = selector.draw(6, generator)
    selector.reward(first, first == 0)
    assert first.tolist() + selector.draw(3, generator).tolist() == [[0, 1, 2, 3, 0, 1], [2, 3, 0]]


def test_draws_follow_each_maps_slots(device):
    selector = OperatorSelector.start(Genetics(approaches=APPROACHES), device, maps=2)
    selector.slots[1] = torch.tensor([1.0, 2, 3, 4])
    drawn = selector.draw(20_000, make_generator(0, device)).cpu()
    assert (drawn[0].bincount() / 20_000).tolist() == pytest.approx([0.25] * 4, abs=0.015)
    assert (drawn[1].bincount() / 20_000).tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.015)


@pytest.mark.parametrize(
    ("strategy", "slots"), [("roulette", [1 / 1.1, 1.1**0.5, 1.1**0.5, 1]), ("random", [1] * 4)]
)
def test_a_large_batch_moves_slots_by_success_rate(device, strategy, slots):
    selector = OperatorSelector.start(Genetics(approaches=APPROACHES, strategy=strategy), device)
    approaches = torch.tensor([0, 1, 2, -1], device=device).repeat_interleave(1000)
    selector.reward(approaches, (approaches != 0) & (torch.arange(4000, device=device) % 100 == 0))
    assert selector.slots[0].tolist() == pytest.approx(slots)
    assert selector.tally[0].tolist() == [[1000, 1000, 1000, 0], [0, 10, 10, 0]]
    assert scalars(selector)["genetic/success/same_ring_mate"] == 0.01


def test_slots_stay_within_their_limits(device):
    selector, approaches = (
        OperatorSelector.start(Genetics(approaches=APPROACHES), device),
        torch.arange(4, device=device),
    )
    selector.reward(approaches, approaches < 0)
    assert selector.slots[0].tolist() == [1, 1, 1, 1]
    for _ in range(30):
        selector.reward(approaches, approaches == 2)
    assert selector.slots[0].tolist() == [0.1, 0.1, 10, 0.1]
