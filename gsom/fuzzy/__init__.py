"""Fuzzy layers."""
