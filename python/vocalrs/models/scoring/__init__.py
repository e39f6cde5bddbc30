"""Scoring detections against true calls, and splitting calls for cross-validation."""
