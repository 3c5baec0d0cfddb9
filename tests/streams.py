"""Streams for the tests of the evolving layer."""

import numpy as np


def blobs(clusters=4, features=2, rows=3000, seed=0, apart=10):
    """Unit Gaussians at least `apart` from each other. Half of them appear only in the second half."""
    random = np.random.default_rng(seed)
    centres, side = [], apart
    while len(centres) < clusters:
        centre, side = random.uniform(0, side, features), side * 1.01
        if all(np.linalg.norm(centre - other) >= apart for other in centres):
            centres.append(centre)
    labels = random.integers(np.where(np.arange(rows) < rows // 2, (clusters + 1) // 2, clusters))
    return np.array(centres)[labels] + random.normal(size=(rows, features)), labels
