"""Row-by-row training: the one loop that is sequential by nature. `contract` describes the arguments."""

from torch import Tensor

from gsom.devices import moved
from gsom.grid import CPU
from gsom.kernels import backends
from gsom.kernels.online.contract import Breeding, Population, Rows, Tables
from gsom.kernels.online.torch_backend import around, to_unit_length
from gsom.kernels.search.contract import PackedMetric

__all__ = ["around", "costs", "to_unit_length", "train"]


def train(
    population: Population, rows: Rows, tables: Tables, metric: PackedMetric, breeding: Breeding | None
) -> None:
    """Learn from each row in turn, changing `population` and the operator selector in `breeding` in place."""
    arguments, device = (population, rows, tables, metric, breeding), population.genes.device
    if device.type == "cpu" or backends.chosen("online", "train", device, *arguments) != "torch":
        backends.run("online", "train", device, *arguments)
        return
    # The definition would make hundreds of launches a row. The CPU's loop gives the same bits.
    on_host = moved(arguments, CPU)
    backends.run("online", "train", CPU, *on_host)
    for own, trained in zip(_changed(population, breeding), _changed(on_host[0], on_host[4]), strict=True):
        own.copy_(trained)


def costs(genes: Tensor, rows: Rows, metric: PackedMetric) -> Tensor:
    """`(maps, rows, neurons)` distances, left squared if Euclidean."""
    arguments, device = (genes, rows, metric), genes.device
    if device.type == "cpu" or backends.chosen("online", "costs", device, *arguments) != "torch":
        return backends.run("online", "costs", device, *arguments)
    return backends.run("online", "costs", CPU, *moved(arguments, CPU)).to(device)


def _changed(population: Population, breeding: Breeding | None) -> tuple[Tensor, ...]:
    return (*population, breeding.slots, breeding.tally) if breeding else tuple(population)
