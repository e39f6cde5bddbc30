"""Labelling calls whose times are known."""
