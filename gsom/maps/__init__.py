"""Kohonen training, the genetic step and map quality."""
