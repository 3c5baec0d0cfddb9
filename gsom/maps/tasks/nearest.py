"""Each row's several nearest neurons, for answers that blend them."""

import math

import torch
from torch import Tensor

from gsom.chunks import chunk_rows
from gsom.kernels.search import Codebook, Match, Query, distances, search

_ABREAST = 8  # neurons whose least distance stands for them in a first round


def nearest_neurons(rows: Tensor, codebook: Codebook, count: int, missing: bool) -> Match:
    """`(rows, count)` neurons and distances, nearest first; -1 and infinity with nothing to compare.

    Beyond the BMU alone, near ties may fall either way, so weights must fade out towards the last neuron.
    """
    if count == 1:
        return search(rows, codebook, Query.BMU, missing)
    metric, size = codebook.metric, codebook.grid.size
    weights = ((codebook.weights - metric.centre) * metric.stretch).T
    # |w|² - 2x·w over the features that a row has, as one product.
    products = torch.cat([-2 * weights, weights.square() if missing else weights.square().sum(0, True)])
    padding = -size % _ABREAST
    products = torch.nn.functional.pad(products, (0, padding))
    found = []
    for part in rows.split(max(chunk_rows(size, cuda=rows.is_cuda, cached=True), 128)):
        if metric.name == "euclidean" or (metric.name == "cosine" and not missing):
            placed = (part - metric.centre) * metric.stretch
            present = (~placed.isnan()).double() if missing else placed.new_ones(len(part), 1)
            table = torch.cat([placed.nan_to_num_(), present], 1) @ products
            table[:, size:] = math.inf
            least, neuron = _least(table, count)
            least = least.add_(placed.square_().sum(1, True)).clamp_min_(0).sqrt_().div_(metric.gain)
        else:
            least, neuron = distances(part, codebook, missing).topk(count, largest=False)
        if missing:
            empty = (part.isnan() | (metric.stretch == 0)).all(1, keepdim=True)
            neuron, least = neuron.masked_fill_(empty, -1), least.masked_fill_(empty, math.inf)
        found.append((neuron, least))
    return Match(*map(torch.cat, zip(*found, strict=True)))


def _least(table: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` of each row. Minima are far quicker, and the least values lie in the groups of least minima."""
    groups = table.shape[1] // _ABREAST
    if groups < 4 * count:
        return table.topk(count, largest=False)
    best = table.view(len(table), _ABREAST, groups).amin(1).topk(count, largest=False, sorted=False).indices
    places = (best[:, None] + groups * torch.arange(_ABREAST, device=table.device)[:, None]).flatten(1)
    least, place = table.gather(1, places).topk(count, largest=False)
    return least, places.gather(1, place)
