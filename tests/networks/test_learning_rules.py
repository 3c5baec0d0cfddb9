import itertools

import numpy as np
import pytest
import torch

from gsom import networks
from gsom.errors import InputError

CORNERS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])


def test_one_step_of_each_rule_by_hand():
    weights, x, y = torch.tensor([[1.0], [-1]]), torch.tensor([[3.0, 1]]), torch.tensor([[0.5]])
    assert networks.hebb_step(weights, x, rate=0.5).tolist() == [[4], [0]]
    assert networks.hebb_step(weights, x, rate=1, outputs=y).tolist() == [[2.5], [-0.5]]
    assert networks.oja_step(weights, x, rate=0.5).tolist() == [[2], [2]]
    assert networks.instar_step(weights, x, y, rate=0.5).tolist() == [[1.5], [-0.5]]
    assert networks.outstar_step(weights, x, y, rate=0.5).tolist() == [[0.25], [-0.25]]
    learned, thresholds = networks.perceptron_step(weights, torch.ones(1), x, torch.zeros(1, 1), rate=0.5)
    assert (learned.tolist(), thresholds.tolist()) == ([[-0.5], [-1.5]], [1.5])


@pytest.mark.parametrize("rows", [1, 4])
def test_the_perceptron_learns_every_function_of_two_bits_but_xor_and_its_negation(rows, device):
    tables = list(itertools.product((0, 1), repeat=4))
    inputs, targets = CORNERS.to(device), torch.tensor(tables, device=device).unsqueeze(2)
    weights, thresholds = torch.zeros(16, 2, 1, device=device), torch.zeros(16, 1, device=device)
    for _ in range(40):
        for x, y in zip(inputs.split(rows), targets.split(rows, dim=1), strict=True):
            weights, thresholds = networks.perceptron_step(weights, thresholds, x, y)
    wrong = (networks.perceptron_output(weights, thresholds, inputs) != targets).any(1)
    assert [table for table, failed in zip(tables, wrong, strict=True) if failed] == [
        (0, 1, 1, 0),
        (1, 0, 0, 1),
    ]


def test_hebb_grows_along_the_first_component_and_oja_settles_on_it(device):
    generator = np.random.default_rng(0)
    rows = (
        generator.normal(size=(3, 300, 4))
        * [2, 1, 0.5, 0.3]
        @ np.linalg.qr(generator.normal(size=(3, 4, 4))).Q
    )
    component = torch.tensor(np.linalg.svd(rows, full_matrices=False).Vh[:, :1], device=device)
    inputs = torch.tensor(rows, device=device)
    hebb = oja = torch.full((3, 4, 1), 0.1, dtype=torch.float64, device=device)
    for _ in range(150):
        hebb, oja = networks.hebb_step(hebb, inputs, rate=0.05), networks.oja_step(oja, inputs, rate=0.05)
    assert hebb.norm(dim=1).min() > 1e6
    for unit in (oja, hebb / hebb.norm(dim=1, keepdim=True)):
        assert (component @ unit).abs().flatten().tolist() == pytest.approx([1] * 3, abs=1e-5)


def test_instar_and_outstar_learn_the_mean_pattern_of_each_class(device):
    patterns = torch.rand(30, 5, generator=torch.Generator().manual_seed(0)).to(device)
    active = torch.eye(3, device=device).repeat(10, 1)
    means = patterns.view(10, 3, 5).mean(0)
    into, out_of = patterns.new_zeros(5, 3), patterns.new_zeros(3, 5)
    for _ in range(60):
        into = networks.instar_step(into, patterns, active, rate=1)
        out_of = networks.outstar_step(out_of, active, patterns, rate=1)
    torch.testing.assert_close((into.T, out_of), (means, means), atol=1e-3, rtol=0)


def test_shapes_that_would_broadcast_wrongly_are_refused():
    with pytest.raises(InputError, match=r"targets must have shape \(\.\.\., 4, 1\)"):
        networks.perceptron_step(torch.zeros(2, 1), torch.zeros(1), CORNERS, torch.zeros(4))
    with pytest.raises(InputError, match="inputs must have shape"):
        networks.oja_step(torch.zeros(3, 1), CORNERS, rate=0.1)
