"""A map as a `torch.nn.Module`: a layer that learns inside a network, and modules to export."""

from gsom.nn.layer import Quantized, SOMLayer

__all__ = ["Quantized", "SOMLayer"]
