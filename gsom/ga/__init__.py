"""A batched genetic algorithm."""
