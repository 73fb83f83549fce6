"""Regression, classification and projection in the feature space of a kernel."""
