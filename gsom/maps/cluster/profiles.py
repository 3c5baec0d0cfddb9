"""What the training rows of each cluster are like."""

import numpy as np

from gsom.maps.cluster.points import group_means
from gsom.maps.fitted import FittedMap


def profiles(fitted: FittedMap, cluster: np.ndarray) -> dict[str, np.ndarray]:
    """Each cluster's "rows", "mean" row, and "contrast": standard deviations from the overall mean."""
    mass, means = fitted.mass.numpy(), fitted.means.numpy()
    mass = mass.clip(1e-12 * mass.max())  # a cluster may have no rows
    overall = means[mass.argmax()] + mass @ (means - means[mass.argmax()]) / mass.sum()
    offsets = means - overall
    spread = np.sqrt(mass @ np.square(offsets) / mass.sum())
    offsets = group_means(offsets, mass, cluster)
    contrast = offsets / np.where(spread > 1e-12 * np.abs(overall), spread, np.inf)
    return {
        "rows": np.bincount(cluster, fitted.hits.numpy()),
        "mean": overall + offsets,
        "contrast": contrast,
    }
