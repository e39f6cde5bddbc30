"""A seeded simulator of field recordings, with the position of every call."""
