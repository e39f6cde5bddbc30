"""Whole jobs, which combine analysis and models."""
