"""`SOM.partial_fit` beside a warm start with a narrow neighbourhood, on a steady and a drifting stream."""

import time

import fastersom
import numpy as np

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row
from benchmarks._judge import figures, nearest_two
from benchmarks._synthetic import curved_clusters

SIDE, BATCH, BATCHES, PROBE, SEEDS = 15, 1000, 40, 3000, 2
NARROW = 0.7
MEMORIES = {"`partial_fit`": None, "`partial_fit`, `memory=6750`": 30 * SIDE**2}  # the second does not adapt


def follow(way: str, rows: np.ndarray, pace: float, device: str) -> list[float]:
    """Means over the later half of the stream. Each figure is on fresh rows like the latest batch."""
    probe, batches = rows[:PROBE], np.split(rows[PROBE:], BATCHES)
    som, found = gsom.SOM((SIDE, SIDE), memory=MEMORIES.get(way), device=device).fit(batches[0]), []
    weights, shift = som.weights_, np.zeros(rows.shape[1], np.float32)
    for batch in batches[1:]:
        shift[:4] += pace
        before, began = nearest_two(probe + shift, weights)[1][:, 0], time.process_time()
        if way in MEMORIES:
            weights = som.partial_fit(batch + shift).weights_
        else:
            warm = {"init": weights.copy(), "sigma_initial": NARROW, "sigma_final": NARROW, "device": device}
            weights = fastersom.SOM(SIDE, SIDE, n_epochs=1, **warm).fit(batch + shift).weights_
        took = time.process_time() - began
        changed = (nearest_two(probe + shift, weights)[1][:, 0] != before).double().mean()
        found.append([*figures(probe + shift, weights, SIDE), 100 * float(changed), 1e3 * took])
    return np.mean(found[BATCHES // 2 :], 0)


if __name__ == "__main__":
    device = parser(__doc__).parse_args().device
    print_machine(device)
    print_header("drift a batch", "way", "QE", "TE", "dead", "rows that change neuron, %", "CPU ms a batch")
    streams = [curved_clusters(PROBE + BATCH * BATCHES, 16, "cpu", seed).numpy() for seed in range(SEEDS)]
    for pace in (0, 0.02, 0.1):
        for way in (*MEMORIES, "warm start"):
            means = np.mean([follow(way, rows, pace, device) for rows in streams], 0)
            print_row(pace, way, *(f"{m:.{n}f}" for m, n in zip(means, (3, 3, 1, 1, 1), strict=True)))
