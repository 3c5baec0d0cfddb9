"""Distances to a few centres, and the sums of one fuzzy c-means step. All results are float64."""
