"""Plain row-by-row training beside MiniSom: the time of a whole fit, and the errors on unseen rows."""

from functools import partial

from minisom import MiniSom

import gsom
from benchmarks._common import parser, print_header, print_machine, print_row, seconds
from benchmarks._judge import figures
from benchmarks._unseen import Trial

EPOCHS = 10
SETS = ("letter", "satellite", "segment", "digits", "sipu_a3", "fcps_chainlink")


def beside_minisom(name: str, trial: Trial, count: int) -> None:
    """Each has a PCA start, its own default schedule, and ten passes."""
    rows = trial.seen[:count].astype(float)
    side, steps = round((5 * len(rows) ** 0.5) ** 0.5), EPOCHS * len(rows)
    peer = MiniSom(side, side, rows.shape[1], random_seed=0)
    peer.pca_weights_init(rows)
    som = gsom.SOM((side, side), algorithm="online", genetic=False, device=trial.device)
    theirs = seconds(partial(peer.train, rows, steps, random_order=True), 1, warm_up=False)
    ours = seconds(partial(som.fit, rows), 3)
    errors = (figures(trial.unseen, weights, side) for weights in (som.weights_, peer.get_weights()))
    print_row(name, f"{1e6 * ours / steps:.2f}", f"{theirs / ours:.0f}", *errors)


def populations(trial: Trial) -> None:
    print_header("2,000 rows, 10², ten epochs", "one map, ms", "64 maps, ms", "ratio")
    plain = partial(gsom.SOM, (10, 10), algorithm="online", genetic=False)
    for name, make in (("plain", plain), ("published", gsom.SOM.published)):
        maps = (make(population=size, device=trial.device) for size in (1, 64))
        one, many = (seconds(partial(som.fit, trial.seen[:2000]), 1) for som in maps)
        print_row(name, one * 1e3, many * 1e3, many / one)


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--sets", nargs="+", default=SETS)
    options.add_argument("--rows", type=int, default=4000, help="at most this many of each set")
    options.add_argument("--populations", action="store_true", help="also time 64 maps beside one")
    given = options.parse_args()
    print_machine(given.device)
    print_header("set", "µs a row", "times as fast", "our QE / TE", "their QE / TE")
    for name in given.sets:
        beside_minisom(name, Trial(given.data, name, 0, given.device), given.rows)
    if given.populations:
        populations(Trial(given.data, given.sets[0], 0, given.device))
