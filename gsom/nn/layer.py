"""A self-organizing map as a layer of a network."""

import copy
import math
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from gsom.devices import Seed, make_generator
from gsom.errors import InputError, SettingError, require_count, require_flag
from gsom.features.encoder import Encoder
from gsom.grid import CPU
from gsom.maps.fitted import FittedMap
from gsom.maps.genetic.settings import Genetics
from gsom.maps.metric import Metric, Tails
from gsom.maps.train.settings import MapSettings, grid_for, settings_of, train_config, unscaled_metric
from gsom.nn import portable
from gsom.nn.learner import Learner, State
from gsom.nn.straight_through import StraightThrough, differentiable

if TYPE_CHECKING:
    from gsom.estimators.som import SOM

# A compiled graph can hand an operator only tensors and numbers, so a layer goes by its id.
_LEARNERS: weakref.WeakValueDictionary[int, Learner] = weakref.WeakValueDictionary()


class Quantized(NamedTuple):
    """What a `SOMLayer` gives for `(..., features)` input. A row with nothing to compare has NaN, -1 and NaN.

    Args:
        quantized: `(..., features)` weights of each row's BMU. Its gradient goes straight to the input.
        bmu: `(...)` numbers of the best matching units.
        distance: `(...)` distances to them, in the map's metric, with their gradient.

    Examples:
        >>> quantized, bmu, distance = SOMLayer((4, 4), 8)(torch.randn(2, 50, 8))
        >>> quantized.shape, bmu.shape
        (torch.Size([2, 50, 8]), torch.Size([2, 50]))
    """

    quantized: Tensor
    bmu: Tensor
    distance: Tensor


class SOMLayer(nn.Module):
    """Quantizes its input with a codebook that is ordered on a grid.

    In training mode it also moves the codebook by the step of `SOM.partial_fit`, and revives idle codes.
    It has no parameters, and its buffers stay in float64 whatever the network is cast to.

    Args:
        shape: `(rows, cols)` of the grid.
        features: The size of the input's last dimension.
        topology: "rectangular" or "hexagonal".
        toroidal: Whether opposite edges of the grid are joined.
        metric: "euclidean", "cosine", "manhattan" or "chebyshev".
        topology_weight: Higher gives more order, and lower a closer fit.
        genetic: Whether idle codes are revived by breeding; or a `Genetics` that says how.
        memory: About how many rows it remembers. None adapts to how fast the input drifts.
        update_every: How many calls' rows are gathered for each update of the codes. None starts at 1, and
            rises to 8 or to 4,096 rows, whichever is less, over the first 256 calls.
        distributed: Whether the ranks of a `torch.distributed` job, if there is one, learn one codebook.
            Every rank must then make the same calls in training mode.
        random_state: The seed. The global generators are never used.

    Examples:
        >>> layer, x = SOMLayer((4, 4), 8), torch.randn(200, 8, requires_grad=True)
        >>> quantized, bmu, _ = layer(x)
        >>> (quantized.sum() + 0.25 * layer.commitment_loss(x, bmu)).backward()
        >>> layer.to_som().shape_
        (4, 4)
    """

    codebook: Tensor
    centre: Tensor
    spread: Tensor
    feature_weights: Tensor
    tails: Tensor
    kept: Tensor

    def __init__(
        self, shape: tuple[int, int], features: int, *, topology: str = "rectangular", toroidal: bool = False,
        metric: str = "euclidean", topology_weight: float = 1.0, genetic: bool | Genetics = True,
        memory: int | None = None, update_every: int | None = None, distributed: bool = True,
        random_state: Seed = 0,
    ) -> None:  # fmt: skip
        super().__init__()
        require_count("features", features)
        require_flag("distributed", distributed)
        if update_every is not None:
            require_count("update_every", update_every)
        if shape is None:
            raise SettingError("a layer needs a shape: (rows, cols)")
        self.settings = MapSettings(
            shape, topology=topology, toroidal=toroidal, metric=metric, topology_weight=topology_weight,
            genetic=genetic, memory=memory, distributed=distributed, random_state=random_state,
        )  # fmt: skip
        self.grid, self.features = grid_for(self.settings, 1, features), features
        self.update_every, self._of_a_map = update_every, False
        self._encoder: Encoder | None = None
        with torch.device(CPU):
            plain = unscaled_metric(self.settings, features)
            train_config(self.settings, self.grid, plain)  # so that a bad setting is refused here
            generator, size = make_generator(random_state, CPU), self.grid.size
            weights = plain.constrain(torch.randn(size, features, dtype=torch.float64, generator=generator))
            zeros = weights.new_zeros(size)
            state = State(weights, zeros, 0 * weights, zeros.clone(), torch.zeros(3, dtype=torch.int64))
            scaling = {name: getattr(plain, name).clone() for name in ("centre", "spread", "feature_weights")}
            others = {"tails": weights.new_zeros(2, features), "kept": torch.ones(size, dtype=torch.bool)}
        for name, tensor in (state._asdict() | scaling | others).items():
            self.register_buffer(name, tensor.to(torch.get_default_device()))
        self._prepare([])

    @classmethod
    def from_map(cls, fitted: FittedMap, settings: MapSettings, encoder: Encoder | None = None) -> Self:
        """Make the layer of a fitted map, as `SOM.to_module` does.

        Args:
            fitted: The map, as in `SOM.map_`.
            settings: The settings that it goes on learning with.
            encoder: Its columns, which `to_som` gives back.

        Returns:
            A layer in evaluation mode.
        """
        grid, metric = fitted.grid, fitted.metric
        layer = cls(
            grid.shape,
            fitted.weights.shape[1],
            topology=grid.topology,
            toroidal=grid.toroidal,
            metric=metric.name,
        )
        own: dict[str, Any] = {
            "shape": grid.shape,
            "algorithm": "batch",
            "learning_rate": None,
            "schedule": "tuned",
            "init": "pca",
        }
        published = isinstance(settings.genetic, Genetics) and settings.genetic.fitness == "nearness"
        own |= {"distributed": True, "genetic": published or settings.genetic}
        layer.settings, layer._encoder = MapSettings(**settings_of(settings) | own), encoder
        layer._state().take(replace(fitted, rows_seen=max(fitted.rows_seen, grid.size)), settings.memory)
        for name in ("centre", "spread", "feature_weights"):
            getattr(layer, name).copy_(getattr(metric, name))
        if metric.tails is not None:
            layer.tails[:, metric.tails.columns] = torch.stack(metric.tails[1:]).to(layer.tails)
        if fitted.thresholds is not None:
            layer.kept.copy_(fitted.thresholds >= 0)
        layer._of_a_map = True
        layer._prepare([])
        return layer.eval()

    def to_som(self) -> "SOM":
        """Make a `SOM` of the codebook as it is now, for plots and clusters.

        Returns:
            A fitted map, which shares nothing with the layer. Its `hits_` are the rows remembered.
        """
        from gsom.estimators.som import SOM

        fitted = self._state().to_map(self.grid, copy.deepcopy(self._learner.metric))
        if not self.kept.all():
            fitted = replace(fitted, thresholds=torch.where(self.kept, math.inf, math.nan).double().cpu())
        som = SOM(**settings_of(replace(self.settings, distributed=False))).adopt(fitted)
        if self._encoder is not None:
            som.encoder_ = self._encoder
        return som

    @property
    def weights(self) -> Tensor:
        """`(neurons, features)` float64 codes, in the input's units."""
        return self._learner.metric.restore(self.codebook)

    def forward(self, x: Tensor) -> Quantized:
        """Find each row's code and, in training mode, then learn from the rows.

        Args:
            x: `(..., features)` floating rows. NaN is a missing value.

        Returns:
            `quantized`, `bmu` and `distance`, on the input's device and, but for `bmu`, in its dtype.
        """
        rows, metric = self._rows(x), self._learner.metric
        if portable.is_exporting():
            found = self._exportable(x)
            return portable.as_exported(found) if self._of_a_map else found
        if torch.compiler.is_compiling():
            bmu, _, chosen = _match(rows.detach(), list(self._state()), id(self), self.training)
            quantized, distance = differentiable(x, bmu, chosen, metric)
        else:
            bmu, distance, chosen = self._learner.match(rows.detach(), self._state(), self.training)
            quantized, distance = StraightThrough.apply(x, bmu, distance, chosen, metric)
        return Quantized(quantized, bmu.view(x.shape[:-1]), distance)

    def commitment_loss(self, x: Tensor, bmu: Tensor) -> Tensor:
        """Draw each row towards its code.

        Args:
            x: `(..., features)` rows.
            bmu: `(...)` codes, as `forward` gave them.

        Returns:
            The mean over rows and features of the squared difference, after the map's scaling.
        """
        if self._learner.is_plain and not x.is_cuda and not torch.compiler.is_compiling():
            loss = nn.functional.mse_loss(self._rows(x).double(), self.codebook[bmu.reshape(-1)])
            if not math.isnan(loss.item()):  # no value is missing
                return loss.to(torch.promote_types(x.dtype, torch.float32))
        return self._loss(x, bmu.reshape(-1, 1))

    def neighborhood_loss(self, x: Tensor, bmu: Tensor) -> Tensor:
        """Draw each row towards the codes around its own, so that the network's output follows the grid.

        Args:
            x: `(..., features)` rows.
            bmu: `(...)` codes, as `forward` gave them.

        Returns:
            The mean over rows, adjacent codes and features of the squared difference, after scaling.
        """
        bmu = bmu.reshape(-1)
        return self._loss(x, self._learner.neighbours[bmu].where(bmu[:, None] >= 0, -1))

    def extra_repr(self) -> str:
        """The layer's size, as `print` shows it."""
        return f"shape={self.grid.shape}, features={self.features}, metric={self.settings.metric!r}"

    def _exportable(self, x: Tensor) -> Quantized:
        kept, metric = self._learner.kept, self._learner.metric
        values, codes = (
            portable.embedded(self._rows(x), metric),
            self.codebook if kept is None else self.codebook[kept],
        )
        bmu, distance = (part[:, 0] for part in portable.nearest(values, codes, metric, 1))
        quantized = portable.restored(codes[bmu], metric).where(bmu[:, None] >= 0, math.nan).to(x.dtype)
        distance = metric.report(distance).where(bmu >= 0, math.nan).to(x.dtype)
        bmu = bmu if kept is None else kept[bmu].where(bmu >= 0, -1)
        return Quantized(
            quantized.reshape(x.shape), bmu.reshape(x.shape[:-1]), distance.reshape(x.shape[:-1])
        )

    def _loss(self, x: Tensor, codes: Tensor) -> Tensor:
        metric = self._learner.metric
        values = portable.embedded(self._rows(x), metric)[:, None]
        counted = (values == values) & (codes >= 0)[..., None]
        offsets = (values - self.codebook[codes]).where(counted, 0) * metric.stretch
        return (offsets.square().sum() / counted.sum().clamp_min(1)).to(
            torch.promote_types(x.dtype, torch.float32)
        )

    def _rows(self, x: Tensor) -> Tensor:
        if not (isinstance(x, Tensor) and x.is_floating_point() and x.shape[-1:] == (self.features,)):
            given = f"{x.dtype} of shape {tuple(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
            raise InputError(
                f"the layer takes a floating tensor of shape (..., {self.features}), not {given}"
            )
        if x.device != self.codebook.device:
            raise InputError(f"the input is on {x.device}, but the layer is on {self.codebook.device}")
        return x.reshape(-1, self.features)

    def _state(self) -> State:
        buffers: Any = self._buffers
        return State(*[buffers[name] for name in State._fields])

    def _prepare(self, pending: list[Tensor]) -> None:
        """Read the scaling from the buffers, once, since that waits for the device."""
        bent = (self.tails[1] > 0).nonzero()[:, 0]
        tails = Tails(bent, *self.tails[:, bent]) if len(bent) else None
        unit_rows = self.settings.scale == "unit"
        metric = Metric(
            self.settings.metric, self.centre, self.spread, self.feature_weights, unit_rows, tails
        )
        kept = None if self.kept.all() else self.kept.nonzero()[:, 0]
        self._learner = Learner(self.settings, self.grid, metric, kept, self.update_every, pending)
        _LEARNERS[id(self)] = self._learner

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a move, but not a cast: 16 bits would lose the small steps that a code takes."""
        super()._apply(lambda tensor: tensor.to(fn(tensor.new_empty(0)).device), recurse)
        self._prepare(self._learner.pending)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """The pending rows vary in number, so they are no buffer: here they are, and their batches' sizes."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not portable.is_exporting():
            pending = self._learner.pending
            destination[f"{prefix}pending"] = torch.cat([self.codebook[:0], *pending])
            destination[f"{prefix}pending_sizes"] = torch.tensor(
                [len(rows) for rows in pending], dtype=torch.int64
            )

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any) -> None:
        rows, sizes = (state_dict.pop(f"{prefix}{name}", None) for name in ("pending", "pending_sizes"))
        super()._load_from_state_dict(state_dict, prefix, *arguments)
        self._prepare([] if rows is None or not len(sizes) else list(rows.split(sizes.tolist())))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_learner": self._learner.pending}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._prepare(state["_learner"])


@torch.library.custom_op("gsom::match", mutates_args=("state",), tags=(torch.Tag.cudagraph_unsafe,))
def _match(rows: Tensor, state: list[Tensor], layer: int, learn: bool) -> tuple[Tensor, Tensor, Tensor]:
    return _LEARNERS[layer].match(rows, State(*state), learn)


@_match.register_fake
def _(rows: Tensor, state: list[Tensor], layer: int, learn: bool) -> tuple[Tensor, Tensor, Tensor]:
    bmu, distance = (rows.new_empty(rows.shape[0], dtype=dtype) for dtype in (torch.int64, torch.float64))
    return bmu, distance, rows.new_empty(rows.shape, dtype=torch.float64)
