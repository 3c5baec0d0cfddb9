"""Genetic self-organizing maps on PyTorch."""

import lazy_loader

__version__ = "0.2.0"

# The names are those of __init__.pyi. They load on first use, so that `gsom --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
