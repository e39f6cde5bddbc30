"""Making calls audible, from a file or live."""
