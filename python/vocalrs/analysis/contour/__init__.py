"""A call's instantaneous frequency."""
