import copy
import inspect
import runpy
from pathlib import Path

import pytest
import torch
from sklearn.datasets import load_iris
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from gsom import ga, networks
from gsom.errors import InputError
from gsom.networks.options import SearchOptions

SHORT = {"population": 8, "generations": 3}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def small(device="cpu"):
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3)).to(device)


def iris(device="cpu"):
    X, y = (torch.tensor(part, device=device) for part in load_iris(return_X_y=True))
    return ((X - X.mean(0)) / X.std(0)).float(), y


class Awkward(nn.Module):
    """Buffers, dropout, a convolution, tied and frozen weights, and two arguments."""

    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.Flatten(), nn.Dropout())
        self.first, self.tied, self.frozen = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 1)
        self.tied.weight = self.first.weight
        self.frozen.requires_grad_(False)

    def forward(self, signal, offset):
        return self.frozen(self.tied(self.first(self.front(signal)))) + offset


class Branching(nn.Linear):
    def forward(self, rows):
        outputs = super().forward(rows)
        return outputs if outputs.sum() > 0 else -outputs


class Recurrent(nn.LSTM):
    def forward(self, rows):
        return super().forward(rows)[0]


def awkward(device="cpu"):
    signal, offset, targets = (torch.randn(shape).to(device) for shape in [(10, 2, 3), (10, 1), (10, 1)])
    return Awkward().to(device), mse_loss, (signal, offset), targets


def losses_one_by_one(module, chromosomes, loss, inputs, targets):
    module, losses = copy.deepcopy(module).eval(), []
    for chromosome in chromosomes:
        nn.utils.vector_to_parameters(chromosome.clone(), [p for p in module.parameters() if p.requires_grad])
        losses.append(loss(module(*inputs), targets))
    return torch.stack(losses)


def test_a_population_is_one_forward_pass(device):
    module, *task = awkward(device)
    genome, calls = networks.Genome(module), []
    chromosomes = torch.randn(6, genome.genes).to(device) / 3
    query = losses_one_by_one(module, chromosomes, *task)
    module.register_forward_hook(lambda *_: calls.append(1))
    found = genome.losses(chromosomes.view(2, 3, -1), *task)
    torch.testing.assert_close(found, query.view(2, 3), rtol=0.01, atol=0)
    assert (genome.genes, len(calls), module.training) == (15 + 6 + 42 + 6, 1, True)


@pytest.mark.parametrize("kind", [Branching, Recurrent])
def test_a_module_that_cannot_be_batched_is_scored_one_by_one(kind):
    module, task = kind(4, 2), (mse_loss, (torch.randn(5, 4),), torch.randn(5, 2))
    genome = networks.Genome(module)
    chromosomes, own = torch.randn(3, genome.genes), genome.read()
    with pytest.warns(RuntimeWarning, match="one by one"):
        found = genome.losses(chromosomes, *task)
    torch.testing.assert_close(found, losses_one_by_one(module, chromosomes, *task))
    assert genome.read().equal(own)


def test_the_best_chromosome_starts_backpropagation(device):
    module, (X, y) = small(device), iris(device)
    before = cross_entropy(module(X), y).item()
    training = networks.train(module, cross_entropy, X, y, steps=60, learning_rate=0.05, bound=1.5)
    assert training.losses[0].item() == pytest.approx(-training.start.best_fitness.item(), rel=0.01)
    assert training.losses[0] < before / 2
    assert cross_entropy(module(X), y).item() == pytest.approx(training.losses.min().item(), rel=1e-4)
    assert (module(X).argmax(1) == y).float().mean() > 0.96
    assert training.start.population.abs().max() <= 1.5
    assert networks.Genome(module).read().abs().max() == 1.5


def test_the_finish_is_plain_adam():
    module, (X, y) = small(), iris()
    twin, query = copy.deepcopy(module), []
    adam = torch.optim.Adam(twin.parameters(), lr=0.01)
    for _ in range(6):
        adam.zero_grad()
        query.append(cross_entropy(twin(X), y))
        query[-1].backward()
        adam.step()
    torch.testing.assert_close(
        networks.gradient_finish(module, cross_entropy, X, y, steps=5), torch.stack(query)
    )


def test_a_trained_module_is_not_made_worse():
    module, (X, y) = small(), iris()
    trained = networks.gradient_finish(
        module, cross_entropy, X, y, steps=5, learning_rate=1, optimizer=torch.optim.LBFGS
    )
    networks.train(module, cross_entropy, X, y, steps=3, learning_rate=50, **SHORT)
    assert cross_entropy(module(X), y) <= trained.min() + 1e-6


def test_a_seed_fixes_the_result_and_leaves_the_rest_alone(device):
    module, *task = awkward(device)
    module.front[1].eval()
    twin, frozen, state = copy.deepcopy(module), module.frozen.weight.clone(), torch.get_rng_state()
    networks.train(module, *task, steps=4, **SHORT)
    assert torch.get_rng_state().equal(state)
    torch.manual_seed(1)
    networks.train(twin, *task, steps=4, **SHORT)
    torch.testing.assert_close(module.state_dict(), twin.state_dict())
    assert module.frozen.weight.equal(frozen)
    assert module.training and not module.front[1].training


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions_and_several_searches(dtype):
    module, (X, y) = small().to(dtype), iris()
    result = networks.genetic_start(module, cross_entropy, X.to(dtype), y, searches=2, **SHORT)
    assert cross_entropy(module(X.to(dtype)), y).item() == pytest.approx(
        -result.best_fitness.max().item(), rel=0.02
    )


@pytest.mark.filterwarnings("ignore:a search saw")
@pytest.mark.parametrize("function", [networks.train, networks.gradient_finish])
def test_missing_values_are_refused_and_change_nothing(function):
    module, (X, y) = small(), iris()
    before = copy.deepcopy(module.state_dict())
    X[3, 1] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        function(module, cross_entropy, X, y, steps=2)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_a_module_without_weights_is_refused():
    with pytest.raises(InputError, match="no trainable weights"):
        networks.train(nn.Tanh(), mse_loss, torch.ones(1), torch.ones(1))


def test_the_xor_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "scripts/examples/xor.py"))
    assert "outputs [0, 1, 1, 0]" in capsys.readouterr().out


def test_a_budget_is_the_budget_and_every_other_setting_is_passed_on():
    rows = torch.tensor([[0.0], [1.0]])
    start = networks.genetic_start(nn.Linear(1, 1), nn.MSELoss(), rows, rows, max_evaluations=64 * 25)
    assert start.generations == 25
    own = set(inspect.signature(networks.genetic_start).parameters)
    left = set(inspect.signature(ga.evolve).parameters) - own - set(SearchOptions.__annotations__)
    assert left == {"fitness", "encoding", "objectives", "reference"}
