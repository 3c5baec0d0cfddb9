"""TensorBoard, the progress bar, plots and the HTML report."""

import lazy_loader

# The names are those of __init__.pyi. They load on first use, so that logging does not wait for matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
