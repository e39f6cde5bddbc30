"""Trained models: training, applying, evaluating and storing them."""
