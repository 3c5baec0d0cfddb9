"""Whether a table's rows are those that the model was trained on."""

import numpy as np

from gsom.maps.fingerprint import share_seen
from gsom.views.page.placed import Placed

_NEARLY_ALL = 0.9


def seen_in_training(placed: Placed) -> str:
    """One sentence."""
    share = 1.0 if np.array_equal(placed.hits, placed.som.hits_) else _share(placed)
    if share is None:
        return (
            "The model cannot tell whether it saw these rows in training. If it did, the figures flatter it."
        )
    if share == 0:
        return "These rows were not seen in training."
    if share >= _NEARLY_ALL:
        return "These rows were seen in training, so figures on them flatter the model."
    part = f"About {round(share, 1):.0%}" if share >= 0.05 else "A few"
    return f"{part} of these rows were seen in training, which flatters the model."


def _share(placed: Placed) -> float | None:
    fitted, encoder, features = placed.som.map_, placed.som.encoder_, placed.X
    if not (
        isinstance(features, np.ndarray)
        and features.dtype.kind == "f"
        and features.shape[1:] == (encoder.width,)
    ):
        features = encoder.encode(list(placed.features.values())) if placed.features else None
    known = fitted.fingerprint()
    return None if known is None or features is None else share_seen(known, fitted.rows_seen, features)
