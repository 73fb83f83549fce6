"""Fits to other rows: cross-validation and the bootstrap."""
