"""The hot loops, and the only place that picks a back end."""
