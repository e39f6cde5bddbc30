"""Finding calls that are similar to a few examples."""
