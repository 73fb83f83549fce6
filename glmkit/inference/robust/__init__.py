"""Covariances that hold when the model's own does not."""
