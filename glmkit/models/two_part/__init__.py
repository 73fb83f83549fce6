"""Counts whose zeros have a model of their own: zero-inflated and hurdle regression."""
