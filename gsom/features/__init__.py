"""Columns to numbers and back."""
