"""Training a map: the driver, its loop, and each kind of epoch."""
