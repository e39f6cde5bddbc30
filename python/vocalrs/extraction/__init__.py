"""Feature extraction: audio to frames of features, and calls to embeddings."""
