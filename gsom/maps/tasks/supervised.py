"""From a trained map and labels to a readout. Rows that it has not used choose how much it smooths."""

import math
from dataclasses import replace

import torch
from torch import Generator, Tensor

from gsom.chunks import chunk_rows
from gsom.maps import queries
from gsom.maps.fitted import FittedMap
from gsom.maps.metric import Metric
from gsom.maps.rows import Rows, first_of_each
from gsom.maps.scaling import scaled
from gsom.maps.tasks.lvq import STEPS, sharpened
from gsom.maps.tasks.outputs import Labels, bmu_readout
from gsom.maps.tasks.readout import Readout
from gsom.maps.wild_values import quantiles

NEIGHBOURS = 16  # 8 cost 0.005 of AUC on noisy labels, and 32 gain nothing
_SMOOTHINGS = (0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 4.0)
_JUDGES, _JUDGE_CELLS = 8192, 2**23  # the most rows that choose
_HELD_OUT = 5  # one row in so many judges a trial of sharpening
_WORTH_BLENDING = (
    0.99  # blending makes a prediction several times slower, so it must lower the error this far
)


def fit_readout(
    fitted: FittedMap,
    bmus: Tensor,
    labels: Labels,
    smoothing: float | None,
    sharpen: bool,
    generator: Generator,
) -> Readout:
    """`bmus` are those of the rows on `fitted`. A `smoothing` of None is chosen."""
    judges = _judges(labels, generator)
    if not sharpen:
        return _smoothed(fitted, bmus, labels, judges, smoothing)
    # Sharpening fits the labels, noise and all, so the smoothing is judged by rows that a trial has not seen.
    unseen = judges[_some(labels, judges)]
    if smoothing is None and sum(labels.rows.group.all_gather_json(len(unseen))):
        rest = labels.without(unseen)
        moved = sharpened(fitted, bmus, rest, STEPS // 2, generator)
        trial = _smoothed(moved, queries.bmus(moved, labels.rows), rest, unseen, None, labels)
    else:
        trial = _smoothed(fitted, bmus, labels, judges, smoothing)
    moved = sharpened(fitted, bmus, labels, STEPS, generator)
    sums, mass = labels.by_neuron(queries.bmus(moved, labels.rows), fitted.grid.size)
    chosen = {name: getattr(trial, name) for name in ("neighbours", "smoothing", "reach")}
    return replace(bmu_readout(moved, sums, mass, True), **chosen)


def without_wild_values(labels: Labels, generator: Generator) -> Labels:
    """`labels`, with no weight on wild values, which would spoil the answers of the neurons around."""
    weight = labels.weight.expand_as(labels.given).clone()
    for values, mass in zip(labels.given.T, weight.T, strict=True):
        column = Rows(values[:, None], mass.clone(), Metric.unscaled(1), False, labels.rows.group)
        if column.mass and (kept := scaled(None, column, generator).weight) is not None:
            mass.copy_(kept[: len(mass)])
    return replace(labels, weight=weight[:, :1] if _alike(weight, labels) else weight)


def _alike(weight: Tensor, labels: Labels) -> bool:
    return all(labels.rows.group.all_gather_json(bool((weight == weight[:, :1]).all())))


def _judges(labels: Labels, generator: Generator) -> Tensor:
    """The numbers of this rank's labelled rows, or of a sample of them."""
    index, features = labels.counted(), labels.rows.table.shape[1]
    most = min(_JUDGES, max(_JUDGE_CELLS // max(features, NEIGHBOURS * labels.outputs), 512))
    most = math.ceil(most / labels.rows.group.size)
    return (
        index
        if len(index) <= most
        else index[torch.randint(len(index), (most,), generator=generator).unique()]
    )


def _some(labels: Labels, judges: Tensor) -> Tensor:
    """A mask of `judges` that goes by their content, so that the copies of a row stay together."""
    kinds = first_of_each(labels.batch(judges).given)[1].cpu()[: len(judges)]
    few_of_all = 2 * len(judges) < len(labels.counted())
    return kinds % (2 if few_of_all else _HELD_OUT) == 1


def _smoothed(
    fitted: FittedMap, bmus: Tensor, labels: Labels, judges: Tensor, smoothing: float | None,
    unseen: Labels | None = None,
) -> Readout:  # fmt: skip
    """The readout of `labels` that errs least on the rows `judges`.

    Their labels are in `unseen`; or else among the `labels`, and each is left out in its turn.
    """
    sums, mass = labels.by_neuron(bmus, fitted.grid.size)
    sharp = bmu_readout(fitted, sums, mass, bool(labels.classes))
    if smoothing == 0:
        return sharp
    truth, group = unseen or labels, labels.rows.group
    wide = replace(sharp, neighbours=min(NEIGHBOURS, fitted.grid.size))
    neuron, distance = (part.cpu()[: len(judges)] for part in wide.match(truth.batch(judges)))
    span = (distance[:, -1] ** 2 - distance[:, 0] ** 2).nan_to_num_(0)
    spans, weights = (
        torch.cat(group.all_gather_ragged(part)) for part in (span, truth.weight[judges].amax(1))
    )
    wide = replace(wide, reach=float(quantiles(spans[:, None], weights[:, None], torch.tensor([0.95]))))
    widths = (0, *_SMOOTHINGS) if smoothing is None else (smoothing,)
    options = [replace(wide, smoothing=width) if width and wide.reach else sharp for width in widths]
    says = [
        torch.eye(1, wide.neighbours).expand_as(distance) if each is sharp else each.say(neuron, distance)
        for each in options
    ]
    own = (neuron == bmus.cpu()[judges, None]).double() * (unseen is None)
    errors = group.all_reduce(_errors(sharp, mass, torch.stack(says, 1).double(), neuron, own, truth, judges))
    errors[0] *= _WORTH_BLENDING
    return options[int(errors.argmin())]


def _errors(
    readout: Readout, mass: Tensor, says: Tensor, neuron: Tensor, own: Tensor, truth: Labels, judges: Tensor
) -> Tensor:
    """`(options,)` sums of squared errors, for `(judges, options, neighbours)` says.

    `mass` is that of the neurons' own labels, since a stand-in's may be the judge's. `own` marks the neuron
    that holds the judge's label, which is taken out.
    """
    overall, mass = readout.values[-1], torch.cat([mass, 0 * mass[:1]])
    offsets = (readout.values - overall) * mass
    # A weight that is a whole number is so many repeats, of which only one is left out.
    whole = not truth.weight.frac().any()
    spread = 1.0 if truth.classes else (offsets.square() / mass).nansum(0).clamp_min(1e-300)
    prior, found = readout.prior or 1e-6 * float(mass[mass > 0].min()), []
    step = chunk_rows(NEIGHBOURS * truth.outputs, cached=True)
    for index, say, near, mark in zip(
        *(each.split(step) for each in (judges, says, neuron, own)), strict=True
    ):
        weight, target = truth.weight[index][:, None], (truth.targets(index) - overall)[:, None]
        left_out = (say @ mark[:, :, None]) * (weight.clamp_max(1) if whole else weight)
        guess = (say @ offsets[near] - left_out * target) / (
            (say @ mass[near] - left_out).clamp_min_(0) + prior
        )
        found.append(((guess - target).square_() * (weight / spread)).sum((0, 2)))
    return torch.stack(found).sum(0)
