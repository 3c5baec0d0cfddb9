"""Genetic start, gradient finish: evolution finds a module's first weights, and backpropagation goes on."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from gsom import ga
from gsom.devices import Seed, make_generator
from gsom.errors import InputError, SettingError, require_count, require_number
from gsom.networks.genome import Genome, Inputs, Loss, as_arguments, in_mode
from gsom.networks.options import STOPPING_RULES, SearchOptions, StartOptions
from gsom.types import Values

MakeOptimizer = Callable[..., torch.optim.Optimizer]

# A guess at the activations that one forward pass may hold: 256 MB of float32 for its widest layer.
_MOST_ACTIVATIONS = 2**26
# The first generation's layers are this many times as wide in spread as 1 / sqrt(fan-in).
_GAINS = (0.5, 4.0)
# The default bound. A wider one does not widen the first generation or the mutations.
_REACH = 10.0
_GENERATIONS = 20


@dataclass(frozen=True)
class Training:
    """What `train` did.

    Args:
        start: The result of the genetic start, whose fitness is minus the loss.
        losses: `(steps + 1,)`: the loss before each step of the gradient finish, and after the last.

    Examples:
        >>> rows = torch.tensor([[0.0], [1.0]])
        >>> training = train(nn.Linear(1, 1), nn.MSELoss(), rows, 2 * rows, steps=10)
        >>> training.start.generations, training.losses.shape
        (20, torch.Size([11]))
    """

    start: ga.Result
    losses: Tensor


def train(
    module: nn.Module,
    loss: Loss,
    inputs: Inputs,
    targets: Tensor,
    *,
    bound: float = 10.0,
    steps: int = 500,
    learning_rate: float = 0.01,
    optimizer: MakeOptimizer = torch.optim.Adam,
    random_state: Seed = 0,
    **options: Unpack[StartOptions],
) -> Training:
    """Train a network by `genetic_start` and then `gradient_finish`. A failed run leaves it as it was.

    Args:
        module: The network. Its trainable weights change in place, on its own device.
        loss: A function of the module's output and `targets`, such as `nn.MSELoss()`. Its mean is lowered.
        inputs: What the module takes; a tuple is passed as several arguments.
        targets: What the loss compares the output with.
        bound: Every weight stays within `[-bound, bound]`.
        steps: Steps of the optimizer, each on all rows.
        learning_rate: The optimizer's `lr`.
        optimizer: Called with the weights and `lr`.
        random_state: The seed of both stages. None takes a fresh one.
        **options: Settings of `genetic_start`.

    Returns:
        The result of the genetic start, and the losses of the finish.

    Examples:
        >>> rows, line = torch.tensor([[0.0], [1.0]]), nn.Linear(1, 1)
        >>> training = train(line, nn.MSELoss(), rows, 2 * rows, steps=100)
        >>> line.weight.detach().round()
        tensor([[2.]])
    """
    require_count("steps", steps, 0)
    require_number("learning_rate", learning_rate, exclusive=True)
    with _restored_on_failure(module):
        start = genetic_start(
            module, loss, inputs, targets, bound=bound, random_state=random_state, **options
        )
        losses = gradient_finish(
            module,
            loss,
            inputs,
            targets,
            steps=steps,
            learning_rate=learning_rate,
            optimizer=optimizer,
            bound=bound,
            random_state=random_state,
        )
    return Training(start, losses)


@torch.no_grad()
def genetic_start(
    module: nn.Module,
    loss: Loss,
    inputs: Inputs,
    targets: Tensor,
    *,
    bound: float = 10.0,
    population: int = 64,
    generations: int | None = None,
    initial: Values | None = None,
    batch_size: int | None = None,
    random_state: Seed = 0,
    **options: Unpack[SearchOptions],
) -> ga.Result:
    """Evolve a network's weights, with minus the loss as fitness, and load the best into it.

    Args:
        module: The network. Its trainable weights change in place, on its own device.
        loss: A function of the module's output and `targets`, such as `nn.MSELoss()`. Its mean is lowered.
        inputs: What the module takes; a tuple is passed as several arguments.
        targets: What the loss compares the output with.
        bound: Every weight stays within `[-bound, bound]`.
        population: Chromosomes in a generation.
        generations: The most to score. None: 20, unless another setting says when to stop.
        initial: `(count, weights)`, the first generation. None: the module's own weights and random ones.
        batch_size: Chromosomes that share a forward pass. None: all, memory permitting.
        random_state: The seed. None takes a fresh one.
        **options: Other settings of `gsom.ga.evolve`, but for several objectives.

    Returns:
        The result of the search.

    Examples:
        >>> rows, line = torch.tensor([[0.0], [1.0]]), nn.Linear(1, 1)
        >>> start = genetic_start(line, nn.L1Loss(), rows, 2 * rows, target=-0.01)
        >>> line.weight.detach().round()
        tensor([[2.]])
    """
    require_number("bound", bound, exclusive=True)
    require_count("population", population, 2)
    if unknown := sorted(set(options) - set(SearchOptions.__annotations__)):
        raise SettingError(f"genetic_start has no setting {', '.join(unknown)}")
    if generations is None and all(options.get(rule) is None for rule in STOPPING_RULES):
        generations = _GENERATIONS
    genome = Genome(module)
    own = genome.read()
    encoding = ga.Reals(genome.genes, -bound, bound, dtype=torch.promote_types(own.dtype, torch.float32))
    generator = make_generator(random_state, own.device)
    seed = int(torch.randint(2**62, (), generator=generator, device=own.device))
    reach = min(bound, _REACH)
    tuned: dict[str, Any] = {"device": own.device}
    if options.get("crossover") != "differential":
        tuned |= {"tournament_size": 4, "mutation_scale": (0.003 * reach / bound, 0.5 * reach / bound)}
    if initial is None:
        initial = encoding.repair(_first_generation(genome, population, reach, generator).to(encoding.dtype))
    if batch_size is None:
        batch_size = max(1, _MOST_ACTIVATIONS // _activations(genome, inputs))
    result = ga.evolve(
        lambda chromosomes: -genome.losses(chromosomes, loss, inputs, targets),
        encoding,
        population=population,
        generations=generations,
        initial=initial,
        batch_size=batch_size,
        random_state=seed,
        **{**tuned, **options},
    )
    if not result.best_fitness.max().isfinite():
        raise InputError(
            "the loss is NaN or infinite for every chromosome; look for missing values in the data"
        )
    fitness = result.best_fitness.where(result.feasible | ~result.feasible.any(), -math.inf)
    genome.write(result.best.reshape(-1, genome.genes)[fitness.argmax()])
    return result


def gradient_finish(
    module: nn.Module,
    loss: Loss,
    inputs: Inputs,
    targets: Tensor,
    *,
    steps: int = 500,
    learning_rate: float = 0.01,
    bound: float = 10.0,
    optimizer: MakeOptimizer = torch.optim.Adam,
    random_state: Seed = 0,
) -> Tensor:
    """Backpropagate on all rows, and leave the network with the weights that had the lowest loss.

    Args:
        module: The network. Its trainable weights change in place, on its own device.
        loss: A function of the module's output and `targets`, such as `nn.MSELoss()`. Its mean is lowered.
        inputs: What the module takes; a tuple is passed as several arguments.
        targets: What the loss compares the output with.
        steps: Steps of the optimizer, each on all rows.
        learning_rate: The optimizer's `lr`.
        bound: Every weight stays within `[-bound, bound]`.
        optimizer: Called with the weights and `lr`.
        random_state: The seed of dropout. The global generator is left as it was.

    Returns:
        `(steps + 1,)`: the loss before each step, and after the last.

    Examples:
        >>> rows, line = torch.tensor([[0.0], [1.0]]), nn.Linear(1, 1)
        >>> losses = gradient_finish(line, nn.MSELoss(), rows, 2 * rows, steps=5)
        >>> bool(losses[-1] < losses[0])
        True
    """
    require_count("steps", steps, 0)
    require_number("learning_rate", learning_rate, exclusive=True)
    require_number("bound", bound, exclusive=True)
    genome = Genome(module)
    weights, best = list(genome.parameters.values()), genome.read()
    descent = optimizer(weights, lr=learning_rate)
    losses: list[Tensor] = []
    lowest = torch.tensor(math.inf, device=best.device)

    def measure() -> Tensor:
        descent.zero_grad()
        value = loss(module(*as_arguments(inputs)), targets).mean()
        value.backward()
        return value.detach()

    with (
        _restored_on_failure(module),
        _private_randomness(random_state, best.device),
        in_mode(module, training=True),
        torch.enable_grad(),
    ):
        for step in range(steps + 1):
            _clamp(weights, bound)
            present = genome.read()
            value = descent.step(measure) if step < steps else measure()  # type: ignore[arg-type]
            losses.append(torch.as_tensor(value))
            best, lowest = torch.where(value < lowest, present, best), lowest.fmin(losses[-1])
        descent.zero_grad()
        if not lowest.isfinite():
            raise InputError("the loss is NaN or infinite at every step; look for missing values in the data")
    genome.write(best)
    return torch.stack(losses)


def _first_generation(genome: Genome, population: int, reach: float, generator: torch.Generator) -> Tensor:
    """A network with few weights draws them across the range. That would saturate a larger one."""
    own, shape = genome.read(), (population - 1, genome.genes)
    if genome.genes <= population // 2:
        return torch.cat([own[None], own.new_empty(shape).uniform_(-reach, reach, generator=generator)])
    centres, spreads = [], []
    for value in genome.parameters.values():
        # Vectors may be biases or the gains of a norm, so they stay near their own values.
        matrix = value.ndim > 1 and value.numel() > 0
        centres.append(own.new_zeros(value.numel()) if matrix else value.detach().flatten())
        spreads.append(own.new_full((value.numel(),), value[0].numel() ** -0.5 if matrix else 0.1))
    gains = _GAINS[0] * (_GAINS[1] / _GAINS[0]) ** torch.linspace(0, 1, shape[0], device=own.device)[:, None]
    noise = torch.randn(shape, device=own.device, generator=generator)
    return torch.cat([own[None], torch.cat(centres) + noise * gains * torch.cat(spreads)])


def _activations(genome: Genome, inputs: Inputs) -> int:
    """The size of the largest output of any layer, for one chromosome."""
    sizes = [genome.genes]

    def note(_layer: nn.Module, _arguments: object, output: object) -> None:
        sizes.extend(
            part.numel()
            for part in (output if isinstance(output, tuple) else (output,))
            if torch.is_tensor(part)
        )

    layers = (layer for layer in genome.module.modules() if not isinstance(layer, torch.jit.ScriptModule))
    hooks = [layer.register_forward_hook(note) for layer in layers]
    try:
        with in_mode(genome.module, training=False):
            genome.module(*as_arguments(inputs))
    finally:
        for hook in hooks:
            hook.remove()
    return max(sizes)


@torch.no_grad()
def _clamp(weights: Iterable[Tensor], bound: float) -> None:
    for value in weights:
        value.clamp_(-bound, bound)


@contextmanager
def _private_randomness(random_state: Seed, device: torch.device) -> Iterator[None]:
    """Dropout takes no generator, so the global one is lent a private state and then put back."""
    state = make_generator(random_state, device).get_state()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        if device.type == "cuda":
            torch.cuda.set_rng_state(state, device)
        else:
            torch.set_rng_state(state)
        yield


@contextmanager
def _restored_on_failure(module: nn.Module) -> Iterator[None]:
    """A run that is refused or breaks leaves the module's weights and buffers as they were."""
    tensors = [*Genome(module).parameters.values(), *module.buffers()]
    before = [value.detach().clone() for value in tensors]
    try:
        yield
    except Exception:
        for value, saved in zip(tensors, before, strict=True):
            value.detach().copy_(saved)
        raise
