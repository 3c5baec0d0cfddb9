"""Scaling by the table's columns, where those are not one feature each."""

from dataclasses import replace

import torch

from gsom.features.encoder import Encoder
from gsom.maps.rows import Rows
from gsom.maps.scaling import scaled


def scaled_by_column(
    scale: str | None, rows: Rows, generator: torch.Generator, encoder: Encoder | None
) -> Rows:
    """`scaled`, with the encoder's word on categories, flags, dates and lists."""
    if encoder is None:
        return scaled(scale, rows, generator)
    rows = scaled(scale, rows, generator, torch.tensor(encoder.own_scale, device=rows.device))
    centre, spread = (part.numpy(force=True).copy() for part in (rows.metric.centre, rows.metric.spread))
    encoder.rescale(centre, spread, scale in ("standard", "robust"))
    on_device = (torch.tensor(part, device=rows.device) for part in (centre, spread))
    return rows.seen_in(replace(rows.metric, centre=next(on_device), spread=next(on_device)))
