"""One rank of the jobs in test_distributed.py. It leaves what it found in FOLDER/RANK.pickle."""

import os
import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import torch.distributed as dist

import gsom


def table():
    """Clusters in order, so that no shard is like the whole, with a few missing values in the last."""
    rng = np.random.default_rng(0)
    label = np.arange(12_000) // 1500
    rows = 3 * rng.normal(size=(8, 5))[label] + rng.normal(size=(12_000, 5))
    rows[-500::7, 2] = np.nan
    return rows * [1, 10, 100, 1, 1] + 1e4, label


def rare_rows():
    rng = np.random.default_rng(1)
    return np.concatenate([rng.normal(size=(80, 2)), np.zeros((11_840, 2)), rng.normal(size=(80, 2))])


SETTINGS = {
    **{f"seed {seed}": {"random_state": seed} for seed in range(3)},
    "plain": {"genetic": False, "epochs": 2, "sigma": 2.0, "init": table()[0][:11_000:110]},
    "robust": {"scale": "robust", "random_state": None},
    "population": {"population": 3, "init": "sample", "drop_dead": True},
    "growth": {"shape": (4, 4), "target_error": 0.65, "max_neurons": 300},
}


def som(**settings):
    return gsom.SOM(**{"shape": (10, 10), "scale": "standard", "device": "cpu", **settings})


class StopAt(gsom.Listener):
    def __init__(self, epoch, stop):
        self.epoch, self.stop = epoch, stop

    def record(self, record):
        if record.step == self.epoch:
            self.stop()


def everything(folder, rank):
    own = slice(*[(0, 0), (0, 2000), (2000, 12_000)][rank])
    rows, label = (part[own] for part in table())
    found = {name: som(distributed=True, **settings).fit(rows) for name, settings in SETTINGS.items()}
    found["rare"] = som(distributed=True, shape=(5, 6)).fit(rare_rows()[own])
    found["weighted"] = som(distributed=True).fit(
        rows, sample_weight=np.full(2000, 5.0) if rank == 1 else None
    )
    found["clusters"] = [found[name].clusters() for name in ("seed 0", "weighted")]
    shared = {"shape": (6, 6), "scale": "standard", "device": "cpu", "distributed": True}
    found["classifier"] = gsom.SOMClassifier(**shared).fit(rows, np.array(list("abcdefgh"))[label])
    found["regressor"] = gsom.SOMRegressor(**shared).fit(rows, label)

    checkpoint = gsom.Checkpoint(folder / "fit.checkpoint")
    try:
        som(distributed=True).fit(rows, listeners=[checkpoint, StopAt(5, sys.exit)])
    except SystemExit:
        dist.barrier()
        found["resumed"] = som(distributed=True).fit(rows, listeners=[checkpoint])

    for name, bad in (("infinity", rows + np.inf), ("columns", rows[:, :4])):
        try:
            som(distributed=True).fit(bad if rank == 2 else rows)
        except gsom.GsomError as error:
            found[name] = str(error)

    sent, all_reduce = [], dist.all_reduce
    dist.all_reduce = lambda values, *how: sent.append(values.nbytes) or all_reduce(values, *how)
    for copies in (1, 10):
        som(distributed=True, genetic=False, epochs=3, log_dir=folder / f"log{rank}").fit(
            np.tile(rows, (copies, 1))
        )
        found[f"bytes {copies}"] = sum(sent)
        sent.clear()
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(found))

    killer = StopAt(3, lambda: rank == 1 and os.kill(os.getpid(), signal.SIGKILL))
    som(distributed=True).fit(rows, listeners=[killer])


if __name__ == "__main__":
    everything(Path(sys.argv[1]), int(os.environ["RANK"]))
