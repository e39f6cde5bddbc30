"""Trains the weights that vocalrs ships, on simulated sound alone. Run `make weights`."""
