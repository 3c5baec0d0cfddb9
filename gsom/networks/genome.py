"""A module's trainable weights as one chromosome, and a whole population of them in one forward pass."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from gsom.errors import InputError

Loss = Callable[[Tensor, Tensor], Tensor]
Inputs = Tensor | tuple[Tensor, ...]


class Genome:
    """A network's weights laid end to end. Frozen ones are left out, and tied ones appear once.

    Args:
        module: The network.

    Attributes:
        genes: How many trainable weights it has.

    Examples:
        >>> genome = Genome(nn.Linear(2, 1))
        >>> genome.losses(torch.eye(3), nn.L1Loss(), torch.tensor([[5.0, 7.0]]), torch.zeros(1, 1))
        tensor([5., 7., 1.])
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.parameters = {name: value for name, value in module.named_parameters() if value.requires_grad}
        if not self.parameters:
            raise InputError("the module has no trainable weights")
        if any(nn.parameter.is_lazy(value) for value in self.parameters.values()):
            raise InputError("the module's lazy layers have no weights yet; run it once first")
        if not all(value.is_floating_point() for value in self.parameters.values()):
            raise InputError("the module's trainable weights must be real floating-point numbers")
        self._sizes = [value.numel() for value in self.parameters.values()]
        self.genes = sum(self._sizes)
        self._batched = True

    def read(self) -> Tensor:
        """Give the module's present weights.

        Returns:
            `(genes,)`.
        """
        return torch.cat([value.detach().flatten() for value in self.parameters.values()])

    @torch.no_grad()
    def write(self, chromosome: Tensor) -> None:
        """Copy weights into the module.

        Args:
            chromosome: `(genes,)`.
        """
        for name, value in self._split(chromosome).items():
            self.parameters[name].copy_(value)

    def losses(self, chromosomes: Tensor, loss: Loss, inputs: Inputs, targets: Tensor) -> Tensor:
        """Score many sets of weights in one forward pass, with the module in eval mode.

        Args:
            chromosomes: `(..., genes)`.
            loss: A function of the module's output and `targets`.
            inputs: What the module takes; a tuple is passed as several arguments.
            targets: What the loss compares the output with.

        Returns:
            `(...)`: the mean loss of each.
        """

        def one_loss(weights: dict[str, Tensor]) -> Tensor:
            return loss(functional_call(self.module, weights, inputs), targets).mean()

        population = chromosomes.flatten(0, -2) if chromosomes.ndim > 1 else chromosomes[None]
        with in_mode(self.module, training=False):
            refusal = None
            if self._batched:
                try:
                    return vmap(one_loss)(self._split(population)).view(chromosomes.shape[:-1])
                except torch.OutOfMemoryError:
                    raise
                except RuntimeError as error:
                    refusal = str(error).partition("\n")[0]
            # A real fault in the module or the loss is raised again here, and more plainly.
            losses = self._one_by_one(population, loss, inputs, targets)
        if refusal is not None:
            self._batched = False
            message = f"torch.func cannot batch this module ({refusal}); scoring one by one, which is slower"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return losses.view(chromosomes.shape[:-1])

    @torch.no_grad()
    def _one_by_one(self, population: Tensor, loss: Loss, inputs: Inputs, targets: Tensor) -> Tensor:
        """Through the module's own weights, which works even where torch.func does not, as in TorchScript."""
        own, losses = self.read(), []
        try:
            for chromosome in population:
                self.write(chromosome)
                losses.append(loss(self.module(*as_arguments(inputs)), targets).mean())
        finally:
            self.write(own)
        return torch.stack(losses)

    def _split(self, chromosomes: Tensor) -> dict[str, Tensor]:
        if chromosomes.shape[-1] != self.genes:
            raise InputError(f"the module has {self.genes} trainable weights, not {chromosomes.shape[-1]}")
        parts = zip(self.parameters.items(), chromosomes.split(self._sizes, dim=-1), strict=True)
        return {name: part.reshape((*part.shape[:-1], *like.shape)).to(like) for (name, like), part in parts}


def as_arguments(inputs: Inputs) -> tuple[Tensor, ...]:
    return inputs if isinstance(inputs, tuple) else (inputs,)


@contextmanager
def in_mode(module: nn.Module, *, training: bool) -> Iterator[None]:
    """Switch every layer to training or eval mode, and each back to its own afterwards."""
    modes = {layer: layer.training for layer in module.modules()}
    module.train(training)
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode
