"""The default map beside fastersom's, on training rows and unseen rows of seven public sets."""

from functools import cached_property
from pathlib import Path
from typing import Any

import fastersom
import numpy as np
from sklearn.manifold import trustworthiness

import gsom
from benchmarks._common import geometric_mean, load_set, parser, print_header, print_machine, print_row
from benchmarks._judge import figures, nearest_two

SETS = ("letter", "satellite", "segment", "mnist_5k", "nsl_kdd", "sipu_a3", "fcps_chainlink")
FINAL_SIGMAS = (1.4, 1.0, 0.7, 0.5, 0.3)
TRUSTED_ROWS, TRUSTED_NEIGHBOURS = 1500, 15


class Trial:
    """One shuffle of one set: a quarter unseen, and a square map of about 5·√rows neurons."""

    def __init__(self, folder: Path, name: str, seed: int, device: str) -> None:
        rows, _ = load_set(folder, name, seed)
        self.seen, self.unseen = np.split(rows, [len(rows) * 3 // 4])
        self.side, self.seed, self.device = round((5 * len(self.seen) ** 0.5) ** 0.5), seed, device

    def ours(self, **settings: Any) -> gsom.SOM:
        return gsom.SOM((self.side, self.side), random_state=self.seed, device=self.device, **settings)

    def theirs(self, **settings: Any) -> np.ndarray:
        som = fastersom.SOM(self.side, self.side, random_state=self.seed, device=self.device, **settings)
        return som.fit(self.seen).weights_

    def trust(self, weights: np.ndarray) -> float:
        rows = self.unseen[:TRUSTED_ROWS]
        places = np.stack(np.divmod(nearest_two(rows, weights)[1][:, 0].numpy(), self.side), 1)
        jitter = np.random.default_rng(0).normal(0, 0.01, places.shape)  # breaks ties
        return trustworthiness(rows, places + jitter, n_neighbors=TRUSTED_NEIGHBOURS)

    @cached_property
    def curve(self) -> np.ndarray:
        """Tuned fastersom: its unseen (TE, QE) at each final width, by rising TE."""
        tuned = (self.theirs(n_epochs=30, sigma_final=sigma) for sigma in FINAL_SIGMAS)
        return np.array(sorted(figures(self.unseen, weights, self.side)[1::-1] for weights in tuned)).T

    def compare(self) -> list[float]:
        ours, theirs = self.ours().fit(self.seen).weights_, self.theirs()
        mine, other = (figures(self.seen, weights, self.side) for weights in (ours, theirs))
        unseen = figures(self.unseen, ours, self.side)
        return [
            mine.error / other.error,
            unseen.error / np.interp(unseen.topographic, *self.curve),
            *(
                mine.topographic,
                other.topographic,
                mine.dead,
                other.dead,
                self.trust(ours),
                self.trust(theirs),
            ),
        ]


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--seeds", type=int, default=4)
    arguments = options.parse_args()
    print_machine(arguments.device)
    print_header(
        "set", "training QE ratio", "unseen QE ratio", "our TE", "their TE", "our dead", "their dead",
        "our trust", "their trust",
    )  # fmt: skip
    means = []
    for name in SETS:
        trials = (Trial(arguments.data, name, seed, arguments.device) for seed in range(arguments.seeds))
        means.append(np.mean([trial.compare() for trial in trials], 0))
        print_row(
            name, *(f"{value:.{0 if place in (4, 5) else 3}f}" for place, value in enumerate(means[-1]))
        )
    print_row(
        "geometric mean", *(f"{geometric_mean(column):.3f}" for column in np.transpose(means)[:2]), *[""] * 6
    )
