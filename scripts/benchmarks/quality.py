"""The default map beside default fastersom's, on rows that neither has seen."""

import fastersom
import numpy as np

from benchmarks._common import geometric_mean, parser, print_header, print_machine, print_row
from benchmarks._unseen import KEPT_OUT, TUNED, Trial


def compare(trial: Trial) -> list[float]:
    som = trial.fit()
    peer = fastersom.SOM(trial.side, trial.side, random_state=trial.seed, device=trial.device)
    ours, theirs = trial.judge(som.weights_), trial.judge(peer.fit(trial.seen).weights_)
    reported = som.validation_["topographic_error"] if som.validation_ else np.nan
    return [ours[0] / theirs[0], ours[1], theirs[1], reported, *(ours - theirs)[2:]]


def print_figures(name: str, rows: list[np.ndarray]) -> None:
    """The geometric mean of the ratios, and the mean of the rest."""
    error, *others = np.transpose(rows)
    cells = (f"{np.mean(each):{sign}.3f}" for each, sign in zip(others, ("", "", "", "+", "+"), strict=True))
    print_row(name, f"{geometric_mean(error):.3f}", *cells)


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--seeds", type=int, default=4)
    options.add_argument("--sets", nargs="+", default=TUNED + KEPT_OUT)
    given = options.parse_args()
    print_machine(given.device)
    print_header("set", "QE ratio", "TE", "their TE", "TE of `validation_`", "trustworthiness", "continuity")
    found = {}
    for name in given.sets:
        seeds = range(100, 100 + given.seeds)  # not those of the tuning
        found[name] = np.mean([compare(Trial(given.data, name, seed, given.device)) for seed in seeds], 0)
        print_figures(name, [found[name]])
    for title, names in (("tuned on", TUNED), ("kept out", KEPT_OUT), ("all", found)):
        if rows := [found[name] for name in names if name in found]:
            print_figures(f"**{title}**", rows)
