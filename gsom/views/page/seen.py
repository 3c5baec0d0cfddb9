"""Whether a table's rows are those that the model was trained on."""

import numpy as np

from gsom.maps.fingerprint import share_seen
from gsom.views.page.placed import Placed

_NEARLY_ALL = 0.9


def seen_in_training(placed: Placed) -> str:
    """One sentence."""
    share = 1.0 if np.array_equal(placed.hits, placed.som.hits_) else _share(placed)
    if share is None:
        return "The model cannot tell whether it saw this table in training, which would flatter it."
    if share == 0:
        return "This table's rows were not seen in training."
    if share >= _NEARLY_ALL:
        return "This table's rows were seen in training, so figures on them flatter the model."
    part = f"About {round(share, 1):.0%}" if share >= 0.05 else "A few"
    return f"{part} of this table's rows were seen in training, which flatters the model."


def _share(placed: Placed) -> float | None:
    fitted, encoder, features = placed.som.map_, placed.som.encoder_, placed.X
    if (known := fitted.fingerprint()) is None or not isinstance(features, np.ndarray):
        return None
    return share_seen(known, fitted.rows_seen, features if features.ndim == 2 else features[:, encoder.kept])
