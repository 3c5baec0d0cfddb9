"""One module for each `scripts/bench NAME`."""
