"""Row-by-row training: time a row and map quality beside MiniSom, and a population beside one map."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from minisom import MiniSom

from benchmarks._common import load_set, parser, print_header, print_machine, print_row, seconds
from gsom.devices import make_generator
from gsom.grid import Grid
from gsom.maps.genetic.operator_selector import OperatorSelector
from gsom.maps.genetic.settings import Genetics
from gsom.maps.metric import Metric
from gsom.maps.train import online, published
from gsom.maps.train.neighborhoods import strength
from gsom.maps.train.online import Chunk

EPOCHS = 10
SETS = ("letter", "satellite", "segment", "mnist_5k", "nsl_kdd", "sipu_a3", "fcps_chainlink")


def train(weights: torch.Tensor, rows: torch.Tensor, grid: Grid, *, paper: bool = False) -> torch.Tensor:
    generator = make_generator(0, rows.device)
    selector = OperatorSelector.start(Genetics.published(), rows.device, len(weights))
    schedule = published.Schedule() if paper else online.Schedule(partial(strength, "gaussian"))
    step = (
        partial(published.train_epoch, selector=selector, generator=generator)
        if paper
        else online.train_epoch
    )
    for epoch in range(EPOCHS):
        chunks = [Chunk(rows, order=torch.randperm(len(rows), generator=generator, device=rows.device))]
        stages = schedule.stages(grid, epoch, EPOCHS)
        weights = step(
            weights, chunks, len(rows), grid, stages, Metric.unscaled(weights.shape[-1], unit_rows=paper)
        )
    return weights


def errors(weights: torch.Tensor, rows: torch.Tensor, grid: Grid) -> tuple[float, float]:
    distances, nearest = torch.cdist(rows.double().cpu(), weights.view(grid.size, -1).cpu()).topk(
        2, largest=False
    )
    return distances[:, 0].mean().item(), 1 - grid.adjacent(*nearest.T).double().mean().item()


def beside_minisom(name: str, table: np.ndarray, device: str) -> None:
    """Both start from MiniSom's PCA start, and use their own default schedules for ten passes."""
    side = round(math.sqrt(5 * math.sqrt(len(table))))
    grid, rows = Grid(side, side), torch.from_numpy(table).to(device)
    peer = MiniSom(side, side, table.shape[1], random_seed=0)
    peer.pca_weights_init(table)
    start = torch.tensor(peer.get_weights().reshape(1, grid.size, -1), device=device)
    steps = EPOCHS * len(table)
    theirs = seconds(partial(peer.train, table, steps, random_order=True), 1, warm_up=False) / steps
    ours = seconds(partial(train, start, rows, grid), 1) / steps
    our_errors = errors(train(start, rows, grid), rows, grid)
    their_errors = errors(torch.from_numpy(peer.get_weights()), rows, grid)
    size = f"{len(table)} x {table.shape[1]}, {side}²"
    print_row(name, size, ours * 1e6, theirs * 1e6, theirs / ours, *our_errors, *their_errors)


def populations(device: str) -> None:
    print_header("2,000 x 16, 10², ten epochs", "one map, ms", "64 maps, ms", "ratio")
    grid, draw = (
        Grid(10, 10),
        partial(torch.randn, device=device, generator=make_generator(0, torch.device(device))),
    )
    rows, weights = draw(2000, 16), draw(64, grid.size, 16).double()
    for name, paper in (("plain", False), ("published", True)):
        one, many = (seconds(partial(train, weights[:maps], rows, grid, paper=paper), 1) for maps in (1, 64))
        print_row(name, one * 1e3, many * 1e3, many / one)


options = parser(__doc__)
options.add_argument("--data", type=Path, help="folder of NAME.npz files; without it, time populations")
options.add_argument("--sets", nargs="+", default=SETS)
options.add_argument("--rows", type=int, default=4000, help="at most this many of each set")
arguments = options.parse_args()
print_machine(arguments.device)
if arguments.data:
    print_header("set", "size", "µs a row", "MiniSom", "speed-up", "QE", "TE", "MiniSom QE", "MiniSom TE")
    for name in arguments.sets:
        beside_minisom(name, load_set(arguments.data, name)[0][: arguments.rows], arguments.device)
else:
    populations(arguments.device)
