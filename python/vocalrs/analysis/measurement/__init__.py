"""Acoustic measures of calls."""
