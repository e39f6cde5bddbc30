"""Validation, file handling, options and model storage. Nothing here depends on audio."""
