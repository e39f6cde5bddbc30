"""Detectors that are trained on marked calls."""
