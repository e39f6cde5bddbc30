"""Embedders, which map each call to a fixed-length vector, and projections of those vectors."""
