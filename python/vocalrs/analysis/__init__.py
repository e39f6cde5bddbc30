"""Signal analysis that needs no training."""
